"""From fitted sheets to a result: what is seen from the wall, cropped to the scene."""

import dataclasses
import math

import torch
from torch import Tensor

from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import volume_of
from nloskit.methods.surface.layers import main_parts
from nloskit.methods.surface.sheets import Maps, grow, slopes, spread

_COARSEST_PITCH = 0.008
_MOST_PLANES = 96
_GLARE = 1.4  # Times the typical albedo; more than this is a glint or an error in the normal.


def picture_of(maps: Maps, light: Tensor, threshold: float | None) -> Reconstruction:
    """Return the front view of `maps`, without the islands that hold little of the `light`."""
    levels, threshold = maps.levels, 0.45 if threshold is None else threshold
    solid = main_parts(light, maps.albedo > min(threshold, 0.45) * levels)
    albedo = torch.minimum(maps.albedo, _GLARE * levels) * spread(grow(solid, 2).float(), 1)
    maps = dataclasses.replace(maps, albedo=albedo)
    maps = maps.resampled(
        maps.outline(solid | ~solid.any(), 0.1), min(_COARSEST_PITCH, maps.pitch / 2)
    )

    found = maps.albedo > threshold * levels
    # Where no sheet is solid, show the brightest.
    nearest = maps.depth.where(found, torch.inf).argmin(0)
    front = torch.where(found.any(0), nearest, maps.albedo.argmax(0))[None]
    along_x, along_y = slopes(spread(spread(maps.depth, 2), 2), maps.pitch)
    facing = (1 + along_x**2 + along_y**2).rsqrt()
    normals = torch.stack(
        [(part * facing).gather(0, front)[0] for part in (along_x, along_y, -1)], -1
    )
    mask = found.any(0)
    depth = maps.depth.gather(0, front)[0].where(mask, torch.nan)

    depths = maps.depth[found] if found.any() else maps.depth
    near, far = float(depths.min()) - 4 * maps.pitch, float(depths.max()) + 4 * maps.pitch
    n_planes = min(_MOST_PLANES, math.ceil((far - near) / maps.pitch) + 1)
    z = torch.linspace(near, far, n_planes, dtype=torch.float64, device=depth.device)
    shaded = maps.albedo * facing
    x, y = maps.axes
    return Reconstruction(
        x=x,
        y=y,
        z=z,
        image=shaded.gather(0, front)[0],
        depth=depth,
        normals=normals.where(mask[..., None], torch.nan),
        albedo=maps.albedo.gather(0, front)[0],
        volume=volume_of(maps.depth, shaded * found, z),
    )
