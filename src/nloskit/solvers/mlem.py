"""Expectation maximisation for photon counts."""

from collections.abc import Iterator

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.solvers.iteration import Operator, Progress, Solution, dot, iterate, relative
from nloskit.solvers.priors import Priors, is_on
from nloskit.solvers.variation import lengths

_FLOOR = 1e-7  # Share of the largest unknown. One that reached zero could never return.
_STEEPEST_FALL = 0.2  # Share of its update that total variation leaves to an unknown, at least.
_DUAL_STEPS = 2


def mlem(
    operator: Operator,
    counts: Tensor,
    priors: Priors | None = None,
    *,
    background: Tensor | float = 0.0,
    start: Tensor | None = None,
    accelerate: bool = True,
    iterations: int = 200,
    tolerance: float = 1e-5,
    progress: Progress | None = None,
) -> Solution:
    """Minimise ``sum(m - counts log m) + priors(x)`` over x >= 0, with ``m = A x + background``.

    The operator must have no negative entries. Without priors and without `accelerate`, which
    adds momentum, this is the Richardson-Lucy iteration. Stops when a step changes x by less
    than `tolerance` of its length.
    """
    require_counts(counts)
    priors = priors or Priors()
    tv = priors.variation

    def steps() -> Iterator[tuple[Tensor, float]]:
        sensitivity = operator.adjoint(torch.ones_like(counts)).clamp(min=0)
        seen = sensitivity > _FLOOR * sensitivity.max()
        cost = (sensitivity + priors.l1).where(seen, torch.inf)
        x = (counts.sum() / sensitivity.sum()).where(seen, 0) if start is None else start
        least = max(_FLOOR * float(counts.mean()), 1e-30)
        probe = x = _floored(x)
        age, edges = 0, x if tv is None else torch.zeros_like(tv(x))
        while True:
            price = cost + priors.group * probe / lengths(probe) if is_on(priors.group) else cost
            step = probe / price
            expected = (operator(probe) + background).clamp_(min=least)
            new = update = step * operator.adjoint(counts / expected).clamp(min=0)
            if tv is not None:
                # Denoise the update, in the metric in which it was a plain gradient step.
                dual_steps, lowest = tv.dual_steps(step), _STEEPEST_FALL * update
                for count in range(_DUAL_STEPS + 1):
                    edges = tv.ascend(edges, new, dual_steps) if count else edges
                    new = (update - step * tv.adjoint(edges).view_as(x)).clamp_(min=lowest)
            new = _floored(new)
            change = new - x
            age = age + 1 if accelerate and dot(new / probe - 1, change * sensitivity) > 0 else 0
            # A falling unknown carries on by a ratio, not a difference, and so stays positive.
            probe = new + age / (age + 3) * change * (new / x).clamp_(max=1)
            x = new
            yield x, relative(change, x)

    return iterate(steps(), iterations, tolerance, progress)


def require_counts(counts: Tensor) -> None:
    """Raise `InputError` unless `counts` can come from counting."""
    if not (counts >= 0).all():
        raise InputError(
            "A Poisson fit needs counts of at least 0, but some are negative or NaN. "
            "Give the background as an argument instead of subtracting it."
        )


def _floored(x: Tensor) -> Tensor:
    return x.clamp(min=max(_FLOOR * float(x.max()), 1e-30))
