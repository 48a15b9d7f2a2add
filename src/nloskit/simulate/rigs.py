"""Scan patterns and time axes, as captures that hold no light."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture, grid_points
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.core.options import check
from nloskit.core.tensors import as_real
from nloskit.core.units import path_from_ps
from nloskit.simulate.files import read_spots
from nloskit.simulate.options import RIG_OPTIONS

_POINTS = {"confocal": 64, "single": 64, "exhaustive": 16, "circular": 360}
_BYTES_PER_BIN, _BYTES_PER_PAIR = 24, 600


def make_rig(*, spots: Any = None, **options: Any) -> Capture:
    """Return an empty capture to pass as `like`. Its options are `RIG_OPTIONS`.

    `spots` may be a file or an array, ``(n, 3)`` if confocal or ``(n, 6)`` for laser and sensor.
    """
    given = check(RIG_OPTIONS, options, "A rig")
    n_bins = given.get("bins", 512)
    if {"bin_ps", "bin_length"} <= given.keys():
        raise InputError("Give the bin width once: either --bin-ps or --bin-length.")
    if spots is None:
        laser, sensor = _pattern(given, n_bins)
    elif given.keys() & {"scan", "points", "wall_size", "laser_spot"}:
        raise InputError("--spots is the whole scan: leave out the other options of its pattern.")
    else:
        laser, sensor = _listed(spots)
    fields: dict[str, Any] = {"laser": laser, "sensor": sensor}
    if "wall_radius" in given:
        for end in ("laser", "sensor"):
            fields[end], fields[f"{end}_normal"] = _bend(fields[end], given["wall_radius"])
    shape = torch.broadcast_tensors(laser, sensor)[0].shape[:-1]
    return Capture(
        transients=torch.zeros(()).expand(*shape, n_bins),
        bin_length=given.get("bin_length") or path_from_ps(given.get("bin_ps", 32)),
        start=given.get("start", 0.0),
        **fields,
    )


def require_room(n_pairs: int, n_bins: int) -> None:
    """Raise `InputError` if histograms of that size cannot be simulated in the free memory."""
    require_memory(
        n_pairs * (n_bins * _BYTES_PER_BIN + _BYTES_PER_PAIR),
        f"Simulating {n_pairs:,} histograms of {n_bins:,} bins",
        "Use fewer scan points or bins.",
    )


def _pattern(given: dict[str, Any], n_bins: int) -> tuple[Tensor, Tensor]:
    scan = given.get("scan", "single" if "laser_spot" in given else "confocal")
    if "laser_spot" in given and scan != "single":
        raise InputError(f"--laser-spot belongs to --scan single, not to {scan}.")
    counts, sizes = given.get("points", (_POINTS[scan],)), given.get("wall_size", (2.0,))
    n_points = counts[0] * (1 if scan == "circular" else counts[-1])
    require_room(n_points**2 if scan == "exhaustive" else n_points, n_bins)
    if scan == "circular":
        angle = torch.arange(n_points, dtype=torch.float64) * (2 * torch.pi / n_points)
        circle = torch.stack([sizes[0] * angle.cos(), sizes[-1] * angle.sin(), 0 * angle], 1) / 2
        return circle, circle
    grid = grid_points((counts[0], counts[-1]), sizes)
    if scan == "single":
        return grid.new_tensor([*given.get("laser_spot", (0, 0)), 0]), grid
    return grid[:, :, None, None] if scan == "exhaustive" else grid, grid


def _listed(spots: Any) -> tuple[Tensor, Tensor]:
    rows = read_spots(Path(spots)) if isinstance(spots, str | Path) else spots
    table = as_real(rows, "spots", torch.float64)
    if table.ndim != 2 or table.shape[1] not in (3, 6) or len(table) == 0:
        raise InputError(f"spots must be (n, 3) or (n, 6); got shape {tuple(table.shape)}.")
    return table[:, :3], table[:, -3:]


def _bend(points: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Move points along z onto a cylinder that touches the origin; return its normals too."""
    reach = float(points[..., 0].abs().max())
    if abs(radius) <= reach:
        raise InputError(f"--wall-radius must be over {reach:.3g} m, the scan's reach along x.")
    sine = points[..., 0] / radius
    normals = torch.stack([-sine, 0 * sine, (1 - sine.square()).sqrt()], -1)
    return points + radius * (1 - normals[..., 2:]) * points.new_tensor([0, 0, 1]), normals
