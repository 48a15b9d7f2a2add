"""Look in what a fit leaves unexplained for parts that its first guess missed."""

import dataclasses

import torch

from nloskit.methods.surface.layers import sheets_of
from nloskit.methods.surface.model import Model
from nloskit.methods.surface.seed import Cloud, find_cloud
from nloskit.methods.surface.sheets import Maps, grow
from nloskit.prepare.counts import Counts

_EXPLAINED = 0.97  # The rest is left for the search, which needs some light in every histogram.
_APART = 4  # Cells. Nearer than this to a known surface, light is put down to that one's errors.
_LEAST_LIGHT = 0.1  # Of the search's.
_FIRST_ALBEDO = 0.3


def regrown(model: Model, counts: Counts, bounds: tuple[float, ...] | None) -> Model | None:
    """Return `model` with one more sheet, where most light is missing; None if little is."""
    maps = model.maps
    background = counts.background + _EXPLAINED * model.matched(counts)[0]
    cloud = find_cloud(dataclasses.replace(counts, background=background), bounds)
    solid = maps.surfels((maps.albedo >= 0.3 * maps.level).flatten().nonzero()[:, 0]).position
    new = (
        torch.cdist(cloud.position, solid[:: len(solid) // 1024 | 1]).amin(1) > _APART * maps.pitch
    )
    share = float(cloud.light[new].sum())
    if share < _LEAST_LIGHT:
        return None
    found, mask = sheets_of(
        Cloud(cloud.position[new], cloud.light[new] / share, cloud.pitch), most=1
    )
    found = dataclasses.replace(found, albedo=found.albedo * grow(mask, 1))
    found = dataclasses.replace(
        found, albedo=found.albedo * _FIRST_ALBEDO * maps.level / found.level
    )
    boxes = maps.outline(maps.albedo >= 0, 0), found.outline(mask, 0.2)
    box = tuple((max if k % 2 else min)(edges) for k, edges in enumerate(zip(*boxes, strict=True)))
    old, added = (part.resampled(box, maps.pitch) for part in (maps, found))
    joined = Maps(
        torch.cat([old.depth, added.depth]),
        torch.cat([old.albedo, added.albedo]),
        old.corner,
        old.pitch,
    )
    return dataclasses.replace(model, maps=joined, dropped=())
