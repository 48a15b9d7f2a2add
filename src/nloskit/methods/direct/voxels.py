"""Choose the voxels for methods that can focus anywhere."""

import math

import torch

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.grid import VoxelGrid
from nloskit.core.memory import require_memory

_LATERAL_VOXELS = 64
MOST_PLANES = 128


def choose_voxels(
    capture: Capture, bounds: tuple[float, ...] | None, voxels: tuple[int, ...] | None
) -> VoxelGrid:
    """Return the grid asked for; by default, the wall's outline over the depths recorded."""
    if bounds is None:
        bounds = _reachable(capture)
    sizes = [high - low for low, high in zip(bounds[::2], bounds[1::2], strict=True)]
    if min(sizes) <= 0:
        raise InputError(
            f"--bounds must be X0,X1,Y0,Y1,Z0,Z1 with each pair ascending; got {bounds}."
        )
    if voxels is None:
        across = max(_LATERAL_VOXELS, min(256, math.isqrt(capture.layout.n_points)))
        planes = min(MOST_PLANES, round(2 * sizes[2] / capture.bin_length))
        counts = [round(across * size / max(sizes[:2])) for size in sizes[:2]]
        voxels = tuple(max(2, n) for n in (*counts, planes))
    grid = VoxelGrid.from_bounds(bounds, voxels * 3 if len(voxels) == 1 else voxels)
    require_memory(
        6 * math.prod(grid.shape) * capture.transients.element_size(),
        "A volume of {} x {} x {} voxels".format(*grid.shape),
        "Use fewer --voxels.",
        capture.transients.device,
    )
    return grid


def _reachable(capture: Capture) -> tuple[float, ...]:
    layout = capture.layout
    low, high = (corner.tolist() for corner in layout.bounds)
    offset = float(layout.offsets.min())
    near, far = (
        math.sqrt(max(path**2 - offset**2, 0)) / 2 for path in (capture.start, capture.end)
    )
    bounds = []
    for k in (0, 1):
        # A line or a spot has no outline of its own: look as far sideways as ahead.
        size = high[k] - low[k] if high[k] - low[k] > max(layout.wall_size) / 10 else far
        half = size / 2 * _LATERAL_VOXELS / (_LATERAL_VOXELS - 1)
        bounds += [(low[k] + high[k]) / 2 - half, (low[k] + high[k]) / 2 + half]
    # A surface opposite a gap in the scan is nearer to the wall than to any scan point.
    x, y = (torch.linspace(low[k], high[k], 17, dtype=torch.float64) for k in (0, 1))
    spots = torch.cat([points for points, _ in layout.spots])[:, :2]
    gap = float(
        torch.cdist(torch.cartesian_prod(x, y), spots[:: len(spots) // 8192 | 1]).amin(1).max()
    )
    near = math.sqrt(max(near**2 - gap**2, 0))
    return (*bounds, low[2] + near, high[2] + max(far, near + capture.bin_length))
