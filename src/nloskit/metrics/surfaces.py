"""Scores of surfaces. Depth maps share one grid, in metres, with NaN where nothing is there."""

import math
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.metrics.arrays import floats, pair

DEPTH_TOLERANCE = 0.02  #: Metres.


def iou(depth: Any, truth: Any, *, stray: float = 0.0) -> float:
    """Return the overlap of two outlines, given as depth maps or as boolean masks.

    `stray` is surface claimed off the grid, in cells; it counts as false.
    """
    found, true = pair(_outline(depth), _outline(truth))
    return _ratio((found * true).sum(), np.maximum(found, true).sum() + stray)


def f_score(
    depth: Any, truth: Any, *, tolerance: float = DEPTH_TOLERANCE, stray: float = 0.0
) -> float:
    """Return the F-score of cells where both have a surface, within `tolerance` in depth."""
    claims = _outline(depth).sum() + stray + _outline(truth).sum()
    return _ratio(2 * (_errors(depth, truth) <= tolerance).sum(), claims)


def depth_error(depth: Any, truth: Any) -> float:
    """Return the mean absolute error where both have a surface, in metres; NaN if nowhere."""
    errors = _errors(depth, truth)
    return _ratio(errors.sum(), errors.size)


def normal_angle(normals: Any, truth: Any) -> float:
    """Return the median angle between vectors ``(..., 3)`` in degrees, where `truth` has one.

    A missing estimate, NaN or zero, counts as 90 degrees.
    """
    normals, truth = pair(normals, truth)
    known = np.isfinite(truth).all(-1)
    normals, truth = normals[known], truth[known]
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(normals, axis=-1) * np.linalg.norm(truth, axis=-1)
        cosine = np.nan_to_num((normals * truth).sum(-1) / lengths).clip(-1, 1)
    return math.degrees(np.median(np.arccos(cosine))) if known.any() else math.nan


def chamfer(points: Any, truth: Any, *, areas: Any = None, most: int | None = None) -> float:
    """Return the distance to the other cloud's nearest point, averaged over both directions.

    Clouds are ``(n, 3)``; an empty one gives NaN. `areas` weigh `points`. With `most`, each
    mean is estimated from that many points, evenly spread over the area.
    """
    from scipy.spatial import KDTree

    points, truth = floats(points), floats(truth)
    if points.shape[1:] != (3,) or truth.shape[1:] != (3,):
        raise InputError(f"Point clouds must be (n, 3); got {points.shape} and {truth.shape}.")
    if not len(points) or not len(truth):
        return math.nan

    def one_way(start: np.ndarray, end: np.ndarray, weights: np.ndarray) -> float:
        if most is not None and len(start) > most:
            # Golden-ratio steps cannot fall in step with the rows of a grid.
            shares = np.arange(0.5, most) * (math.sqrt(5) - 1) / 2 % 1
            start = start[np.searchsorted(weights.cumsum(), np.sort(shares) * weights.sum())]
            weights = np.ones(most)
        tree = KDTree(end, leafsize=32, balanced_tree=False)
        return float(np.average(tree.query(start)[0], weights=weights))

    areas = np.ones(len(points)) if areas is None else floats(areas)
    return (one_way(points, truth, areas) + one_way(truth, points, np.ones(len(truth)))) / 2


def _outline(depth: Any) -> np.ndarray:
    values = floats(depth)
    is_mask = str(getattr(depth, "dtype", "")).endswith("bool")
    return values != 0 if is_mask else np.isfinite(values)


def _errors(depth: Any, truth: Any) -> np.ndarray:
    depth, truth = pair(depth, truth)
    both = np.isfinite(depth) & np.isfinite(truth)
    return np.abs(depth[both] - truth[both])


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
