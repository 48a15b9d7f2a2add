"""Signal-object collaborative regularisation (Liu et al., 2021), and its extension CC-SOCR (2023).

The object u, a vector in each voxel, and the signal b are estimated in turn. The object is sparse
and made of similar blocks; the signal is near the data, its Wiener estimate and the object's
return. Unless the scan is a dense confocal grid, the signal that such a grid would have
recorded is estimated too, and must be sparse in a learned dictionary.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.methods.fitted import Fitted, Progress
from nloskit.methods.iterative.denoise import denoise_object
from nloskit.methods.iterative.model import Weighted
from nloskit.methods.iterative.poisson import part
from nloskit.methods.iterative.scene import mean_under, typical
from nloskit.methods.iterative.search import search
from nloskit.methods.iterative.signals import VIRTUAL_POINTS, MeasuredSignal, VirtualSignal
from nloskit.physics.operator import LinearOperator
from nloskit.physics.transport import Cells
from nloskit.prepare.counts import Counts
from nloskit.solvers import Operator, Priors, Stacked, fista
from nloskit.solvers.variation import lengths

_ITERATIONS = 75
_ROUNDS = 2
_SEARCH = 0.15  # Share of the work.
_TOLERANCE = 2e-4
_SPARSE_PER_NOISE, _SPARSE_FLOOR = 0.7, 0.002
_BARELY_SEEN = 0.01  # Share of the typical sensitivity; empties voxels that get less.
_OBJECT, _VIRTUAL = 2.0, 0.2  # Cost of each prior over that of the misfit, when they are set.
_OBJECT_LIT, _OBJECT_CUT = 0.1, 1.0  # Shares of a typical lit voxel.


@torch.no_grad()
def socr(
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
    """Find albedo and normals, with priors on both the object and the signal.

    The options are those of `csa`; `iterations` is shared among the first fit and the rounds.
    """
    progress, iterations = progress or (lambda share: None), iterations or _ITERATIONS
    scene = search(counts, falloff, weight, bounds, voxels, part(progress, 0, _SEARCH))
    scene = scene.replace(albedo=functional.pad(scene.albedo, (0, 0, 2, 0)))
    layout, cells = counts.capture.layout, scene.cells
    signal = MeasuredSignal(counts, scene)
    scale, u = signal.operator.columns, scene.albedo / signal.operator.columns
    is_dense = layout.is_confocal and layout.grid and layout.n_points >= VIRTUAL_POINTS**2
    virtual = None if is_dense or not weight else VirtualSignal(counts.capture, scene, scale)
    sparsity = weight * (_SPARSE_FLOOR + _SPARSE_PER_NOISE * signal.noise)
    priors = Priors(
        non_negative=torch.tensor([[False], [False], [True]], device=u.device),
        group=sparsity + weight * _BARELY_SEEN * scale / mean_under(signal.mass, scale),
    )
    runs = [run for k in range(_ROUNDS + 1) if (run := (iterations + _ROUNDS - k) // (_ROUNDS + 1))]
    operators: list[Operator] = [signal.operator]
    targets, done = [signal.target], 0
    for number, run in enumerate(runs):
        if number:
            misfit = signal.update(u)
            goals: list[tuple[Operator, Tensor, float]] = [
                (_Identity(), _similar_blocks(u, cells), _OBJECT)
            ]
            goals += [] if virtual is None else [(virtual.operator, virtual.update(u), _VIRTUAL)]
            if number == 1:
                roots = [_balance(weight * k * misfit, term(u), goal) for term, goal, k in goals]
            operators, targets, u = [signal.operator], [signal.target], goals[0][1]
            for root, (term, goal, _) in zip(roots, goals, strict=True):
                operators.append(Weighted(root, term, u.new_ones(())))
                targets.append(root * goal)
        solution = fista(
            Stacked(operators, targets),
            Stacked.join(targets),
            priors,
            start=u,
            iterations=run,
            tolerance=_TOLERANCE,
            progress=part(part(progress, _SEARCH, 1 - _SEARCH), number, 1, len(runs)),
        )
        u, done = solution.x, done + solution.iterations
    grid = f"{VIRTUAL_POINTS} x {VIRTUAL_POINTS}"
    steps = [
        "method: socr, " + ("alone" if virtual is None else f"with a virtual {grid} confocal scan"),
        f"weight: {weight:g}, which at {counts.photons:.0f} photons a point makes sparsity cost "
        f"{sparsity:.2g}",
        f"iterations: {done} of at most {iterations}, through {signal.model.route}",
    ]
    scene = scene.replace(albedo=u * scale * signal.level(u))
    return scene.fitted(counts, steps, threshold, weight=weight, iterations=iterations)


class _Identity(LinearOperator):
    def _forward(self, values: Tensor) -> Tensor:
        return values.clone()

    _adjoint = _forward


def _similar_blocks(u: Tensor, cells: Cells) -> Tensor:
    """Return the object with its albedo denoised, and the direction of its neighbourhood."""
    albedo = lengths(u)
    unit = typical(albedo)
    volume = denoise_object(
        cells.volume(albedo), lit=_OBJECT_LIT * unit, threshold=_OBJECT_CUT * unit
    )
    around = cells.pick(functional.avg_pool3d(functional.pad(cells.volume(u), (1,) * 6), 3, 1))
    return cells.pick(volume) * around / lengths(around).clamp(min=1e-30)


def _balance(cost: float, value: Tensor, goal: Tensor) -> Tensor:
    """Return the factor that makes the squared distance from `value` to `goal` equal `cost`."""
    distance = (value - goal).norm().maximum(0.01 * value.norm())
    return (math.sqrt(cost) / distance).nan_to_num(posinf=0)
