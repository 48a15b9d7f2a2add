"""The options of an evaluation, for Python and the command line. This file imports no torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nloskit.core.errors import InputError
from nloskit.core.options import Option
from nloskit.simulate import options as simulator
from nloskit.workflows.save import check_output

RANDOM_SCENES = 3
STRIDES = (1, 4, 8)
PHOTONS = (10_000.0,)
SEED = 1000  # Not 0, which is what a scene source that feeds training starts from.
AMBIENT = 0.05

REPORTS = ("scores.csv", "report.md", "pictures.png")
#: Every score, and its decimals in Markdown.
SCORES = {
    "f_score": 3,
    "iou": 3,
    "psnr_crop": 2,
    "psnr_frame": 2,
    "ssim_crop": 3,
    "ssim_frame": 3,
    "depth_mm": 1,
    "normal_deg": 1,
    "chamfer_mm": 1,
    "signal_snr": 1,
    "usm_psnr": 2,
    "usm_ssim": 4,
    "usm_acc": 2,
    "seconds": 2,
    "memory_mb": 0,
}

_ANY_NUMBER = tuple(range(1, 33))

SWEEP_OPTIONS = (
    Option(
        "strides",
        int,
        "Keep every Nth scan point along each axis. Default: 1,4,8.",
        _ANY_NUMBER,
        minimum=1,
        metavar="N,...",
    ),
    Option(
        "photons",
        float,
        "Mean signal photons at a scan point; 0 for no photon noise. Default: 10000.",
        _ANY_NUMBER,
        minimum=0,
        metavar="N,...",
    ),
    Option(
        "fill",
        str,
        "Whether direct methods get a thinned scan after nearest-neighbour fill, as in the "
        "papers (the default), as it is, or both.",
        choices=("nearest", "none", "both"),
    ),
    Option("seed", int, f"Of the random scenes and the noise. Default: {SEED}.", minimum=0),
)
SOURCE_OPTIONS = (
    Option(
        "random",
        int,
        f"How many random scenes. Default: {RANDOM_SCENES}, or none if scenes are named.",
        minimum=1,
        metavar="N",
    ),
    Option("families", str, f"Draw only from: {','.join(simulator.FAMILIES)}.", metavar="A,B"),
    Option("hold_out", str, "Families to leave out.", metavar="A,B"),
    Option("meshes", Path, "A folder of meshes, which adds the family meshes.", metavar="FOLDER"),
)
NOISE_OPTIONS = tuple(o for o in simulator.COUNTING_OPTIONS if o.name not in ("photons", "seed"))
RENDER_OPTIONS = simulator.LIGHT_OPTIONS + simulator.TIMING_OPTIONS
ALL_OPTIONS = (
    SWEEP_OPTIONS
    + SOURCE_OPTIONS
    + simulator.SCENE_OPTIONS
    + simulator.RIG_OPTIONS
    + RENDER_OPTIONS
    + NOISE_OPTIONS
)


def with_defaults(given: dict[str, Any], own_rig: bool) -> dict[str, Any]:
    """Return the simulator's options `given`, with the defaults that differ from its own."""
    defaults: dict[str, Any] = {} if "response" in given else {"jitter_ps": 70.0}
    if own_rig:
        defaults |= {"bins": 256} if "bin_length" in given else {"bins": 256, "bin_ps": 64.0}
    return defaults | given


def check_scores(names: Sequence[str]) -> Sequence[str]:
    """Return `names`, if each is that of a score."""
    for name in names:
        if name not in SCORES:
            raise InputError(f"There is no score {name!r}. Choose from {', '.join(SCORES)}.")
    return names


def check_picture(path: Path) -> None:
    """Raise `InputError` unless a comparison's picture can be written to `path`."""
    if path.suffix.lower() != ".png":
        raise InputError(f"{path}: A comparison is a picture. End the name in .png.")
    check_output(path, "result")
