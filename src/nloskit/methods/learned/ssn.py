"""The signal super-resolution network (Wang, Liu, Xiao, Shi, Qiu and Fu, CVPR 2023)."""

import torch
from torch import Tensor, nn

from nloskit.methods.learned.geometry import Geometry, thinned
from nloskit.methods.learned.layers import (
    SLOPE,
    Prediction,
    activate,
    convolution,
    doubled,
    fold,
    linear_fill,
    silent,
    unfold,
)

FACTOR = 4
_TEMPERATURE = 30


class Block(nn.Module):
    """Attention in attention: a learnt mixture of a branch with attention and one without."""

    def __init__(self, width: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.first, self.last = (convolution(width, width, 1, bias=False) for _ in range(2))
        self.plain, self.value, self.key, self.attended = (
            convolution(width, width, kernel, bias=False) for _ in range(4)
        )
        self.gate = convolution(width, width, 1)
        self.mixture = nn.Sequential(
            nn.Linear(width, width // 4, bias=False),
            nn.ReLU(),
            nn.Linear(width // 4, 2, bias=False),
        )

    def forward(self, values: Tensor) -> Tensor:
        inner = activate(self.first(values))
        shares = (self.mixture(inner.mean((2, 3, 4))) / _TEMPERATURE).softmax(1).to(inner)
        a, b = shares.T[..., None, None, None, None]
        attention = self.attended(
            self.value(inner) * self.gate(activate(self.key(inner))).sigmoid()
        )
        return values + self.last(activate(a * attention + b * self.plain(inner)))


class Enlargement(nn.Module):
    """Double the grid, with pixel attention."""

    def __init__(self, n_in: int, width: int, kernel: tuple[int, ...]) -> None:
        super().__init__()
        self.first, self.gate = convolution(n_in, width, kernel), convolution(width, width, 1)
        self.rest = nn.Sequential(
            nn.LeakyReLU(SLOPE), convolution(width, width, kernel), nn.LeakyReLU(SLOPE)
        )

    def forward(self, values: Tensor) -> Tensor:
        # With time among the channels, the enlargement is a fast 2-D one.
        wide = doubled(values.movedim(1, -1).flatten(3).movedim(-1, 1))
        values = self.first(wide.movedim(1, -1).unflatten(3, (values.shape[4], -1)).movedim(-1, 1))
        return self.rest(values * self.gate(values).sigmoid())


class Ssn(nn.Module):
    """Four times the scan points along each axis, for a grid and a time axis of any length.

    `bins_a_cell` bins are folded into the channels. `time_kernel` 1 gives 2-D kernels.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        width: int,
        blocks: int,
        fine_width: int,
        bins_a_cell: int,
        time_kernel: int,
    ) -> None:
        super().__init__()
        self.block, kernel = (1, 1, bins_a_cell), (3, 3, time_kernel)
        self.first = convolution(bins_a_cell, width, kernel)
        self.body = nn.Sequential(
            *(Block(width, kernel) for _ in range(blocks)), convolution(width, width, kernel)
        )
        self.enlarge = nn.Sequential(
            Enlargement(width, fine_width, kernel), Enlargement(fine_width, fine_width, kernel)
        )
        for weights in self.parameters():
            if weights.ndim > 1:
                nn.init.orthogonal_(weights)
        self.last = silent(convolution(fine_width, bins_a_cell, kernel))

    def forward(self, sparse: Tensor, stride: int = FACTOR) -> Prediction:
        first = self.first(fold(sparse[:, None], self.block))
        change = unfold(self.last(self.enlarge(first + self.body(first))), self.block)
        return Prediction(transients=change[:, 0] + linear_fill(sparse, FACTOR))


def four_passes(network: nn.Module, sparse: Tensor) -> Tensor:
    """Enlarge ``(batch, x, y, t)`` eight times: interleave passes over four shifted scans."""
    first = network(sparse).transients
    n, x, y, t = first.shape
    dense = first.new_empty((n, 2 * x, 2 * y, t))
    dense[:, ::2, ::2], measured = first, thinned(FACTOR)
    for i, j in ((0, 1), (1, 0), (1, 1)):
        # One fine cell from a measured point is halfway to its neighbour in the first pass.
        shifted = torch.lerp(sparse, first[:, i:, j:][:, measured, measured], 0.5)
        dense[:, i::2, j::2] = network(shifted).transients
    return dense
