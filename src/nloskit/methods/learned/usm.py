"""Reconstruction from under-scanned measurements (Li, Zhang, Ye, Xu and Xiong, NeurIPS 2023)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.methods.learned.geometry import Geometry
from nloskit.methods.learned.layers import (
    SLOPE,
    Prediction,
    Residual,
    convolution,
    fold,
    linear_fill,
    nearest_fill,
    silent,
    stages,
    unfold,
    zero_fill,
)
from nloskit.methods.learned.volume import VolumeNetwork


class SparseConvolution(nn.Module):
    """A convolution of the zero-filled cube, computed from the measured points alone."""

    def __init__(self, n_in: int, n_out: int, size: int) -> None:
        super().__init__()
        self.dense = convolution(n_in, n_out, (size, size, 3))

    def forward(self, sparse: Tensor, stride: int) -> Tensor:
        kernel = self.dense.weight.flip(2, 3, 4).transpose(0, 1)
        spread = functional.conv_transpose3d(sparse, kernel, None, (stride, stride, 1), (0, 0, 1))
        before = stride // 2 - kernel.shape[2] // 2
        after = stride - kernel.shape[2] - before
        placed = functional.pad(spread, (0, 0, before, after, before, after))
        return placed + self.dense.bias.to(placed)[:, None, None, None]


class Recovery(nn.Module):
    """The transient recovery network. With `block` it runs folded, and adds to an interpolation."""

    def __init__(
        self,
        block: Sequence[int] | None,
        kernels: Sequence[int],
        branch: int,
        layers: Sequence[Sequence[int]],
    ) -> None:
        super().__init__()
        self.folded, self.block = bool(block), block or (1, 1, 1)
        n_in = self.block[2]
        self.spreads = nn.ModuleList(SparseConvolution(n_in, branch, size) for size in kernels)
        self.branches = nn.ModuleList(
            nn.Sequential(nn.LeakyReLU(SLOPE), *([] if block else [Residual(branch, "replicate")]))
            for _ in kernels
        )
        self.fusion = stages(
            branch * len(kernels) + n_in, layers, "zeros" if block else "replicate"
        )
        if block:
            self.fusion.append(silent(convolution(layers[-1][0], math.prod(block))))

    def forward(self, sparse: Tensor, stride: int) -> Tensor:
        cells, step = fold(sparse, (1, 1, self.block[2])), stride // self.block[0]
        pairs = zip(self.spreads, self.branches, strict=True)
        paths = [branch(spread(cells, step)) for spread, branch in pairs]
        joined = torch.cat([*paths, nearest_fill(cells.to(paths[0]), step)], 1)
        dense = unfold(self.fusion(fold(joined, (1, 1, 1))), self.block)
        return dense + linear_fill(sparse, stride) if self.folded else dense


class Usm(nn.Module):
    def __init__(
        self,
        geometry: Geometry,
        *,
        block: Sequence[int] | None,
        kernels: Sequence[int],
        branch: int,
        recovery: Sequence[Sequence[int]],
        **sizes: Any,
    ) -> None:
        super().__init__()
        self.recovery = Recovery(block, kernels, branch, recovery)
        # A small recovery network blurs, so the measurements also reach the transform directly.
        self.volume = VolumeNetwork(geometry, block=block, extra=bool(block), **sizes)
        self.z, self.zoom = self.volume.z, self.volume.zoom

    def forward(self, sparse: Tensor, stride: int) -> Prediction:
        dense = self.recovery(sparse[:, None], stride)
        extra = [zero_fill(sparse[:, None], stride)] if self.recovery.folded else []
        return dataclasses.replace(self.volume(dense, *extra), transients=dense[:, 0])
