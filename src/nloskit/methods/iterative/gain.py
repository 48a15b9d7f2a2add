"""How brightly each part of the wall is lit and seen: a smooth factor on every histogram."""

import dataclasses
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.layout import Layout

_RIDGE = 3e-3  # Pull towards an even gain, as a share of all the light.
_LARGEST_STEP = 1.0  # In the logarithm.


@dataclass(frozen=True, eq=False)
class WallGain:
    """The exponential of a quadratic in each spot's x and y, held level beyond the scanned area."""

    middle: Tensor
    half: Tensor
    coefficients: Tensor

    @classmethod
    def even(cls, layout: Layout) -> "WallGain":
        low, high = (corner[:2] for corner in layout.bounds)
        return cls((low + high) / 2, ((high - low) / 2).clamp(min=1e-3), low.new_zeros(10))

    def at(self, layout: Layout, like: Tensor) -> Tensor:
        """Return each pair's factor, ``(n, 1)``."""
        return (self._terms(layout) @ self.coefficients).exp()[:, None].to(like)

    def refined(self, layout: Layout, slopes: Tensor, bends: Tensor) -> "WallGain":
        """Take a Newton step, given the likelihood's derivatives by each pair's log gain."""
        slopes, bends = slopes.double().cpu(), bends.double().cpu()
        if not bends.sum() > 0:
            return self
        weights, terms = bends / bends.sum(), self._terms(layout)
        # The overall level belongs to the albedo.
        terms = terms - weights @ terms
        curvature = terms.T @ (weights[:, None] * terms) + _RIDGE * torch.eye(10)
        slope = terms.T @ slopes / bends.sum() - _RIDGE * self.coefficients
        step = torch.linalg.solve(curvature, slope)
        step /= (step.abs().max() / _LARGEST_STEP).clamp(min=1)
        return dataclasses.replace(self, coefficients=self.coefficients + step)

    def _terms(self, layout: Layout) -> Tensor:
        spots = torch.stack([layout.laser, layout.sensor], 1)[..., :2]
        x, y = ((spots - self.middle) / self.half).clamp(-1, 1).unbind(-1)
        return torch.cat([x, y, x * y, x**2 - 1 / 3, y**2 - 1 / 3], 1)
