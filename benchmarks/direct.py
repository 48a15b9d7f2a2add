"""Time the direct methods against the yardstick Y, and measure their memory.

    python benchmarks/direct.py [--device cuda] [--large] [--tal-python PYTHON] [--capture FILE]

PYTHON is an interpreter whose own environment has y-tal. FILE is timed as a whole command.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import best_time, yardstick

import nloskit

METHODS = ("lct", "fbp", "fk", "phasor", "dlct", "bp")

# Each runs in a fresh process and prints seconds, then peak gigabytes above its imports.
MEASURE = """
import time
def peak():
    return int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e9
before, started = peak(), time.perf_counter()
{job}
print(time.perf_counter() - started, peak() - before)
"""
OURS = (
    "import torch, nloskit.workflows.reconstruct",
    "c = nloskit.Capture.confocal(torch.rand{shape}, wall_size=2, bin_ps=32)\n"
    "nloskit.plan(c, '{method}')(c.transients)",
)
TAL = (
    """
import numpy as np, tal
from tal.enums import GridFormat, HFormat
c = tal.io.capture_data.NLOSCaptureData()
axis = np.linspace(-1, 1, 64)
grid = np.stack([*np.meshgrid(axis, axis, indexing='ij'), np.zeros((64, 64))], -1)
c.H, c.H_format = np.random.rand(512, 64, 64).astype('f4'), HFormat.T_Sx_Sy
c.laser_grid_xyz = c.sensor_grid_xyz = grid
c.laser_grid_format = c.sensor_grid_format = GridFormat.X_Y_3
c.delta_t, c.t_start, c.t_accounts_first_and_last_bounces = 0.0096, 0.0, False
""",
    "tal.reconstruct.fk.solve(c)",
)


def cold(python, program, **fields):
    code = (program[0] + MEASURE.replace("{job}", program[1])).format(**fields)
    printed = subprocess.run([python, "-c", code], check=True, capture_output=True, text=True)
    return [float(word) for word in printed.stdout.split()[-2:]]


def command_time(*words):
    return best_time(lambda: subprocess.run(words, check=True, capture_output=True), repeats=3)


def planned(device, unit):
    counts = torch.rand(128, 128, 512, device=device)
    capture = nloskit.Capture.confocal(counts, wall_size=2, bin_ps=32)
    print("\n128 x 128 x 512   solve (Y)   plan (Y)   memory on the CPU (GB)")
    for method in METHODS:
        planning = best_time(lambda m=method: nloskit.plan(capture, m), repeats=2)
        solve = nloskit.plan(capture, method)
        solving = best_time(lambda s=solve: s(counts))
        _, memory = cold(sys.executable, OURS, shape=(128, 128, 512), method=method)
        print(f"{method:16}{solving / unit:11.2f}{planning / unit:11.2f}{memory:11.2f}")


def other_geometries(device, unit):
    spots = (torch.rand(2, 4096, 3, dtype=torch.float64) - 0.5) * torch.tensor([2, 2, 0.1])
    counts = torch.rand(4096, 512, device=device)
    pairs = nloskit.Capture(transients=counts, laser=spots[0], sensor=spots[1], bin_length=0.01)
    single = nloskit.Capture.confocal(counts.view(64, 64, 512)[..., :160], wall_size=2, bin_ps=32)
    single = single.replace(laser=torch.tensor([0.2, 0.1, 0]), start=1.9)
    jobs = {f"4096 pairs, 64^3, {m}": nloskit.plan(pairs, m, voxels=64) for m in ("bp", "phasor")}
    print()
    for name, solve in jobs.items():
        print(f"{name:34}{best_time(lambda s=solve: s(counts), 2) / unit:6.2f} Y")
    seconds = best_time(lambda: nloskit.plan(single, "phasor")(single.transients), 2)
    print(f"{'one spot, 64 x 64 x 160, phasor':34}{seconds / unit:6.2f} Y")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--tal-python")
    parser.add_argument("--capture", type=Path)
    given = parser.parse_args()
    unit = yardstick(given.device)
    print(f"Y = {unit:.4f} s on {given.device}, {torch.get_num_threads()} threads")
    planned(given.device, unit)
    other_geometries(given.device, unit)

    print("\nfrom cold, planning included")
    runs = [("fk 64 x 64 x 512", sys.executable, OURS, "fk", (64, 64, 512))]
    if given.tal_python:
        runs.append(("y-tal fk 64 x 64 x 512", given.tal_python, TAL, None, None))
    if given.large:
        runs += [(f"{m} 512^3", sys.executable, OURS, m, (512, 512, 512)) for m in METHODS]
    for name, python, program, method, shape in runs:
        seconds, memory = cold(python, program, method=method, shape=shape)
        print(f"{name:34}{seconds / unit:6.2f} Y {memory:6.2f} GB")

    nlos = Path(sys.executable).with_name("nlos")
    print(f"\n{'nlos --help':34}{command_time(nlos, '--help'):6.2f} s")
    print(f"{'import torch':34}{command_time(sys.executable, '-c', 'import torch'):6.2f} s")
    if given.capture:
        with tempfile.TemporaryDirectory() as folder:
            outputs = ("-o", f"{folder}/out.h5", "-o", f"{folder}/out.png")
            seconds = command_time(nlos, "reconstruct", given.capture, *outputs)
        print(f"{'nlos reconstruct':34}{seconds:6.2f} s")


if __name__ == "__main__":
    main()
