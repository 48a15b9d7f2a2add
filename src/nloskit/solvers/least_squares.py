"""Solvers for a squared misfit."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from nloskit.solvers.iteration import Operator, Progress, Solution, dot, iterate, relative
from nloskit.solvers.priors import Priors

_DUAL_STEPS = 5  # Few are needed, as each run starts where the last one ended.


def conjugate_gradients(
    operator: Operator,
    data: Tensor,
    *,
    damping: float = 0.0,
    start: Tensor | None = None,
    iterations: int = 100,
    tolerance: float = 1e-5,
    progress: Progress | None = None,
) -> Solution:
    """Minimise ``|A x - data|^2 + damping |x|^2``.

    Stops when the gradient is `tolerance` times as long as at x = 0.
    """

    def steps() -> Iterator[tuple[Tensor, float]]:
        descent = at_zero = operator.adjoint(data)
        x, residual = torch.zeros_like(descent), data
        if start is not None:
            x, residual = start, data - operator(start)
            descent = operator.adjoint(residual) - damping * x
        direction, power = descent, dot(descent, descent)
        while True:
            if power:
                image = operator(direction)
                step = power / (dot(image, image) + damping * dot(direction, direction))
                x, residual = x + step * direction, residual - step * image
                descent = operator.adjoint(residual) - damping * x
                power, before = dot(descent, descent), power
                direction = descent + power / before * direction
            yield x, relative(descent, at_zero)

    return iterate(steps(), iterations, tolerance, progress)


def fista(
    operator: Operator,
    data: Tensor,
    priors: Priors | None = None,
    *,
    start: Tensor | None = None,
    iterations: int = 200,
    tolerance: float = 1e-5,
    progress: Progress | None = None,
) -> Solution:
    """Minimise ``|A x - data|^2 / 2 + priors(x)`` by accelerated proximal gradient steps.

    The step length follows the curvature met on the way, so the operator's norm is not needed.
    Stops when a step changes x by less than `tolerance` of its length.
    """
    proximal = _Proximal(priors or Priors())

    def steps() -> Iterator[tuple[Tensor, float]]:
        x = torch.zeros_like(operator.adjoint(data)) if start is None else start
        image = operator(x)
        probe, probe_image, pace, curvature = x, image, 1.0, 0.0
        while True:
            gradient = operator.adjoint(probe_image - data)
            curvature = 0.9 * curvature or relative(operator(gradient), gradient) ** 2 or 1.0
            while True:
                new = proximal(probe - gradient / curvature, 1 / curvature)
                new_image, move = operator(new), new - probe
                met = relative(new_image - probe_image, move) ** 2
                # A move lost in rounding says nothing about the curvature.
                if not met > curvature or relative(move, new) < 10 * torch.finfo(new.dtype).eps:
                    break
                curvature = max(1.5 * curvature, min(met, 10 * curvature))
            change = new - x
            before = pace if dot(move, change) > 0 else 1.0
            pace = (1 + math.sqrt(1 + 4 * before**2)) / 2
            momentum = (before - 1) / pace
            probe, probe_image = new + momentum * change, image.lerp(new_image, 1 + momentum)
            x, image = new, new_image
            yield x, relative(change, x)

    return iterate(steps(), iterations, tolerance, progress)


class _Proximal:
    """The proximal map of all priors; that of total variation is found through its dual."""

    def __init__(self, priors: Priors) -> None:
        self.priors = priors
        self.dual: Tensor | None = None

    def __call__(self, x: Tensor, step: float) -> Tensor:
        tv = self.priors.variation
        if tv is None:
            return self.priors.shrink(x, step)
        dual = torch.zeros_like(tv(x)) if self.dual is None else self.dual
        for _ in range(_DUAL_STEPS):
            point = self.priors.shrink(x - step * tv.adjoint(dual).view_as(x), step)
            dual = tv.ascend(dual, point, 1 / (step * tv.norm_squared))
        self.dual = dual
        return point
