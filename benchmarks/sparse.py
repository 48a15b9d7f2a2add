"""Score and time sparse-scan reconstruction on public captures.

    python benchmarks/sparse.py DATA [rendered] [dim] [real]

DATA is the folder of public captures; the scorer and the degrader stand in DATA/../tools.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import yardstick

import nloskit
from nloskit.prepare.counts import poisson_deviance

NLOS = Path(sys.executable).with_name("nlos")
SCENES = [(name, stride) for name in ("z_confocal", "bunny_confocal") for stride in (8, 4)]
STATUE = {"bin_ps": 32, "units": (0.0096, 2 / 63)}
PATTERNS = {
    "statue": (STATUE, ("sparse", "random", "sticks")),
    "figure_4": ({"bin_ps": 16, "units": (0.0048, 0.01)}, ("sparse",)),
    "non_planar_letters_NT": ({"bin_ps": 32, "units": (0.01, 1 / 63)}, ("sparse",)),
}


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True).stdout


def degraded(data, folder, name, stride, photons):
    options = ("--stride", stride, "--photons", photons)
    source = data / f"rendered/{name}.hdf5"
    run(sys.executable, data / "../tools/degrade.py", source, folder / "in.hdf5", *options)
    return folder / "in.hdf5"


def scores(data, result, name):
    found = json.loads(
        run(sys.executable, data / "../tools/score.py", result, data / f"rendered/{name}.obj")
    )
    return found["f_score"], found["psnr"]


def rendered(data, folder):
    unit = yardstick()
    print(f"Y = {unit:.3f} s\nthe whole command at 10,000 photons: f_score, psnr, time")
    for name, stride in SCENES:
        capture = degraded(data, folder, name, stride, 10_000)
        started = time.perf_counter()
        run(NLOS, "reconstruct", capture, "-o", folder / "out.h5")
        seconds = time.perf_counter() - started
        found = scores(data, folder / "out.h5", name)
        print(name, 64 // stride, *found, f"{seconds:.1f} s = {seconds / unit:.0f} Y", flush=True)


def dim(data, folder):
    print("300 photons: auto; the best f_score and psnr of any direct method, filled or not")
    for name, stride in SCENES:
        sparse = nloskit.load(degraded(data, folder, name, stride, 300))
        filled = nloskit.upsample(sparse, nloskit.load(data / f"rendered/{name}.hdf5"), "nearest")
        direct = [method for method, entry in nloskit.registry.METHODS.items() if entry.direct]
        found = []
        for capture, method in [
            (sparse, "auto"),
            *((c, m) for c in (sparse, filled) for m in direct),
        ]:
            nloskit.save(nloskit.reconstruct(capture, method), folder / "out.h5")
            found.append(scores(data, folder / "out.h5", name))
        print(name, 64 // stride, *found[0], *map(max, zip(*found[1:], strict=True)), flush=True)


def real_pairs(data):
    """Yield a name, a sparse capture and the full one."""
    dense = {
        n: nloskit.load(data / f"active/lct-otoole2018/data_{n}.mat") for n in ("s_u", "diffuse_s")
    }
    dense["statue"] = nloskit.load(data / "active/ccsocr-liu2023/statue/full", **STATUE)
    for name, full in dense.items():
        cell = full.layout.grid.cell
        for stride in (8, 4):
            kept = (cell // 64 % stride == stride // 2) & (cell % stride == stride // 2)
            yield f"{name} {64 // stride}", full.flatten().select(kept), full
    for name, (options, patterns) in PATTERNS.items():
        folder = data / "active/ccsocr-liu2023" / name
        for pattern in patterns:
            yield (
                f"{name} {pattern}",
                *(nloskit.load(folder / p, **options) for p in (pattern, "full")),
            )


def real(data, folder):
    print("Poisson deviance per bin of the withheld histograms: surfel, nearest, cubic")
    for name, sparse, full in real_pairs(data):
        withheld = torch.cdist(full.layout.scanned, sparse.layout.scanned).amin(1) > 1e-4
        withheld &= full.histograms.any(-1)
        predictions = (nloskit.upsample(sparse, full, m) for m in ("surfel", "nearest", "cubic"))
        errors = [poisson_deviance(full.histograms, p.histograms)[withheld] for p in predictions]
        print(name, *(f"{error.mean():.2f}" for error in errors), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    parts = {"rendered": rendered, "dim": dim, "real": real}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[2:] or parts:
            parts[part](Path(sys.argv[1]), Path(scratch))
