"""Total variation on a grid, or on any part of one."""

from collections.abc import Sequence

import torch
from torch import Tensor


class TotalVariation:
    """The sum, over a grid, of the length of the forward differences times `weights`.

    The unknowns are the cells where the boolean `mask` is set, in any shape that flattens to the
    order of ``mask.nonzero()``. Other cells are zero, and no difference crosses the grid's edge.
    `weights` is one number, or one for each axis. Calling the object gives the weighted
    differences ``(axes, sites)``.
    """

    def __init__(self, mask: Tensor, weights: float | Sequence[float] = 1.0) -> None:
        self.weights = list(weights) if isinstance(weights, Sequence) else [weights] * mask.ndim
        self.norm_squared = 4 * sum(weight**2 for weight in self.weights)  #: An upper bound.
        cell = _numbered(mask)
        ahead = torch.stack([_neighbour(cell, axis, 1) for axis in range(mask.ndim)])
        sites = mask | (ahead > 0).any(0)
        self._here, self._ahead = cell[sites], ahead[:, sites]
        site = _numbered(sites)
        # A neighbour beyond the edge is the cell itself; such a difference does not exist.
        behind = torch.stack([_neighbour(site, axis, -1) for axis in range(mask.ndim)])
        self._own = torch.where(ahead == cell, 0, site)[:, mask]
        self._behind = torch.where(behind == site, 0, behind)[:, mask]

    def __call__(self, x: Tensor) -> Tensor:
        here, ahead = self._ends(x)
        return ahead.sub_(here).mul_(x.new_tensor(self.weights)[:, None])

    def adjoint(self, differences: Tensor) -> Tensor:
        """Return the transpose of the differences, flat."""
        padded = torch.nn.functional.pad(differences, (1, 0))
        arriving = padded.gather(1, self._behind).sub_(padded.gather(1, self._own))
        return differences.new_tensor(self.weights) @ arriving

    def value(self, x: Tensor) -> Tensor:
        """Return the penalty."""
        return lengths(self(x)).sum()

    def dual_steps(self, steps: Tensor) -> Tensor:
        """Return a safe step for each site's dual, given each unknown's own primal step."""
        here, ahead = self._ends(steps)
        return 2 / (ahead.amax(0).add_(here) * self.norm_squared).clamp_(min=1e-30)

    def ascend(self, dual: Tensor, x: Tensor, step: Tensor | float) -> Tensor:
        """Return `dual` moved along the differences of `x`, and kept within the unit ball."""
        moved = self(x).mul_(step).add_(dual)
        return moved.div_(lengths(moved).clamp_(min=1))

    def _ends(self, x: Tensor) -> tuple[Tensor, Tensor]:
        padded = torch.nn.functional.pad(x.flatten(), (1, 0))
        ahead = padded.index_select(0, self._ahead.view(-1)).view(self._ahead.shape)
        return padded.index_select(0, self._here), ahead


def lengths(vectors: Tensor) -> Tensor:
    """Return the Euclidean length along the first axis, several times faster than `norm`."""
    return vectors.square().sum(0).sqrt_()


def _numbered(mask: Tensor) -> Tensor:
    return mask.flatten().cumsum(0).view(mask.shape) * mask


def _neighbour(values: Tensor, axis: int, side: int) -> Tensor:
    n = values.shape[axis]
    return values.index_select(axis, (torch.arange(n, device=values.device) + side).clamp(0, n - 1))
