"""Speed and accuracy of the renderer and the simulator: python benchmarks/simulate.py RENDERED

RENDERED is the folder of mitransient captures and their meshes.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import best_time, yardstick
from scipy.ndimage import gaussian_filter1d

import nloskit
from nloskit.physics.reflectance import DIFFUSE, GLOSSY
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.simulate import SceneSource, make_rig, make_scene, simulate, to_surfels

N_SCENES = 20


def shape_error(found, wanted):
    """Relative L2 error after a blur of 2 bins, with each histogram scaled to sum 1."""
    a, b = (gaussian_filter1d(c.histograms.double().numpy(), 2, axis=1) for c in (found, wanted))
    a, b = (h / h.sum(1, keepdims=True) for h in (a, b))
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def fit_step(surfels, scan, **options):
    histograms = render(surfels, scan, min_spread=1, **options)
    torch.autograd.grad(histograms.sum(), surfels.position)


def main(folder):
    unit = yardstick()
    print(f"Y = {unit:.2f} s on {torch.get_num_threads()} threads")

    def report(name, seconds, extra=""):
        print(f"{name:44}{seconds:8.3f} s{seconds / unit:8.3f} Y  {extra}")

    report("import torch", best_time(partial(python, "-c", "import torch"), 2))
    for capture in sorted(folder.glob("*.hdf5")):
        mesh, like = capture.with_suffix(".obj"), nloskit.load(capture)
        error = shape_error(simulate(mesh, like), like)
        report(mesh.stem, best_time(partial(simulate, mesh, like), 2), f"error {error:.3f}")
        if mesh.stem in ("z_confocal", "bunny_confocal"):
            with tempfile.TemporaryDirectory() as out:
                command = [
                    "-m",
                    "nloskit",
                    "simulate",
                    mesh,
                    "--like",
                    capture,
                    "-o",
                    f"{out}/a.h5",
                ]
                report("  whole command", best_time(partial(python, *command), 2))

    source = SceneSource(photons=1000, jitter_ps=70, ambient=0.05)
    seconds = best_time(lambda: [source[k] for k in range(N_SCENES)], 1) / N_SCENES
    report("training scene, 64 x 64 x 256, with noise", seconds, f"{1 / seconds:.1f} a second")

    surfels = to_surfels(make_scene("plate", rotate=(10, 20, 0)), 0.008)
    surfels.position.requires_grad_()
    for name, pattern, options in (
        ("confocal", "confocal", {"reflectance": DIFFUSE}),
        ("confocal, glossy", "confocal", {"reflectance": GLOSSY}),
        ("single spot", "single", {"reflectance": DIFFUSE}),
        ("confocal, plain form", "confocal", {"compiled": False}),
    ):
        scan = Scan.of(make_rig(scan=pattern, points=16))
        seconds = best_time(partial(fit_step, surfels, scan, **options))
        each = seconds / (len(scan) * len(surfels)) * 1e9
        report(f"forward and backward, {name}", seconds, f"{each:.1f} ns a surfel and pair")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
