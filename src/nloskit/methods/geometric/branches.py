"""Follow each edge over the wall, and measure the gradient of its path length."""

import math
from dataclasses import dataclass

import numpy as np

from nloskit.core.layout import Lattice
from nloskit.methods.geometric.edges import Edges

_MOST_SEEDS = 96  # Along an axis. Nearer patches would overlap almost wholly.
_ON_BRANCH = 0.75  # Share of a patch's scan points that must have an edge on the fit.
_NEAR = 0.7, 0.25  # How far off the fit an edge may be: in edge widths, or else in pitches.
#: Bends of a branch, on a scale where a plane gives 0 and a point 1.
_HOLLOW, _SHARP = -1.0, 0.85
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Paths:
    """Paths of stationary length, one a row."""

    spots: np.ndarray  #: ``(n, 3)``: where each meets the wall at its scanned end, in metres.
    lengths: np.ndarray  #: Metres.
    gradients: np.ndarray  #: ``(n, 2)``: of the length, along x and y.
    errors: np.ndarray  #: Standard error of the gradient.
    sharp: np.ndarray  #: True where the path turns on something as sharp as a rim.


def follow(edges: Edges, lattice: Lattice, reach: float, steepest: float) -> tuple[Paths, float]:
    """Fit the edges within `reach` metres of each; no path changes faster than `steepest`.

    Returns the paths whose edges form a smooth branch, and the metres between their spots.
    """
    pitch, shape = np.array(lattice.pitch), np.array(lattice.shape)
    radius = np.clip((reach / pitch).round(), 2, np.maximum(shape // 4, 2)).astype(int)
    stride = np.minimum(-(-shape // _MOST_SEEDS), radius)
    margin = int(radius.max())
    tables = np.full((2, 2, *(shape + 2 * margin), edges.paths.shape[-1]), np.inf, np.float32)
    ix, iy = (margin + index for index in np.divmod(lattice.cell.numpy(), shape[1]))
    tables[:, :, ix, iy] = edges.paths, edges.errors
    scanned = np.zeros(shape + 2 * margin, bool)
    scanned[ix, iy] = True

    seeds = np.argwhere(np.isfinite(tables[0]))
    seeds = seeds[((seeds[:, 1:3] - margin) % stride == 0).all(1)]
    patches = _Patches(tables[0], tables[1], scanned, pitch, edges.width, steepest)
    blocks = np.array_split(seeds, len(seeds) // _BLOCK + 1)
    cells, *fits = map(np.concatenate, zip(*(patches.fit(b, radius) for b in blocks), strict=True))
    spots = lattice.points().numpy()[tuple((cells - margin).T)]
    return Paths(spots, *fits), float((pitch * stride).max())


@dataclass(frozen=True, eq=False)
class _Patches:
    """Fits of the squared length, which is quadratic for a plane, a straight rim and a corner."""

    paths: np.ndarray  #: ``(side, x, y, k)``, with a margin of unscanned cells.
    errors: np.ndarray
    scanned: np.ndarray  #: ``(x, y)``.
    pitch: np.ndarray
    width: float
    steepest: float

    def fit(self, seeds: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the cells of `seeds` that have a branch, then the other fields of `Paths`."""
        own = self.paths[tuple(seeds.T)].astype(float)
        # Rows hold the terms of (length^2 - own^2) / (2 own), which is nearly the change in length.
        model = np.zeros((len(seeds), 6))
        model[:, 1:3] = np.stack([self._first_slope(seeds, own, axis) for axis in (0, 1)], -1)
        model[:, 3:5] = self.steepest**2 / (4 * own[:, None])
        best, variances = np.zeros_like(model), np.full(len(seeds), np.inf)
        rows = np.flatnonzero(np.isfinite(model).all(1))
        # The patch doubles while the branch lasts. The first has only a guess at the curvature.
        bend = self.steepest**2 * float(self.pitch @ self.pitch) / (4 * own[rows])
        for stage in range(math.ceil(math.log2(radius.max())) + 2):
            extent = np.minimum(2**stage, radius)
            model[rows], variance, share = self._refit(
                seeds[rows], own[rows], model[rows], extent, 0 if stage else bend
            )
            good = (share >= _ON_BRANCH) & (stage > 0)
            best[rows[good]], variances[rows[good]] = model[rows[good]], variance[good]
            rows = rows[share >= 0.5]

        least, most = self._bends(best, own)
        # Where two branches cross, a fit rounds the ridge off into a hollow that is not there.
        kept = np.isfinite(variances) & (least > _HOLLOW)
        own, best = own[kept], best[kept]
        length = own + best[:, 0]
        gradient = best[:, 1:3] * (own / length)[:, None]
        return seeds[kept, 1:3], length, gradient, np.sqrt(variances[kept]), most[kept] > _SHARP

    def _bends(self, model: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the least and greatest curvature of each returning wavefront, ``(2, n)``."""
        u, v = model[:, 1:3].T / self.steepest
        xx, yy, xy = model[:, 3:].T * own / self.steepest**2
        xx, yy, xy = 2 * xx - u * u, 2 * yy - v * v, xy - u * v
        # The wall cuts the wavefront aslant, which stretches it along the gradient.
        slant = np.maximum(1 - u * u - v * v, 1e-3)
        mean = (xx * (1 - v * v) + yy * (1 - u * u) + 2 * xy * u * v) / (2 * slant)
        half = np.sqrt(np.maximum(mean**2 - (xx * yy - xy * xy) / slant, 0))
        # With one spot held, even a plane returns the curved wavefront of that spot's image.
        return np.stack([mean - half, mean + half]) - (2 - self.steepest)

    def _first_slope(self, seeds: np.ndarray, own: np.ndarray, axis: int) -> np.ndarray:
        """Return the slope through the two neighbours' edges that best line up with each seed."""
        side, cell, step = seeds[:, 0], seeds[:, 1:3], np.eye(2, dtype=int)[axis]
        # At the rim of the scan, both neighbours are on one side.
        steps = [np.where(self.scanned[tuple((cell + k * step).T)], k, -2 * k) for k in (1, -1)]
        ahead, behind = (
            (self.paths[side, *(cell + k[:, None] * step).T] - own[:, None])
            / (k[:, None] * self.pitch[axis])
            for k in steps
        )
        limit = self.steepest + self.width / self.pitch[axis]
        ahead, behind = (np.where(np.abs(s) < limit, s, np.nan) for s in (ahead, behind))
        kink = np.abs(ahead[:, :, None] - behind[:, None]).reshape(len(own), ahead.shape[1] ** 2)
        i, j = np.divmod(np.nan_to_num(kink, nan=np.inf).argmin(1), ahead.shape[1])
        rows = np.arange(len(own))
        return (ahead[rows, i] + behind[rows, j]) / 2

    def _refit(
        self,
        seeds: np.ndarray,
        own: np.ndarray,
        model: np.ndarray,
        extent: np.ndarray,
        bend: np.ndarray | float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit the edges nearest to `model` within `extent` cells, allowing it an error of `bend`.

        Returns the new model, the variance of its gradient, and the share of cells that agreed.
        """
        lines = (np.unique(np.linspace(-n, n, 7).round().astype(int)) for n in extent)
        di, dj = (offsets.ravel() for offsets in np.meshgrid(*lines))
        u, v = di * self.pitch[0], dj * self.pitch[1]
        terms = np.stack([np.ones_like(u), u, v, u * u, v * v, u * v], -1)
        side, i, j, own = seeds[:, :1], seeds[:, 1:2] + di, seeds[:, 2:3] + dj, own[:, None]
        expected = np.sqrt(np.maximum(own**2 + 2 * own * (model @ terms.T), 0))
        nearest = np.abs(self.paths[side, i, j] - expected[..., None].astype("f4")).argmin(-1)
        paths, errors = self.paths[side, i, j, nearest], self.errors[side, i, j, nearest]
        near = max(_NEAR[0] * self.width, _NEAR[1] * self.pitch.max())
        agree = np.abs(paths - expected) < near + np.reshape(bend, (-1, 1))
        weights = agree / errors.astype(float) ** 2
        change = (np.where(agree, paths, own) ** 2 - own**2) / (2 * own)

        # The old model holds whatever the agreeing cells leave open.
        hold = 1e-2 / self.width**2 * (terms**2).mean(0)
        products = (terms[:, :, None] * terms[:, None]).reshape(-1, 36)
        covariance = np.linalg.inv((weights @ products).reshape(-1, 6, 6) + np.diag(hold))
        model = np.einsum("nij,nj->ni", covariance, (weights * change) @ terms + hold * model)
        scatter = (weights * (change - model @ terms.T) ** 2).sum(1) / np.maximum(
            agree.sum(1) - 6, 1
        )
        variance = (covariance[:, 1, 1] + covariance[:, 2, 2]) * np.maximum(scatter, 0.25)
        return model, variance, agree.sum(1) / self.scanned[i, j].sum(1)
