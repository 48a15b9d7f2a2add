"""The facts that `nlos info` shows, as JSON values. Lengths are metres."""

import math
from typing import Any

import torch
from torch import Tensor

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.units import ps_from_path

_BLOCK = 2**20  # Values.


def summarise(item: Capture | Reconstruction) -> dict[str, Any]:
    return _capture_facts(item) if isinstance(item, Capture) else _result_facts(item)


def _capture_facts(capture: Capture) -> dict[str, Any]:
    layout = capture.layout
    blocks = capture.histograms.split(_BLOCK // capture.n_bins + 1)
    sums = torch.cat([block.sum(-1, dtype=torch.float64) for block in blocks])
    is_empty = torch.cat([~block.any(-1) for block in blocks])
    is_counts = not any(((block.frac() > 0) | (block < 0)).any() for block in blocks)
    valid = capture.per_histogram("valid")
    present = sums.isfinite() if valid is None else sums.isfinite() & valid
    total = float(sums[present].sum())
    delay = _ends(capture.delay)
    least, most = delay or (0.0, 0.0)
    depths = [max(capture.start - most, 0.0) / 2, max(capture.end - least, 0.0) / 2]
    return {
        "kind": "capture",
        "layout": layout.describe(),
        "confocal": layout.is_confocal,
        "shape": list(capture.transients.shape),
        "grid": list(layout.grid.shape) if layout.grid else None,
        "histograms": layout.n_pairs,
        "missing": int((~present).sum()),
        "empty": int((is_empty & present).sum()),
        "wall_size": list(layout.wall_size),
        "bins": capture.n_bins,
        "bin_ps": ps_from_path(capture.bin_length, capture.speed),
        "bin_length": capture.bin_length,
        "start": capture.start,
        "speed": capture.speed,
        "delay": delay,
        "total": total,
        "photons": round(total) if is_counts else None,
        "photons_per_histogram": total / max(int(present.sum()), 1) if is_counts else None,
        "depth_range": depths,
        "resolution": _resolution(capture, sum(depths) / 2),
        "methods": registry.applicable(capture),
        "notes": list(capture.notes),
    }


def _resolution(capture: Capture, depth: float) -> dict[str, Any]:
    """Return the finest detail that timing and scan allow at `depth`, in front of the middle."""
    response = capture.response
    timing = capture.bin_length * (
        1 if response is None else int((response >= response.max() / 2).sum())
    )
    half, lateral = max(capture.wall_size) / 2, None
    if half > 0:
        # A sideways step changes the path by the sine of the widest angle, on each leg that scans.
        n_scanning = 1 if capture.layout.kind == "single spot" else 2
        by_timing = timing * math.hypot(half, depth) / (n_scanning * half)
        lateral = max(by_timing, capture.layout.spacing, capture.spot_size or 0)
    return {
        "lateral": lateral,
        "depth": timing / 2,
        "at": depth,
        "timing_ps": ps_from_path(timing, capture.speed),
    }


def _result_facts(result: Reconstruction) -> dict[str, Any]:
    return {
        "kind": "reconstruction",
        "method": result.method,
        "options": result.options,
        "shape": [len(result.x), len(result.y), len(result.z)],
        **{axis: _ends(getattr(result, axis)) for axis in "xyz"},
        "depth_range": _ends(result.depth[result.mask]),
        "arrays": list(result.arrays()),
        "steps": list(result.steps),
        "package_version": result.package_version,
    }


def _ends(values: Tensor | None) -> list[float] | None:
    if values is None or values.numel() == 0:
        return None
    return [float(values.min()), float(values.max())]
