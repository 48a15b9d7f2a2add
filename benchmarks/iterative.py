"""Time csa and socr against the yardstick Y, preparation included.

    python benchmarks/iterative.py [--device cuda] [--worst]

The scans are simulated, with 512 bins. --worst adds one in which light comes from every voxel.
"""

import argparse
import time

import torch
from common import best_time, yardstick

import nloskit
from nloskit.core.grid import VoxelGrid
from nloskit.physics.transport import Cells, Transport
from nloskit.simulate import simulate

METHODS = ("csa", "socr")
SCANS = {
    "8 x 8": {"points": 8},
    "16 x 16": {"points": 16},
    "64 x 64": {"points": 64},
    "64 x 64, one laser spot": {"points": 64, "scan": "single"},
}


def seconds(capture, method, device):
    started = time.perf_counter()
    nloskit.reconstruct(capture, method, device=device)
    return time.perf_counter() - started


def compiled_gain(capture):
    """Return how many times faster the direct sum and its adjoint are in Numba."""
    grid = VoxelGrid.from_bounds((-0.5, 0.5, -0.5, 0.5, 0.9, 1.1), (50, 50, 12))
    cells, spots = Cells(grid, torch.ones(grid.shape, dtype=torch.bool)), capture.layout.laser
    axis = {"start": 0.0, "n_bins": capture.n_bins, "bin_length": capture.bin_length}
    plain, compiled = (
        best_time(lambda a=transport: a.adjoint(a(torch.ones(1, len(cells)))))
        for transport in (Transport(spots, spots, cells, compiled=on, **axis) for on in (0, 1))
    )
    return plain / compiled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--worst", action="store_true")
    given = parser.parse_args()
    unit = yardstick(given.device)
    print(f"Y = {unit:.4f} s on {given.device}, {torch.get_num_threads()} threads")
    noise = {"photons": 10_000, "jitter_ps": 70, "ambient": 0.05}
    captures = {name: simulate("demo", **scan, **noise) for name, scan in SCANS.items()}
    if given.worst:
        rates = 100 * (torch.arange(512) / 100).clamp(min=1) ** -2 * (torch.arange(512) > 60)
        counts = torch.poisson(rates.expand(64, 64, -1), torch.Generator().manual_seed(0))
        captures["64 x 64, no empty space"] = nloskit.Capture.confocal(
            counts, wall_size=2, bin_ps=32
        )
    print(f"\n{'':26}" + "".join(f"{method:>20}" for method in METHODS))
    for name, capture in captures.items():
        few = capture.flatten().select(slice(None, None, capture.layout.n_pairs // 16 + 1))
        for method in METHODS:
            seconds(few, method, given.device)  # Loads the compiled code.
        times = [seconds(capture, method, given.device) for method in METHODS]
        print(f"{name:26}" + "".join(f"{t:9.1f} s{t / unit:7.1f} Y" for t in times), flush=True)
    print(f"\nNumba over plain PyTorch on the CPU: {compiled_gain(captures['16 x 16']):.1f} times")


if __name__ == "__main__":
    main()
