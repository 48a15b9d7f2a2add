"""What a likely surface looks like: few edges, little bending, and even albedo."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.methods.surface.sheets import Maps, slopes

_STEP = 0.8  # Change of albedo, and
_KINK = 0.1  # turn of the normal in radians per detail, beyond which more costs ever less.
_FAINT = 0.3  # Likewise for the albedo itself.
_AREA, _GLARE, _SOFT_EDGES = 0.5, 2.0, 0.1
_LEAST_STIFFNESS = 0.9  # Noise is easily fitted by wrinkles, so bending is never cheap.


def roughness(maps: Maps, detail: float, presence: Tensor, weight: float) -> Tensor:
    """Return the negative log-probability of `maps`, whose features are about `detail` metres.

    `presence`, from 0 to 1, says in which cells the depth matters. Costs grow as logarithms, so
    that a true edge or crease can be sharp.
    """
    cells = maps.pitch / detail
    albedo, depth = functional.pad(maps.albedo, (1, 1, 1, 1)), maps.depth
    # All four differences round each corner, so that no direction is favoured much.
    along_x, along_y = albedo.diff(dim=1).square(), albedo.diff(dim=2).square()
    step = (along_x[:, :, 1:] + along_x[:, :, :-1] + along_y[:, 1:] + along_y[:, :-1]) / 2
    edges = torch.log1p((step + 1e-4).sqrt() / _STEP).sum() * cells / math.log1p(1 / _STEP)

    xx, yy = depth.diff(n=2, dim=1)[:, :, 1:-1], depth.diff(n=2, dim=2)[:, 1:-1]
    xy = depth.diff(dim=1).diff(dim=2)[:, 1:, 1:]
    turn = ((xx**2 + yy**2 + 2 * xy**2) * (detail / maps.pitch**2) ** 2 + 1e-5).sqrt()
    bends = (presence[:, 1:-1, 1:-1] * torch.log1p(turn / _KINK)).sum() * cells**2

    # Without a cost for area, faint sheets spread where the wall hardly sees them.
    slope_x, slope_y = slopes(depth, maps.pitch)
    area = torch.log1p(maps.albedo / _FAINT) * (1 + slope_x**2 + slope_y**2).sqrt()
    per_cell = _AREA * area.sum() + _GLARE * (maps.albedo - 1.2).relu().square().sum()
    painted = edges + _SOFT_EDGES * step.sum() + per_cell * cells**2
    return weight * painted + max(weight, _LEAST_STIFFNESS) * bends
