"""Which surfels each part of the wall can see, from depth maps of the surfels themselves."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.physics.scan import Scan

_PIXEL = 1.2  # In surfel sizes: wide enough that a surface leaves no pixel empty.
_CLEARANCE = 0.75  # In surfel sizes: how far above a surfel's plane a blocker must stand.
_LAYER_RATIO = 1.7  # Farthest to nearest depth in one map, whose pixels suit the nearest.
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
        ``(surfels, 3)``, in front of the wall. Leave out transparent ones.
    size
        Distance between neighbouring surfels, in metres. Shadows are about this sharp.
    scan
        The pairs that will be rendered.
    n_views
        The spots of each end are pooled into at most this many viewpoints, if there are more.
    """
    if not 0 < size < math.inf or n_views < 1:
        raise InputError(f"size and n_views must be above 0; got {size} and {n_views}.")
    points, lasers = _pool(scan.laser.cpu(), n_views)
    sensors = lasers
    if not scan.is_confocal:
        more, sensors = _pool(scan.sensor.cpu(), n_views)
        points, sensors = torch.cat([points, more]), sensors + len(points)
    order = position[:, 2].argsort()
    position, normal = position[order].float(), normal[order].float()
    points = points.to(position)
    blocked = position.new_zeros(len(points), len(position), dtype=torch.bool)
    step = max(1, _BLOCK // max(1, len(position)))
    for layer in _layers((position[:, 2] - points[:, 2].mean()).clamp_min(size)):
        rest, n_near = slice(layer.start, None), layer.stop - layer.start
        for some, found in zip(points.split(step), blocked.split(step), strict=True):
            view = position[rest], normal[rest], n_near, size, some
            # A pixel widens a shadow; two maps half a pixel apart must agree, which halves that.
            found[:, rest] |= _blocked(*view, shift=1.25) & _blocked(*view, shift=1.75)
    seen = ~blocked.index_select(1, order.argsort())
    return Visibility(seen, torch.stack([lasers, sensors], 1).to(seen.device))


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


def _layers(depth: Tensor) -> list[slice]:
    """Split ascending depths into runs whose surfels look about equally large from the wall."""
    counts = (depth / depth[:1]).log().div(math.log(_LAYER_RATIO)).long().bincount()
    ends = counts[counts > 0].cumsum(0).tolist()
    return [slice(*pair) for pair in pairwise([0, *ends])]


def _blocked(
    position: Tensor, normal: Tensor, n_near: int, size: float, points: Tensor, shift: float
) -> Tensor:
    """Return ``(points, surfels)``: True where one of the first `n_near` surfels is in the way."""
    depth = (position[:, 2] - points[:, 2:]).clamp_min(size)
    pixel, n_pixels = torch.zeros_like(depth, dtype=torch.int32), 1
    for axis in (0, 1):
        slope = (position[:, axis] - points[:, axis, None]) / depth
        low, high = slope[:, :n_near].aminmax(dim=1, keepdim=True)
        step = torch.maximum(_PIXEL * size / depth[:, :1], (high - low) / _MOST_PIXELS)
        # An empty border takes the farther surfels that fall outside the map.
        side = int(((high - low) / step).max()) + 4
        index = slope.sub_(low).div_(step).add_(shift).clamp_(0, side - 1).int()
        pixel, n_pixels = index.add_(pixel, alpha=side), n_pixels * side
    pixel = pixel.long()
    # The surfels are sorted by depth, so the lowest number in a pixel is the nearest.
    number = torch.arange(n_near, dtype=torch.int32, device=pixel.device)
    maps = number.new_full((len(points), n_pixels), n_near)
    maps.scatter_reduce_(1, pixel[:, :n_near], number.expand(len(points), -1), "amin")
    nearest = maps.gather(1, pixel).flatten()
    # Height above the surfel's own plane, unlike depth, is safe at a grazing angle.
    height = -(position * normal).sum(1)
    for axis in range(3):
        blockers = torch.nn.functional.pad(position[:n_near, axis], (0, 1), value=math.nan)
        height = height.addcmul(blockers.index_select(0, nearest).view_as(pixel), normal[:, axis])
    return height > _CLEARANCE * size
