"""A baseline without physics: a 3-D encoder and a 2-D decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.methods.learned.geometry import Geometry
from nloskit.methods.learned.layers import SLOPE, Prediction, convolution, fold, nearest_fill


class Unet(nn.Module):
    """Each of `widths` halves the cube; its maximum over time is the skip connection."""

    def __init__(self, geometry: Geometry, *, widths: Sequence[int], bins_a_cell: int) -> None:
        super().__init__()
        self.block, self.zoom, self.z = (1, 1, bins_a_cell), 1, geometry.rig().paths / 2
        inputs = (2 * bins_a_cell, *widths[:-1])
        self.encoder = nn.ModuleList(_pair(a, b, 3, 2) for a, b in zip(inputs, widths, strict=True))
        outputs = (widths[0], *widths[:-1])
        self.decoder = nn.ModuleList(
            _pair(wide + skip, narrow, 2, 1)
            for wide, skip, narrow in zip(widths, inputs, outputs, strict=True)
        )
        self.last = convolution(widths[0], 3, axes=2)

    def forward(self, sparse: Tensor, stride: int) -> Prediction:
        # A maximum over time forgets when the light came, unless a channel says so.
        clock = torch.linspace(-2, 2, sparse.shape[-1], device=sparse.device)
        timed = fold(torch.stack([sparse, sparse * clock], 1), self.block)
        values, skips = fold(nearest_fill(timed, stride), (1, 1, 1)), []
        for stage in self.encoder:
            skips.append(values.max(-1).values)
            values = stage(values)
        picture = values.max(-1).values
        for stage in reversed(self.decoder):
            skip = skips.pop()
            picture = functional.interpolate(picture, skip.shape[2:], mode="bilinear")
            joined = torch.cat([picture, skip.to(picture)], 1)
            picture = stage(joined.contiguous(memory_format=torch.channels_last))
        image, presence, depth = self.last(picture).float().unbind(1)
        return Prediction(
            image=image, presence=4 * presence - 2, depth=(depth + 2) * len(self.z) / 5
        )


def _pair(n_in: int, width: int, axes: int, stride: int) -> nn.Sequential:
    first = convolution(n_in, width, axes=axes, stride=stride)
    second = convolution(width, width, axes=axes)
    for layer in (first, second):  # No residual path keeps the signal alive through the depth.
        nn.init.kaiming_normal_(layer.weight, SLOPE)
    return nn.Sequential(first, nn.LeakyReLU(SLOPE), second, nn.LeakyReLU(SLOPE))
