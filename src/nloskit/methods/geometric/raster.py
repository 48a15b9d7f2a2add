"""From oriented points to the front view."""

import math
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.geometric.cloud import pool

_PIXELS_PER_GAP = 4
_MOST_PIXELS = 512
_MOST_PLANES = 96
_NEIGHBOURS = 12
_BRIDGED = 1.25  # Radius of the holes that are filled, in gaps.


def front_view(points: np.ndarray, normals: np.ndarray, gap: float) -> Reconstruction:
    """Draw `points` and `normals` ``(n, 3)``, which are up to about `gap` metres apart.

    The points measure no albedo, so the image is that of a surface of one colour.
    """
    low, high = points.min(0) - 4 * gap, points.max(0) + 4 * gap
    pixel = max(gap / _PIXELS_PER_GAP, float((high - low)[:2].max()) / _MOST_PIXELS)
    x, y = (np.arange(low[k], high[k], pixel) for k in (0, 1))
    z = np.linspace(low[2], high[2], min(_MOST_PLANES, math.ceil((high - low)[2] / pixel)))

    _, crowd, places, facing = pool(points, pixel, normals)
    empty = np.ones((len(x), len(y)), bool)
    empty[tuple(((places - low)[:, :2] / pixel).round().astype(int).T)] = False
    # Closing fills between points, yet leaves the outline on the outermost ones.
    radius = _BRIDGED * gap / pixel
    grown = ndimage.distance_transform_edt(empty) <= radius + 0.5
    i, j = np.nonzero((ndimage.distance_transform_edt(grown) > radius) | ~empty)

    depth, directions = np.full(empty.shape, np.nan), np.full((*empty.shape, 3), np.nan)
    depth[i, j], directions[i, j] = _nearest_sheet(
        np.stack([x[i], y[j]], -1), places, facing, crowd, gap
    )
    image = np.nan_to_num(-directions[..., 2])
    arrays = {"x": x, "y": y, "z": z, "image": image, "depth": depth, "normals": directions}
    tensors: dict[str, Any] = {name: torch.from_numpy(values) for name, values in arrays.items()}
    return Reconstruction(**tensors)


def _nearest_sheet(
    pixels: np.ndarray, places: np.ndarray, normals: np.ndarray, crowd: np.ndarray, gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Average, at each of `pixels` ``(m, 2)``, the tangent planes of the front layer."""
    ranks = np.arange(1, min(_NEIGHBOURS, len(places)) + 1)
    distance, near = KDTree(places[:, :2]).query(pixels, ranks)
    normals, offsets = normals[near], pixels[:, None] - places[near, :2]
    depths = places[near, 2] - (offsets * normals[..., :2]).sum(-1) / np.minimum(
        normals[..., 2], -0.3
    )
    weights = np.exp(-2 * (distance**2 - distance[:, :1] ** 2) / gap**2)
    alike = np.abs(depths[:, :, None] - depths[:, None]) < gap
    support = (alike * weights[:, None]).sum(-1)
    front = np.where(support >= 0.5 * support.max(-1, keepdims=True), depths, np.inf).argmin(-1)
    weights = weights * alike[np.arange(len(front)), front]
    weights /= crowd[near]  # Points crowd on rims, where they are least sure.
    normal = (normals * weights[..., None]).sum(1)
    depth = (depths * weights).sum(-1) / weights.sum(-1)
    return depth, normal / np.linalg.norm(normal, axis=-1, keepdims=True)
