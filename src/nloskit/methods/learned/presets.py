"""Each network's sizes, rig and training settings: as published, and for a CPU."""

from dataclasses import dataclass
from typing import Any

from nloskit.core.units import path_from_ps
from nloskit.methods.learned.geometry import Geometry


@dataclass(frozen=True)
class Preset:
    architecture: dict[str, Any]  #: Keywords of the network.
    geometry: Geometry
    weights: dict[str, float]  #: Of the terms of the loss.
    rate: float
    #: In each process. With one, PyTorch's float32 convolutions on a CPU are several times slower.
    batch: int = 2


def _rig(points: int, bins: int, bin_length: float, *strides: int) -> Geometry:
    return Geometry(
        points=(points,), wall_size=(2.0,), bins=bins, bin_length=bin_length, strides=strides
    )


_PAPER_RIG = _rig(128, 512, 0.01, 4, 8, 16)
_SMALL_RIG = _rig(64, 256, path_from_ps(64), 2, 4, 8)
_PAPER_VOLUME = {
    "block": None,
    "features": (3, 2),
    "falloff": 4.0,
    "snr": 0.1,
    "planes": (0, 200 / 256),
    "heads": (8, 16),
}
_SMALL_VOLUME = {
    "block": (2, 2, 4),
    "features": (1, 1),
    "falloff": 3.0,
    "snr": 0.3,
    "planes": (1 / 8, 3 / 4),
    "heads": (16, 16),
}
_PICTURES = {"image": 1.0, "outline": 0.5, "depth": 0.5}
_REGRESSED = _PICTURES | {"depth": 0.05}

PRESETS = {
    "usm": {
        "paper": Preset(
            _PAPER_VOLUME
            | {
                "kernels": (3, 5, 9, 17),
                "branch": 8,
                "recovery": ((16, 3), (8, 3), (1, 3)),
                "refinement": ((8, 7), (8, 5), (4, 3)),
            },
            _PAPER_RIG,
            # The paper's 1e-6 times a sum over 9.8 million differences is 9.8 times their mean.
            _PICTURES | {"transients": 1.0, "similarity": 1e-5, "variation": 9.8},
            rate=1e-4,
            batch=1,
        ),
        "small": Preset(
            _SMALL_VOLUME
            | {
                "features": (1, 0),
                "kernels": (3, 5, 9),
                "branch": 4,
                "recovery": ((16, 3),),
                "refinement": ((32, 3), (16, 3)),
            },
            _SMALL_RIG,
            _PICTURES | {"transients": 1.0, "variation": 0.1},
            rate=2e-3,
        ),
    },
    "ssn": {
        "paper": Preset(
            {"width": 40, "blocks": 16, "fine_width": 24, "bins_a_cell": 1, "time_kernel": 3},
            _rig(32, 512, path_from_ps(32), 4),
            {"squared": 1.0},
            rate=1e-4,
            batch=8,
        ),
        "small": Preset(
            {"width": 32, "blocks": 4, "fine_width": 16, "bins_a_cell": 4, "time_kernel": 3},
            _rig(32, 256, path_from_ps(64), 4),
            {"transients": 1.0},
            rate=1.5e-3,
        ),
    },
    "lfe": {
        "paper": Preset(_PAPER_VOLUME, _PAPER_RIG, _PICTURES, rate=1e-4),
        "small": Preset(_SMALL_VOLUME, _SMALL_RIG, _PICTURES, rate=2e-3),
    },
    "unet": {
        "paper": Preset(
            {"widths": (16, 32, 64, 128), "bins_a_cell": 1}, _PAPER_RIG, _REGRESSED, rate=1e-4
        ),
        "small": Preset(
            {"widths": (16, 32, 48, 64), "bins_a_cell": 4},
            _SMALL_RIG,
            _REGRESSED,
            rate=1e-3,
        ),
    },
}
