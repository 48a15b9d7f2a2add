"""Clean a cloud of oriented points that are up to about `gap` metres apart."""

import numpy as np
from scipy.spatial import KDTree

_COMPANY = 4
_PLANE_POINTS = 24
_FLAT = 0.03  # Variance across a plane, as a share of the least variance along it.
_RIM = np.cos(np.radians(12))


def accompanied(points: np.ndarray, gap: float) -> np.ndarray:
    """Return which `points` ``(n, 3)`` have several others near them."""
    return KDTree(points).query(points, [_COMPANY + 1])[0][:, 0] < 1.5 * gap


def pool(points: np.ndarray, size: float, *others: np.ndarray) -> tuple[np.ndarray, ...]:
    """Gather `points` in cubes of `size` metres.

    Returns each point's cube, and each cube's count, mean point and mean of each of `others`.
    """
    cubes = ((points - points.min(0)) / size).astype(int)
    flat = np.ravel_multi_index(tuple(cubes.T), cubes.max(0) + 1)
    _, which, count = np.unique(flat, return_inverse=True, return_counts=True)
    means = (
        np.stack([np.bincount(which, column) / count for column in values.T], -1)
        for values in (points, *others)
    )
    return which, count, *means


def mend_rims(points: np.ndarray, normals: np.ndarray, sharp: np.ndarray, gap: float) -> np.ndarray:
    """Return `normals`; a `sharp` point that contradicts a clear plane of neighbours takes its.

    A path that turns on a surface's rim is not reflected about the normal there.
    """
    which, _, places = pool(points, gap)
    if len(places) < _PLANE_POINTS:
        return normals
    nearby = places[KDTree(places).query(places, _PLANE_POINTS)[1]]
    nearby = nearby - nearby.mean(1, keepdims=True)
    spreads, axes = np.linalg.eigh(nearby.swapaxes(1, 2) @ nearby)
    planes = (axes[..., 0] * np.where(axes[:, 2:, 0] > 0, -1, 1))[which]
    clear = (spreads[:, 0] < _FLAT * spreads[:, 1])[which]
    on_rim = sharp & clear & ((planes * normals).sum(-1) < _RIM)
    return np.where(on_rim[:, None], planes, normals)
