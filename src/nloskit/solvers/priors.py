"""The convex penalties that the solvers add to a fit."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.solvers.variation import TotalVariation, lengths


@dataclass(frozen=True, kw_only=True, eq=False)
class Priors:
    """A sum of penalties on the unknown x; each is off by default. Tensors broadcast against x."""

    non_negative: bool | Tensor = False  #: Everywhere, or where a boolean tensor says.
    l1: float | Tensor = 0.0  #: Weight of the absolute values.
    group: float | Tensor = 0.0  #: Weight of the lengths of the vectors along x's first axis.
    tv: TotalVariation | None = None

    def __post_init__(self) -> None:
        for name in ("l1", "group"):
            if not (torch.as_tensor(getattr(self, name)) >= 0).all():
                raise InputError(f"The weight {name} must be at least 0 everywhere.")

    @property
    def variation(self) -> TotalVariation | None:
        """`tv`, unless all its weights are zero."""
        return self.tv if self.tv is not None and self.tv.norm_squared else None

    def value(self, x: Tensor) -> Tensor:
        """Return the penalty of an `x` that meets the constraint."""
        total = (self.l1 * x.abs()).sum() + (self.group * lengths(x)).sum()
        return total if self.tv is None else total + self.tv.value(x)

    def shrink(self, x: Tensor, step: float) -> Tensor:
        """Return the proximal point of `step` times all penalties but total variation."""
        if is_on(self.l1):
            x = x - x.clamp(-step * self.l1, step * self.l1)  # type: ignore[arg-type]
        if isinstance(self.non_negative, Tensor):
            x = x.masked_fill(self.non_negative & (x < 0), 0)
        elif self.non_negative:
            x = x.clamp(min=0)
        if is_on(self.group):
            x = x * (1 - step * self.group / lengths(x).clamp_(min=1e-30)).clamp_(min=0)
        return x


def is_on(weight: float | Tensor) -> bool:
    """Tell whether a penalty's weight can have any effect."""
    return isinstance(weight, Tensor) or weight > 0
