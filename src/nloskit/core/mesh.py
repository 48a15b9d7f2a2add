"""From a result's depth map to a mesh of the side that the wall sees."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction

_STEEPEST = 4.0  # Depth per distance across: 76 degrees.
_JUMP = 1.25  # Change of slope, from the slopes on either side, that makes a step.
_LONE_PITCH = 0.01  # Metres, for an axis of one pixel.
#: A cell's corners in the order that faces the wall, as steps along x and y.
_CORNERS = ((0, 0), (0, 1), (1, 1), (1, 0))


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles in the result's frame, on the CPU. Seen from the wall they wind anticlockwise."""

    vertices: Tensor  #: ``(n, 3)``, metres.
    faces: Tensor  #: ``(m, 3)``: rows of `vertices`.
    normals: Tensor  #: ``(n, 3)``: unit, facing the wall.
    albedo: Tensor  #: ``(n,)``: from 0 to 1, which is the brightest vertex.


def mesh_of(result: Reconstruction) -> Mesh:
    """Join the pixels of `result` that have a depth, except across steps in depth.

    A pixel too far from any triangle, as in a stroke one pixel wide, becomes a tile of its own.
    """
    if not result.mask.any():
        raise InputError(
            "The result has no surface, so it has no mesh. Write it as .png or .h5 to see its "
            "image, or reconstruct with a lower --threshold or another method."
        )
    x, y, depth = (_plain(values) for values in (result.x, result.y, result.depth))
    pitch = [float(axis[1] - axis[0]) if len(axis) > 1 else _LONE_PITCH for axis in (x, y)]
    along_x, along_y = _slopes(depth, pitch[0]), _slopes(depth.T, pitch[1]).T
    places = torch.stack([*torch.meshgrid(x, y, indexing="ij"), depth], -1).view(-1, 3)
    normals = torch.stack([_centred(along_x), _centred(along_y.T).T, -torch.ones_like(depth)], -1)
    if result.normals is not None:
        given = _plain(result.normals)
        usable = given.isfinite().all(-1, keepdim=True) & (given[..., 2:] < 0)
        normals = given.where(usable, normals)
    albedo = _plain(result.image if result.albedo is None else result.albedo)

    faces = _triangles(depth, along_x.isfinite(), along_y.isfinite())
    pixels, faces = faces.unique(return_inverse=True)
    lone = _lone(depth, pixels, _STEEPEST * max(pitch))
    offsets = pad((torch.tensor(_CORNERS) - 0.5) * places.new_tensor(pitch), (0, 1))
    first = len(pixels) + 4 * torch.arange(len(lone))[:, None, None]
    vertices = torch.cat([places[pixels], (places[lone] + offsets).view(-1, 3)])
    faces = torch.cat([faces, (first + torch.tensor([[0, 1, 2], [0, 2, 3]])).view(-1, 3)])
    pixels = torch.cat([pixels, lone.repeat_interleave(4)])

    albedo = albedo.flatten()[pixels].nan_to_num(0, 0, 0).clamp(min=0)
    albedo = albedo / albedo.max() if albedo.any() else torch.ones_like(albedo)
    return Mesh(vertices, faces, normalize(normals.reshape(-1, 3)[pixels], dim=-1), albedo)


def _plain(values: Tensor) -> Tensor:
    return values.detach().cpu().double()


def _slopes(depth: Tensor, pitch: float) -> Tensor:
    """Return the slope from each row to the next; NaN across a gap or a step."""
    slope = depth.diff(dim=0) / pitch
    slope = slope.where(slope.abs() <= _STEEPEST, torch.nan)
    padded = pad(slope, (0, 0, 1, 1), value=torch.nan)
    # A steep surface is steep on one side at least; a step stands alone.
    jump = torch.fmin((slope - padded[:-2]).abs(), (slope - padded[2:]).abs())
    return slope.where(torch.fmin(jump, slope.abs()) <= _JUMP, torch.nan)


def _centred(slopes: Tensor) -> Tensor:
    padded = pad(slopes, (0, 0, 1, 1), value=torch.nan)
    return torch.stack([padded[:-1], padded[1:]]).nanmean(0).nan_to_num()


def _triangles(depth: Tensor, linked_x: Tensor, linked_y: Tensor) -> Tensor:
    """Return ``(m, 3)`` flat pixel indices: each cell's halves whose two short sides are linked."""
    nx, ny = depth.shape
    index = torch.arange(nx * ny).view(nx, ny)
    corners = torch.stack([index[i : nx - 1 + i, j : ny - 1 + j] for i, j in _CORNERS], -1)
    sides = torch.stack([linked_y[:-1], linked_x[:, 1:], linked_y[1:], linked_x[:, :-1]], -1)
    whole = sides & sides.roll(1, -1)  # The half whose right angle is at each corner.
    z = depth.flatten()[corners]
    flatter = (z[..., 1] - z[..., 3]).abs() < (z[..., 0] - z[..., 2]).abs()
    surplus = whole[..., ::2].sum(-1) - whole[..., 1::2].sum(-1)
    even = (surplus > 0) | ((surplus == 0) & flatter)
    chosen = whole & (even[..., None] == torch.tensor([True, False, True, False]))
    return torch.stack([corners.roll(1, -1), corners, corners.roll(-1, -1)], -1)[chosen]


def _lone(depth: Tensor, joined: Tensor, cliff: float) -> Tensor:
    """Return ``(k, 1)`` flat indices of pixels that neither touch `joined` nor lie on a `cliff`."""
    lone = depth.isfinite()
    if len(joined):
        marks = torch.zeros_like(depth).flatten().index_fill_(0, joined, 1).view_as(depth)
        signed = torch.stack([marks, depth, -depth]).nan_to_num(-torch.inf)
        touching, far, minus_near = torch.max_pool2d(signed, 3, 1, 1)
        lone &= (touching == 0) & (far + minus_near <= cliff)
    return lone.flatten().nonzero()
