"""Building blocks that the networks share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.methods.learned.geometry import thinned

SLOPE = 0.2


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What a network makes of sparse cubes ``(batch, x, y, t)``."""

    transients: Tensor | None = None  #: The dense cubes.
    image: Tensor | None = None  #: ``(batch, x, y)``, with a peak near 1.
    presence: Tensor | None = None  #: Like `image`: the log-odds of a surface.
    depth: Tensor | None = None  #: Like `image`, in planes; only without `scores`.
    scores: Tensor | None = None  #: ``(batch, x / 2, y / 2, z)``: log-odds against an empty pixel.
    features: Tensor | None = None  #: The refined volume, with its channels.


def unit_of(sparse: Tensor) -> Tensor:
    """Return what a cube is divided by for a network. A peak would be noisier than this mean."""
    return 4 * sparse.double().square().mean().sqrt().clamp(min=1e-30).float()


def activate(values: Tensor) -> Tensor:
    return functional.leaky_relu(values, SLOPE)


class _Conv3d(nn.Conv3d):
    def forward(self, values: Tensor) -> Tensor:
        # On the CPU, torch's bf16 weight gradient is garbage if an axis is shorter than the kernel.
        sizes = zip(values.shape[2:], self.kernel_size, strict=True)
        if values.device.type == "cpu" and any(length < size for length, size in sizes):
            with torch.autocast("cpu", enabled=False):
                return super().forward(values.to(self.weight.dtype))
        return super().forward(values)


def convolution(
    n_in: int, n_out: int, kernel: Any = 3, padding: Any = "zeros", *, axes: int = 3, **options: Any
) -> Any:
    """Return a convolution that keeps the size, and whose bias starts at zero."""
    kind = _Conv3d if axes == 3 else nn.Conv2d
    reach: Any = kernel // 2 if isinstance(kernel, int) else tuple(k // 2 for k in kernel)
    layer = kind(n_in, n_out, kernel, padding=reach, padding_mode=padding, **options)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def silent(layer: Any) -> nn.Module:
    """Make a convolution start at zero, so that what it is added to starts unchanged."""
    nn.init.zeros_(layer.weight)
    return layer


class Residual(nn.Module):
    def __init__(self, width: int, padding: str, axes: int = 3) -> None:
        super().__init__()
        self.first = convolution(width, width, 3, padding, axes=axes)
        self.second = convolution(width, width, 3, padding, axes=axes)

    def forward(self, values: Tensor) -> Tensor:
        return activate(values + self.second(activate(self.first(values))))


def stages(n_in: int, layers: Sequence[Sequence[int]], padding: str) -> nn.Sequential:
    """For each ``(width, kernel)``: a convolution, the activation and a residual block."""
    parts: list[nn.Module] = []
    for width, kernel in layers:
        parts += [convolution(n_in, width, kernel), nn.LeakyReLU(SLOPE), Residual(width, padding)]
        n_in = width
    return nn.Sequential(*parts)


def fold(values: Tensor, block: Sequence[int]) -> Tensor:
    """Move each `block` of voxels into the channels, which come last in memory.

    A CPU runs a convolution over few cells of many channels far faster than the reverse.
    """
    (n, width, x, y, t), (a, b, c) = values.shape, block
    split = values.reshape(n, width, x // a, a, y // b, b, t // c, c)
    cells = split.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(n, x // a, y // b, t // c, -1)
    return cells.contiguous().movedim(-1, 1)


def unfold(values: Tensor, block: Sequence[int]) -> Tensor:
    """Invert `fold`, in full precision."""
    (n, width, x, y, t), (a, b, c) = values.shape, block
    split = values.movedim(1, -1).reshape(n, x, y, t, width // math.prod(block), a, b, c)
    return split.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(n, -1, x * a, y * b, t * c).float()


def nearest_fill(sparse: Tensor, stride: int) -> Tensor:
    """Repeat each scan point `stride` times along x and y."""
    return sparse.repeat_interleave(stride, -3).repeat_interleave(stride, -2)


def zero_fill(sparse: Tensor, stride: int) -> Tensor:
    """Put the scan points in their places in a dense cube of zeros."""
    *leading, x, y, t = sparse.shape
    dense = sparse.new_zeros((*leading, x * stride, y * stride, t))
    dense[..., thinned(stride), thinned(stride), :] = sparse
    return dense


def linear_fill(sparse: Tensor, stride: int) -> Tensor:
    """Interpolate between the scan points, in their true places."""

    def weights(n: int) -> Tensor:
        places = (torch.arange(n * stride, device=sparse.device) - stride // 2) / stride
        distance = places.clamp(0, n - 1)[:, None] - torch.arange(n, device=sparse.device)
        return (1 - distance.abs()).clamp(min=0)

    x, y, t = sparse.shape[-3:]
    with torch.autocast(sparse.device.type, enabled=False):
        return (weights(x) @ (weights(y) @ sparse).flatten(-2)).unflatten(-1, (-1, t))


def doubled(pictures: Tensor) -> Tensor:
    return functional.interpolate(pictures, scale_factor=2, mode="bilinear")
