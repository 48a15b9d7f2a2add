"""Interpolate histograms between scan points, bin by bin."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import Layout
from nloskit.physics.banded import Banded, rebinning
from nloskit.prepare.align import align, like_timing
from nloskit.prepare.detector import mark_missing, valid_points

_MOST_SPLINE_POINTS = 4096


def fill(capture: Capture, like: Capture, kind: str = "nearest") -> Capture:
    """Return `capture` interpolated to the scan points and time axis of `like`.

    `kind` is ``nearest`` or ``cubic``. Cubic values are not let below the lowest measured one.
    """
    if kind not in ("nearest", "cubic"):
        raise InputError(f"kind must be nearest or cubic; got {kind!r}.")
    source = valid_points(align(mark_missing(capture)[0]))

    def histograms(target: Capture) -> Tensor:
        values = rebinned(source.histograms, source, target)
        if kind == "nearest":
            return values[nearest_pairs(source.layout, target.layout).to(values.device)]
        return _cubic(source.layout, target.layout, values).clamp_(min=min(0, float(values.min())))

    return like_timing(like, histograms)


def nearest_pairs(known: Layout, wanted: Layout) -> Tensor:
    """Return the row of `known` that is nearest to each pair of `wanted`."""
    from scipy.spatial import KDTree

    # The nudge breaks ties the same way everywhere, so that a grid is repeated in equal blocks.
    return torch.from_numpy(KDTree(places_of(known)).query(places_of(wanted) + 1e-6)[1])


def rebinned(values: Tensor, source: Capture, target: Capture) -> Tensor:
    """Share out `values` ``(..., t)`` on the bins of `source` among those of `target`."""
    edges = (c.start + np.arange(c.n_bins + 1) * c.bin_length for c in (target, source))
    return Banded(rebinning(*edges))(values)


def places_of(layout: Layout) -> NDArray:
    """Return each pair as one point ``(n, 6)``."""
    return torch.cat([layout.laser, layout.sensor], 1).numpy()


def _cubic(known: Layout, wanted: Layout, values: Tensor) -> Tensor:
    """Use bicubic splines on a full grid, and a cubic radial spline on any other pattern."""
    from scipy.interpolate import RBFInterpolator, make_interp_spline

    grid = known.grid if known.kind in ("confocal", "single spot") else None
    if grid and grid.fill == 1 and len(grid.cell) == len(grid.x) * len(grid.y):
        cube = values[grid.cell.argsort().to(values.device)].unflatten(0, grid.shape)
        moving = wanted.sensor if known.scanned is known.sensor else wanted.laser
        weights, rows = [], []
        for axis, places in zip((grid.x, grid.y), moving.T, strict=False):
            levels, which = places.clamp(axis[0], axis[-1]).unique(return_inverse=True)
            spline = make_interp_spline(axis.numpy(), np.eye(len(axis)), min(3, len(axis) - 1))
            weights.append(torch.from_numpy(spline(levels.numpy())).to(values))
            rows.append(which.to(values.device))
        if len(weights[0]) * len(weights[1]) <= 4 * wanted.n_pairs:
            return (weights[1] @ torch.tensordot(weights[0], cube, 1))[rows[0], rows[1]]
        mixing = weights[0][rows[0], :, None] * weights[1][rows[1], None, :]
        return mixing.flatten(1) @ cube.flatten(0, 1)
    places, which = np.unique(places_of(known), axis=0, return_index=True)
    # Keep only the directions in which the pairs differ; the spline needs them independent.
    middle = places.mean(0)
    _, extent, directions = np.linalg.svd(places - middle, full_matrices=False)
    directions = directions[extent > 1e-3 * extent[0]].T
    if len(places) <= directions.shape[1] + 1:
        raise InputError(f"{len(places)} scan points are too few for cubic interpolation.")
    spline = RBFInterpolator(
        (places - middle) @ directions,
        values.cpu().numpy()[which],
        kernel="cubic",
        neighbors=None if len(places) <= _MOST_SPLINE_POINTS else 32,
    )
    return torch.from_numpy(spline((places_of(wanted) - middle) @ directions)).to(values)
