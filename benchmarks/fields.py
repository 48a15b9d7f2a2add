"""Score and time neus and netf beside dlct, preparation included.

    python benchmarks/fields.py [--device cuda] [--ablation] [--capture SCAN --mesh TRUTH.obj]

Without --capture the scenes are simulated. --ablation runs neus without each of its two losses.
"""

import argparse
import time

import torch
from common import yardstick

import nloskit
from nloskit.metrics import score
from nloskit.simulate import front_view, make_rig, make_scene, simulate

SCORES = ("f_score", "depth_mm", "normal_deg")
METHODS = {name: {"method": name} for name in ("dlct", "netf", "neus")}
ABLATION = {
    f"without {name}": {"method": "neus", "without": name} for name in ("zero", "entropy", "both")
}


def simulated():
    rig = make_rig(points=32, wall_size=2.0, bins=512, bin_ps=32)
    disc = make_scene("disc", rig, size=0.35, center=(0.15, 0.1, 0.8))
    scenes = {
        "tilted": make_scene("plate", rig, size=0.6, rotate=(0, 30, 0), center=(0, 0, 1.0)),
        "sphere": make_scene("sphere", rig, size=0.6, center=(0.1, 0, 1.1)),
        "hidden": disc
        + make_scene("plate", rig, size=0.6, rotate=(15, 0, 0), center=(-0.1, 0, 1.2)),
    }
    noise = {"photons": 10_000, "jitter_ps": 70, "ambient": 0.05}
    return {name: simulate(scene, rig, **noise) for name, scene in scenes.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--capture")
    parser.add_argument("--mesh")
    given = parser.parse_args()
    if bool(given.capture) != bool(given.mesh):
        parser.error("Give --capture and --mesh together.")
    unit = yardstick(given.device)
    print(f"Y = {unit:.4f} s on {given.device}, {torch.get_num_threads()} threads")
    if given.capture:
        capture = nloskit.load(given.capture)
        truth = front_view(make_scene(given.mesh, capture))
        captures = {"given": capture.replace(truth=truth)}
    else:
        captures = simulated()
    print(f"{'':24}" + "".join(f"{name:>12}" for name in SCORES))
    for scene, capture in captures.items():
        for name, options in (ABLATION if given.ablation else METHODS).items():
            started, cpu = time.perf_counter(), time.process_time()
            result = nloskit.reconstruct(capture, device=given.device, **options)
            taken, cpu = time.perf_counter() - started, time.process_time() - cpu
            scores = score(result, capture.truth)
            figures = "".join(f"{scores[key]:12.3f}" for key in SCORES)
            print(f"{scene:8}{name:16}{figures}{taken / unit:8.1f} Y{cpu:7.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
