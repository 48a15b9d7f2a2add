"""From a fitted field to what is seen from the wall."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.core.memory import require_memory
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import surface_of, volume_of
from nloskit.methods.fields.grids import Box
from nloskit.methods.fields.rays import Rays, march
from nloskit.methods.fields.shapes import Shape
from nloskit.methods.surface.sheets import slopes, spread

_COARSEST_PITCH = 0.008
_THRESHOLD = 0.5  # A blurred outline lies at half the height.
_CLIFF = 4  # Voxels of depth.
_CHUNK = 1 << 16
_BYTES_A_VOXEL = 48


def surface_view(shape: Shape, threshold: float | None) -> Reconstruction:
    """Trace a ray along z through each pixel to the zero level set of `shape`."""
    box = shape.box
    x, y, z = _axes(box)
    origin = torch.cartesian_prod(x, y, x.new_tensor([box.grid.bounds[4]])).to(box.low)
    ahead = origin.new_tensor([0, 0, 1]).expand_as(origin)
    rays = Rays(origin, ahead, solid_angle=ahead[:, 0], view=ahead[:, 0].long())

    def solid(points: Tensor) -> tuple[Tensor, Tensor]:
        distance = shape.distance(points)
        return distance, torch.where(distance <= 0, math.inf, 0.0)

    hits = march(rays, box, solid, box.pitch / 8, jitter=ahead[:, 0])
    points, gradient = hits.position, shape.gradient(hits.position)
    points[:, 2] -= (shape.distance(points) / gradient[:, 2].clamp(max=-0.1)).clamp(0, hits.step)
    found = points[:, 2], functional.normalize(gradient), shape.shade(points, hits.direction)[1]
    depth, normals, albedo = (hits.per_ray(part).unflatten(0, (len(x), len(y))) for part in found)

    image = albedo * (-normals[..., 2]).relu()
    typical = image.square().sum() / image.sum().clamp(min=1e-30)
    mask = image > (_THRESHOLD if threshold is None else threshold) * typical
    # Where one part hides another, the edge is known only to a voxel: either depth may be true.
    reach = math.ceil(0.5 * box.pitch / float(x[1] - x[0]) - 0.01)
    far, near = (
        functional.max_pool2d(side.where(albedo > 0, -math.inf)[None], 2 * reach + 1, 1, reach)[0]
        for side in (depth, -depth)
    )
    mask &= far + near < _CLIFF * box.pitch
    depth = depth.where(mask, torch.nan)
    return Reconstruction(
        x=x,
        y=y,
        z=z,
        image=image,
        depth=depth,
        albedo=albedo,
        normals=normals.where(mask[..., None], torch.nan),
        volume=volume_of(depth[None], (image * mask)[None], z),
    )


def fog_view(
    box: Box, head_on: Callable[[Tensor], Tensor], threshold: float | None
) -> Reconstruction:
    """Find the surface in a fog whose brightness at points ``(n, 3)`` is `head_on`."""
    axes = _axes(box)
    points = torch.cartesian_prod(*(axis.to(box.low) for axis in axes))
    volume = torch.cat([head_on(some) for some in points.split(_CHUNK)])
    found = surface_of(volume.view(*map(len, axes)), axes, threshold=threshold)
    # A fog has no normals of its own: take the slope of its depth, evened out over a few voxels.
    pitch = float(found.x[1] - found.x[0])
    reach = min(round(1.5 * box.pitch / pitch), (min(found.image.shape) - 1) // 2)
    total, share = spread(torch.stack([found.depth.nan_to_num(), found.mask]), reach)
    along_x, along_y = slopes((total / share.clamp(min=1e-6))[None], pitch)
    normals = torch.stack([along_x[0], along_y[0], -torch.ones_like(total)], -1)
    normals = functional.normalize(normals, dim=-1)
    return found.replace(
        normals=normals.where(found.mask[..., None], torch.nan),
        albedo=found.image / (-normals[..., 2]).where(found.mask, 1).clamp(min=0.3),
    )


def _axes(box: Box) -> tuple[Tensor, Tensor, Tensor]:
    pitch = min(_COARSEST_PITCH, box.pitch / 2)
    shape = (*(math.ceil(size / pitch) for size in box.grid.size[:2]), box.grid.shape[2])
    device = box.low.device
    require_memory(
        _BYTES_A_VOXEL * math.prod(shape), "The result", "Give smaller --bounds.", device
    )
    x, y, z = (axis.to(device) for axis in box.grid.from_bounds(box.grid.bounds, shape).axes())
    return x, y, z
