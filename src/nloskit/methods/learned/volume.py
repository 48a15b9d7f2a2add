"""From a dense cube to pictures, through the light-cone transform: LFE, and USM's second half."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nloskit.methods.direct.lct import Lct
from nloskit.methods.learned.geometry import Geometry
from nloskit.methods.learned.layers import (
    Prediction,
    Residual,
    convolution,
    doubled,
    fold,
    nearest_fill,
    silent,
    stages,
    unfold,
)

_SCORE_GAIN, _SCORE_OFFSET = 16.0, 10.0  # Turn a volume that spans 0 to 1 into log-odds.


class HalvedFeatures(nn.Module):
    """The papers' features: a learnt average and a residual path, at half the resolution."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.average = silent(convolution(1, 1, stride=2, bias=False))
        next(self.average.parameters()).data[..., 1:, 1:, 1:] = 1 / 8
        self.learnt = nn.Sequential(
            convolution(1, width, 3, "replicate", stride=2),
            *(Residual(width, "replicate") for _ in range(blocks)),
        )

    def forward(self, cubes: Tensor) -> list[Tensor]:
        cubes = _peak_one(cubes - cubes.amin((2, 3, 4), keepdim=True))
        return [self.average(cubes).float(), self.learnt(cubes).float()]


class FoldedFeatures(nn.Module):
    """The cube itself and a residual path, at the full resolution that a small grid needs."""

    def __init__(self, width: int, blocks: int, block: Sequence[int]) -> None:
        super().__init__()
        self.block, cell = block, math.prod(block)
        self.learnt = nn.Sequential(
            convolution(cell, cell * width),
            *(Residual(cell * width, "zeros") for _ in range(blocks)),
        )

    def forward(self, cubes: Tensor) -> list[Tensor]:
        return [cubes, cubes + unfold(self.learnt(fold(cubes, self.block)), self.block)]


class Head(nn.Module):
    """From each channel's maximum and its depth to one picture of twice the size."""

    def __init__(self, n_in: int, widths: Sequence[int], folded: bool) -> None:
        super().__init__()
        plain, inner = ("zeros", "zeros") if folded else ("reflect", "replicate")

        def path(n_in: int, width: int) -> list[nn.Module]:
            first = convolution(n_in, width, 3, plain, axes=2)
            return [first, Residual(width, inner, 2), Residual(width, inner, 2)]

        self.mix = nn.Parameter(torch.tensor([1.0, 0.0]))
        self.coarse = nn.Sequential(*path(n_in, widths[0]))
        last = convolution(widths[1], 1, 3, plain, axes=2)
        self.fine = nn.Sequential(*path(widths[0] + 1, widths[1]), last)

    def forward(self, views: Tensor) -> Tensor:
        brightest, depth = (half[:, :1] for half in views.chunk(2, 1))
        skip = doubled(self.mix[0] * brightest + self.mix[1] * depth)
        coarse = doubled(self.coarse(views.contiguous(memory_format=torch.channels_last)))
        both = torch.cat([skip.to(coarse), coarse], 1).contiguous(memory_format=torch.channels_last)
        return (skip + self.fine(both))[:, 0]


class VolumeNetwork(nn.Module):
    """Features, the fixed transform, an optional refinement, projection and two heads.

    With `block`, the 3-D convolutions run on folded arrays, and the refinement adds to its input.
    `extra` counts cubes that go through the transform without features.
    """

    def __init__(
        self,
        geometry: Geometry,
        *,
        block: Sequence[int] | None,
        features: Sequence[int],
        falloff: float,
        snr: float,
        planes: Sequence[float],
        heads: Sequence[int],
        refinement: Sequence[Sequence[int]] = (),
        extra: int = 0,
    ) -> None:
        super().__init__()
        self.block, self.zoom = block, 2 if block else 1
        width, blocks = features
        self.features = (
            FoldedFeatures(width, blocks, block) if block else HalvedFeatures(width, blocks)
        )
        self.lct = Lct(geometry.rig(2 // self.zoom), falloff=falloff, snr=snr)
        self.kept = slice(*(4 * round(share * len(self.lct.z) / 4) for share in planes))
        self.z = self.lct.z[self.kept]
        width += 1 + extra
        self.refinement = None
        if refinement and block:
            cell = math.prod(block)
            self.refinement = stages(cell * width, refinement, "zeros")
            self.refinement.append(silent(convolution(refinement[-1][0], cell)))
            width += 1
        elif refinement:
            self.refinement, width = stages(width, refinement, "replicate"), refinement[-1][0]
        self.image, self.presence = (Head(2 * width, heads, bool(block)) for _ in range(2))

    def forward(self, cubes: Tensor, *extra: Tensor) -> Prediction:
        paths = (*self.features(cubes), *extra)
        parts = [_peak_one(self.lct(path)[..., self.kept]) for path in paths]
        if self.refinement is not None and self.block:
            change = self.refinement(fold(torch.cat(parts, 1), self.block))
            parts.insert(0, parts[0] + unfold(change, self.block))
        elif self.refinement is not None:
            parts = [self.refinement(fold(torch.cat(parts, 1), (1, 1, 1))).float()]
        brightest, plane = zip(*(part.max(-1) for part in parts), strict=True)
        views = torch.cat([*brightest, 1 - torch.cat(plane, 1) / (len(self.z) - 1)], 1)
        learnt = parts[1 if self.refinement is None else 0]
        return Prediction(
            image=self.image(views),
            presence=_SCORE_GAIN * self.presence(views) - _SCORE_GAIN / 2,
            scores=_SCORE_GAIN * learnt[:, 0] - _SCORE_OFFSET,
            features=None if self.refinement is None else learnt,
        )


class Lfe(nn.Module):
    """Learned feature embeddings (Chen et al., SIGGRAPH Asia 2020), on a nearest-filled scan."""

    def __init__(self, geometry: Geometry, **sizes: Any) -> None:
        super().__init__()
        self.volume = VolumeNetwork(geometry, **sizes)
        self.z, self.zoom = self.volume.z, self.volume.zoom

    def forward(self, sparse: Tensor, stride: int) -> Prediction:
        return self.volume(nearest_fill(sparse[:, None], stride))


def _peak_one(values: Tensor) -> Tensor:
    peak = values.flatten(2).max(-1).values
    return values / (peak[..., None, None, None] + 1e-15)
