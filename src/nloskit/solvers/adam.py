"""Adam (Kingma and Ba, 2015) for short fits.

`torch.optim` imports the compiler stack on first use, which takes as long as such a fit.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    """Minimise over groups of tensors, each group with its own step size."""

    def __init__(
        self,
        groups: Sequence[tuple[Sequence[Tensor], float]],
        *,
        decays: tuple[float, float] = (0.85, 0.98),
    ) -> None:
        self.tensors = [tensor for tensors, _ in groups for tensor in tensors]
        self.rates = torch.cat(
            [t.new_full((t.numel(),), rate) for tensors, rate in groups for t in tensors]
        )
        self.mean, self.square = torch.zeros_like(self.rates), torch.zeros_like(self.rates)
        self.decays, self.n_steps = decays, 0

    def step(self, cost: Tensor, pace: float = 1.0) -> None:
        """Move the tensors in place to lower `cost`, by `pace` times their step sizes."""
        parts = torch.autograd.grad(cost, self.tensors, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        self.n_steps += 1
        self.mean.lerp_(gradient, 1 - self.decays[0])
        self.square.lerp_(gradient.square(), 1 - self.decays[1])
        first, second = (1 - decay**self.n_steps for decay in self.decays)
        move = self.mean * self.rates / ((self.square / second).sqrt_() + 1e-8)
        with torch.no_grad():
            for tensor, part in zip(
                self.tensors, move.split([t.numel() for t in self.tensors]), strict=True
            ):
                tensor.sub_(part.view_as(tensor), alpha=pace / first)
