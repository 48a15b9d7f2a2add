"""Fermat flow: surface points from how the times of discontinuities change over the wall."""

import numpy as np
import torch

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.fitted import Progress
from nloskit.methods.geometric.branches import Paths, follow
from nloskit.methods.geometric.cloud import accompanied, mend_rims
from nloskit.methods.geometric.edges import find_edges
from nloskit.methods.geometric.raster import front_view
from nloskit.prepare.preparation import Preparation

_PATCH = 0.04  # Half the side of a fitted patch, as a share of the typical path.
_LARGEST_ERROR = 0.02  # Of a point's position, as a share of its range.
_GRAZING = 0.25  # Least cosine between a path and the wall's normal.
_FEWEST_SHARE, _ENOUGH = 0.05, 300  # Points found: as a share of the scan points, and outright.


def fermat(
    capture: Capture, preparation: Preparation, *, progress: Progress | None = None
) -> Reconstruction:
    """Recover oriented points from Fermat paths (Xin et al., CVPR 2019).

    Parameters
    ----------
    capture
        Calibrated scan of a flat wall on a regular grid, confocal or with one spot held.
    preparation
        Says what is background, and which bins to use.
    progress
        Called with the share of the work that is done.

    Returns
    -------
    Reconstruction
        With `points` and `point_normals`, and the front view drawn from them, on the CPU.
    """
    counts = preparation.counts(capture)
    layout = counts.capture.layout
    edges = find_edges(counts)
    n_edges = int(np.isfinite(edges.paths).sum())
    if layout.lattice is None or not n_edges:
        raise _too_faint()
    if progress:
        progress(0.4)

    typical = float(np.median(edges.paths[np.isfinite(edges.paths)]))
    ends = 2 if layout.is_confocal else 1  # Of the path, that move with the scan.
    paths, gap = follow(edges, layout.lattice, _PATCH * typical, ends)
    points, normals, sharp = _points(paths, None if ends == 2 else layout.held[0].numpy())
    gap = max(gap, _LARGEST_ERROR * typical / 2)
    kept = accompanied(points, gap)
    # Any clear scene returns first light all over the wall. A few points are chance.
    if kept.sum() < min(_FEWEST_SHARE * layout.n_points, _ENOUGH):
        raise _too_faint()
    points, normals = points[kept], mend_rims(points[kept], normals[kept], sharp[kept], gap)
    result = front_view(points, normals, gap)
    if progress:
        progress(1.0)
    return result.replace(
        points=torch.from_numpy(points),
        point_normals=torch.from_numpy(normals),
        steps=(
            f"edges: {n_edges} found, about {edges.width * 1e3:.2g} mm of path wide",
            f"points: {len(points)}, from the edges that move smoothly over the wall",
        ),
    )


def _too_faint() -> InputError:
    return InputError(
        "fermat found no edges that it could follow over the wall. It needs thousands of photons "
        "a scan point and a sharp timing response. Use surfel or dlct."
    )


def _points(paths: Paths, held: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Return each well-measured path's turning point, its bisector, and whether it is `sharp`.

    `held` is the spot that does not move, unless the scan is confocal.
    """
    ends = 2 if held is None else 1
    sideways = -paths.gradients / ends
    cosine = np.sqrt(np.maximum(1 - (sideways**2).sum(-1), 0))
    sound = (cosine > _GRAZING) & (paths.errors / ends < _LARGEST_ERROR * cosine)
    sound &= paths.lengths > (0 if held is None else np.linalg.norm(paths.spots - held, axis=-1))
    rays = np.column_stack([sideways, cosine])[sound]
    spots, lengths = paths.spots[sound], paths.lengths[sound]
    others = spots if held is None else held
    # Each ray meets the ellipsoid of its path's length, whose foci are the two spots.
    apart = spots - others
    ranges = (lengths**2 - (apart**2).sum(-1)) / (2 * (lengths + (rays * apart).sum(-1)))
    points = spots + ranges[:, None] * rays
    normals = (others - points) / (lengths - ranges)[:, None] - rays
    return points, normals / np.linalg.norm(normals, axis=-1, keepdims=True), paths.sharp[sound]
