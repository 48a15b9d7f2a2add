"""The primal-dual hybrid gradient method of Chambolle and Pock."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.solvers.iteration import Operator, Progress, Solution, iterate, operator_norm, relative
from nloskit.solvers.mlem import require_counts
from nloskit.solvers.priors import Priors


def primal_dual(
    operator: Operator,
    data: Tensor,
    priors: Priors | None = None,
    *,
    noise: Literal["gaussian", "poisson"] = "gaussian",
    background: Tensor | float = 0.0,
    start: Tensor | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-5,
    progress: Progress | None = None,
) -> Solution:
    """Minimise the misfit of ``m = A x + background``, plus ``priors(x)``.

    The misfit is ``|m - data|^2 / 2`` for Gaussian `noise` and ``sum(m - data log m)`` for
    Poisson. Stops when a step changes x and the dual by less than `tolerance` of their lengths.
    """
    if noise not in ("gaussian", "poisson"):
        raise InputError(f"noise must be gaussian or poisson; got {noise!r}.")
    if noise == "poisson":
        require_counts(data)
    priors = priors or Priors()
    tv = priors.variation

    def steps() -> Iterator[tuple[Tensor, float]]:
        x = torch.zeros_like(operator.adjoint(data)) if start is None else start
        norm = 1.05 * operator_norm(operator, x) or 1.0
        # The dual of a Poisson fit is a relative error, so its step scales with the counts.
        dual_step = 0.3 / (float(data.mean()) or 1.0) if noise == "poisson" else 0.3
        step = 1 / (dual_step * norm**2 * (1 if tv is None else 2))
        probe, dual = x, torch.zeros_like(data)
        edges = x if tv is None else torch.zeros_like(tv(x))
        while True:
            before, dual = dual, dual + dual_step * (operator(probe) + background)
            if noise == "poisson":
                dual = (1 + dual - ((dual - 1) ** 2 + 4 * dual_step * data).sqrt()) / 2
            else:
                dual = (dual - dual_step * data) / (1 + dual_step)
            pull = operator.adjoint(dual)
            if tv is not None:
                edges = tv.ascend(edges, probe, 1 / (2 * step * tv.norm_squared))
                pull = pull + tv.adjoint(edges).view_as(x)
            new = priors.shrink(x - step * pull, step)
            change, x = new - x, new
            probe = x + change
            yield x, max(relative(change, x), relative(dual - before, dual_step * data))

    return iterate(steps(), iterations, tolerance, progress)
