"""Where the scene roughly is, and the box that a field fills."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from nloskit.core.errors import InputError
from nloskit.core.grid import VoxelGrid
from nloskit.core.surface import surface_of
from nloskit.methods.direct.dlct import Dlct
from nloskit.methods.direct.voxels import choose_voxels
from nloskit.methods.fields.grids import Box
from nloskit.methods.surface.seed import find_cloud
from nloskit.prepare.counts import Counts
from nloskit.prepare.preparation import Preparation

_FEWEST_HISTOGRAMS = 8
_DENSE = 24  # Scan points along each side, below which D-LCT shows little.
_FAINT_PART = 0.02  # Share of the light below which an island is left out.
_SEEDS_ACROSS = 128
_CLOUD_LIGHT = 0.8
_ROOM_TO_GROW, _IN_FRONT = 0.4, 0.08  # In widths of the guess.
_MOST_VOXELS, _MOST_ACROSS = 200_000, 80


@dataclass(frozen=True, eq=False)
class Start:
    """A first guess."""

    points: Tensor  #: ``(n, 3)`` on the surfaces, in metres.
    box: Box
    bounded: bool  #: Whether the box was given.
    steps: tuple[str, ...]


@torch.no_grad()
def find_start(counts: Counts, bounds: tuple[float, ...] | None) -> Start:
    """Find points by D-LCT on a dense confocal grid, or else by a coarse fit of voxels."""
    capture, n = counts.capture, len(counts.histograms)
    if n < _FEWEST_HISTOGRAMS:
        raise InputError(f"A field needs {_FEWEST_HISTOGRAMS} histograms or more; got {n}. Use bp.")
    if bounds is not None:
        choose_voxels(capture, bounds, (2,))  # Refuses a box that is inside out.
    grid = capture.layout.midpoint_grid if capture.is_confocal else None
    points, source = counts.histograms.new_zeros(0, 3), "D-LCT"
    if grid is not None and min(len(grid.x), len(grid.y)) >= _DENSE:
        points = _from_dlct(counts, bounds)
    if not len(points):
        points, source = _from_cloud(counts, bounds), "a coarse fit of voxels"
    box = _voxels(counts, bounds) if bounds else box_around(counts, points, _ROOM_TO_GROW)
    edges = ",".join(f"{edge:.3g}" for edge in box.grid.bounds)
    steps = f"start: {source}", f"bounds: {edges}, {'as given' if bounds else 'from the data'}"
    return Start(points, box, bounds is not None, steps)


def _from_dlct(counts: Counts, bounds: tuple[float, ...] | None) -> Tensor:
    capture = counts.capture
    signal = capture.replace(transients=(counts.histograms - counts.background) * counts.recorded)
    fade, blur = (capture.end - capture.start) / 8, max(counts.period / 10, capture.bin_length)
    signal = Preparation(fade=fade, blur=blur).clean(signal)
    solve = Dlct(signal, falloff=counts.falloff)
    volume, axes = solve(signal.transients), (solve.x, solve.y, solve.z)
    if bounds is not None:
        for k, axis in enumerate(axes):
            volume.movedim(k, 0)[(axis < bounds[2 * k]) | (axis > bounds[2 * k + 1])] = 0
    # Points as far apart as the scan's would leave holes in a surface that is drawn through them.
    n_x, n_y = (max(len(axis), _SEEDS_ACROSS) for axis in axes[:2])
    planes = functional.interpolate(
        volume.movedim(2, 0)[None], (n_x, n_y), mode="bicubic", align_corners=True
    )
    x, y = (torch.linspace(a[0], a[-1], n) for a, n in zip(axes, (n_x, n_y), strict=False))
    found = surface_of(planes[0].movedim(0, 2), (x, y, solve.z))
    light = (found.image / found.depth.abs().clamp(min=blur) ** counts.falloff).nan_to_num()
    labels = ndimage.label(found.mask.cpu().numpy(), np.ones((3, 3)))[0]
    shares = np.bincount(labels.ravel(), light.cpu().numpy().ravel())
    i, j = torch.from_numpy((shares > _FAINT_PART * shares.sum())[labels]).nonzero().T
    return torch.stack([found.x[i], found.y[j], found.depth[i, j]], 1).to(volume)


def _from_cloud(counts: Counts, bounds: tuple[float, ...] | None) -> Tensor:
    with torch.enable_grad():
        cloud = find_cloud(counts, bounds)
    light, order = cloud.light.sort(descending=True)
    if not light[0] > 0:
        mend = "Move --bounds, or leave it out." if bounds else "Check --window and --gate."
        raise InputError(f"No recorded light comes from where the scene was looked for. {mend}")
    return cloud.position[order[light.cumsum(0) - light < _CLOUD_LIGHT]]


def box_around(counts: Counts, points: Tensor, margin: float) -> Box:
    """Return voxels that hold `points`, with `margin` times their width beside and behind them."""
    low, high = points.aminmax(dim=0)
    width = max(float((high - low)[:2].max()), 30 * counts.capture.bin_length)
    before, after = points.new_tensor([[margin, margin, _IN_FRONT], [margin] * 3]) * width
    before[2] = before[2].clamp(max=max(float(low[2] - counts.capture.layout.bounds[1][2]), 0) / 2)
    return _voxels(counts, tuple(torch.stack([low - before, high + after], 1).flatten().tolist()))


def _voxels(counts: Counts, bounds: tuple[float, ...]) -> Box:
    sizes = [high - low for low, high in zip(bounds[::2], bounds[1::2], strict=True)]
    pitch = max(
        (math.prod(sizes) / _MOST_VOXELS) ** (1 / 3),
        max(sizes[:2]) / _MOST_ACROSS,
        counts.capture.bin_length,
    )
    shape = [max(4, round(size / pitch)) for size in sizes]
    return Box(VoxelGrid.from_bounds(bounds, shape), counts.histograms)
