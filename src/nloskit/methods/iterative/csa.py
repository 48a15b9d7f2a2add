"""Compressed sensing for NLOS (Ye, Huang, Li and Xu, Optics Express, 2021)."""

import torch

from nloskit.methods.fitted import Fitted, Progress
from nloskit.methods.iterative.poisson import fit, part
from nloskit.methods.iterative.search import sample, search
from nloskit.prepare.counts import Counts

_ITERATIONS = 60
_SEARCH = 0.3  # Share of the work.


@torch.no_grad()
def csa(
    counts: Counts,
    *,
    progress: Progress | None = None,
    falloff: float | None = None,
    weight: float = 1.0,
    iterations: int | None = None,
    bounds: tuple[float, ...] | None = None,
    voxels: tuple[int, ...] | None = None,
    threshold: float | None = None,
) -> Fitted:
    """Find the albedo that makes the counts most likely, under L1 and total variation.

    `weight` multiplies both priors. `iterations` caps the steps on the final voxels, whose box
    (``x0, x1, y0, y1, z0, z1`` in metres) and number are `bounds` and `voxels`.
    """
    progress, iterations = progress or (lambda share: None), iterations or _ITERATIONS
    scene = search(counts, falloff, weight, bounds, voxels, part(progress, 0, _SEARCH))
    # Most of the way is as well found from a part of a large scan, at a part of the cost.
    few = sample(counts)
    early = 2 * iterations // 3 if 2.5 * len(few.histograms) < len(counts.histograms) else 0
    solving, done = part(progress, _SEARCH, 1 - _SEARCH), 0
    for some, before, length in ((few, 0, early), (counts, early, iterations - early)):
        if runs := [run for run in (length // 4, length - length // 4) if run]:
            found = fit(scene, some, runs, weight, part(solving, before, length, iterations))
            scene, done = found.scene, done + found.iterations
    steps = [
        "method: csa",
        f"weight: {weight:g}, which at {counts.photons:.0f} photons a point makes total variation "
        f"cost {found.tv:.2g}",
        f"iterations: {done} of at most {iterations}, through {found.route}",
    ]
    return scene.fitted(counts, steps, threshold, weight=weight, iterations=iterations)
