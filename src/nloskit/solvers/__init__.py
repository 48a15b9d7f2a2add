"""Optimisers and priors for any linear operator: anything callable that has an `adjoint`."""

from nloskit.solvers.iteration import Operator, Solution, Stacked
from nloskit.solvers.least_squares import conjugate_gradients, fista
from nloskit.solvers.mlem import mlem
from nloskit.solvers.primal_dual import primal_dual
from nloskit.solvers.priors import Priors
from nloskit.solvers.variation import TotalVariation

__all__ = [
    "Operator",
    "Priors",
    "Solution",
    "Stacked",
    "TotalVariation",
    "conjugate_gradients",
    "fista",
    "mlem",
    "primal_dual",
]
