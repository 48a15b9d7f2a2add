"""Which surfels each part of the wall can see, from depth maps of the surfels themselves."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.physics.scan import Scan

_PIXEL = 1.3  # In surfel sizes: wide enough that a surface leaves no pixel empty.
_CLEARANCE = 0.75  # In surfel sizes: how far above a surfel's plane a blocker must stand.
_MOST_PIXELS = 1024  # Along one side of a depth map.
_BLOCK = 1 << 18  # Viewpoints times surfels handled at once.


@dataclass(frozen=True, eq=False)
class Visibility:
    """What some viewpoints on the wall see, and which stands in for each spot of a scan.

    Index it like the `Scan` that it was made for.
    """

    seen: Tensor  #: ``(viewpoints, surfels)``, False where something is in the way.
    views: Tensor  #: ``(pairs, 2)``: the row of `seen` for the laser spot and for the sensor spot.

    def __getitem__(self, index: Tensor | slice) -> "Visibility":
        return Visibility(self.seen, self.views[index])


@torch.no_grad()
def find_visibility(
    position: Tensor, normal: Tensor, size: float, scan: Scan, *, n_views: int = 64
) -> Visibility:
    """Find where surfels shadow each other. Every surfel is opaque from both sides.

    Parameters
    ----------
    position, normal
        ``(surfels, 3)``, all farther from the wall than any spot. Leave out transparent ones.
    size
        Distance between neighbouring surfels, in metres. Shadows are about this sharp.
    scan
        The pairs that will be rendered.
    n_views
        Spots are pooled into at most this many viewpoints; with no more spots, each is its own.
    """
    if not 0 < size < math.inf or n_views < 1:
        raise InputError(f"size and n_views must be above 0; got {size} and {n_views}.")
    spots = torch.stack([scan.laser, scan.sensor], 1).reshape(-1, 3).cpu()
    points, views = _pool(spots, n_views)
    position, normal = position.float(), normal.float()
    blocks = points.to(position).split(max(1, _BLOCK // max(1, len(position))))
    seen = torch.cat([_look(position, normal, size, block) for block in blocks])
    return Visibility(seen, views.reshape(-1, 2).to(seen.device))


def _pool(spots: Tensor, n_views: int) -> tuple[Tensor, Tensor]:
    """Return the means of the spots in the finest square cells that `n_views` allows."""
    offset = spots[:, :2] - spots[:, :2].amin(0)
    offset = offset / (offset.max() * (1 + 1e-6) + 1e-9)
    side = math.isqrt(n_views)
    # Scans along lines fill few cells, and so can have finer ones.
    for cells in (1 << 14, 4 * side, 2 * side, side):
        column, row = (offset * cells).long().unbind(1)
        used, which = (column * cells + row).unique(return_inverse=True)
        if len(used) <= n_views:
            break
    sums = spots.new_zeros(len(used), 3).index_add_(0, which, spots)
    return sums / which.bincount()[:, None], which


def _look(position: Tensor, normal: Tensor, size: float, points: Tensor) -> Tensor:
    """Return ``(points, surfels)``: False where the nearest surfel in that pixel is a blocker."""
    n_surfels = len(position)
    if n_surfels == 0:
        return torch.ones(len(points), 0, dtype=torch.bool, device=position.device)
    # Numbering the surfels by depth lets one minimum find the nearest and say which it is.
    order = position[:, 2].argsort()
    rank = order.argsort().int()
    depth = (position[:, 2] - points[:, 2:]).clamp_min(size)
    pitch = _PIXEL * size / depth.amin(1, keepdim=True)
    pixel, n_pixels = torch.zeros_like(depth, dtype=torch.int32), 1
    for axis in (0, 1):
        slope = (position[:, axis] - points[:, axis, None]) / depth
        slope -= slope.amin(1, keepdim=True)
        step = torch.maximum(pitch, slope.amax(1, keepdim=True) / _MOST_PIXELS)
        index = (slope / step).int()
        side = int(index.max()) + 1
        pixel, n_pixels = pixel * side + index, n_pixels * side
    pixel = pixel.long()
    maps = rank.new_full((len(points), n_pixels), n_surfels)
    maps.scatter_reduce_(1, pixel, rank.expand_as(pixel), "amin")
    nearest = maps.gather(1, pixel).flatten()
    # Height above the surfel's own plane, unlike depth, is safe at a grazing angle.
    height = -(position * normal).sum(1)
    for axis in range(3):
        blocker = position[order, axis].index_select(0, nearest).view_as(pixel)
        height = torch.addcmul(height, blocker, normal[:, axis])
    return height < _CLEARANCE * size
