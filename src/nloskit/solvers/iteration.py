"""What the solvers share: the operator they take, the loop that stops them, and their answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from nloskit.core.errors import InputError

#: Told the share of the steps that is done, from 0 to 1.
Progress = Callable[[float], None]


class Operator(Protocol):
    """A real linear map and its transpose."""

    def __call__(self, values: Tensor, /) -> Tensor: ...

    def adjoint(self, values: Tensor, /) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Solution:
    """Where a solver stopped."""

    x: Tensor
    iterations: int  #: Steps taken.
    converged: bool  #: Whether the tolerance was met before the steps ran out.


@torch.no_grad()
def iterate(
    steps: Iterator[tuple[Tensor, float]],
    iterations: int,
    tolerance: float,
    progress: Progress | None,
) -> Solution:
    """Draw estimates and their relative errors from `steps` until one is within `tolerance`."""
    if iterations < 1 or not tolerance >= 0:
        raise InputError(
            f"A solver needs at least 1 iteration and a tolerance of at least 0; got {iterations} "
            f"and {tolerance}."
        )
    for count in range(1, iterations + 1):
        x, error = next(steps)
        if math.isnan(error):
            raise InputError("The solver met NaN. Check that the data and the operator are finite.")
        converged = error <= tolerance
        if progress is not None:
            progress(1.0 if converged else count / iterations)
        if converged:
            break
    return Solution(x, count, converged)


def dot(a: Tensor, b: Tensor) -> float:
    """Return the inner product over all axes."""
    return float((a * b).sum())


def relative(change: Tensor, x: Tensor) -> float:
    """Return the length of `change` over that of `x`; 0 if both are zero."""
    return float(change.norm()) / max(float(x.norm()), 1e-300)


def operator_norm(operator: Operator, like: Tensor, iterations: int = 30) -> float:
    """Estimate the largest singular value from below, by power iteration on inputs `like` this."""
    x = torch.rand(like.shape, generator=torch.Generator().manual_seed(0)).to(like)
    for _ in range(iterations):
        x = operator.adjoint(operator(x / x.norm().clamp(min=1e-30)))
    return math.sqrt(float(x.norm()))


class Stacked:
    """Several operators on one input; their outputs lie flat, end to end, as `join` puts them."""

    def __init__(self, operators: Sequence[Operator], outputs: Sequence[Tensor]) -> None:
        """`outputs` are shaped like what each operator returns."""
        self.operators, self.shapes = operators, [output.shape for output in outputs]

    @staticmethod
    def join(outputs: Sequence[Tensor]) -> Tensor:
        return torch.cat([output.flatten() for output in outputs])

    def __call__(self, values: Tensor) -> Tensor:
        return self.join([operator(values) for operator in self.operators])

    def adjoint(self, values: Tensor) -> Tensor:
        pieces = values.split([shape.numel() for shape in self.shapes])
        terms = zip(self.operators, pieces, self.shapes, strict=True)
        first, *rest = (operator.adjoint(piece.view(shape)) for operator, piece, shape in terms)
        return sum(rest, first)
