"""The scene as a few height fields, one behind another, each with an albedo map."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.physics.banded import smoothing
from nloskit.physics.surfels import Surfels

_COARSEST = 3  # Cells across the smoothest correction to the depth.
_STEEPEST = 5.0


@dataclass(frozen=True, eq=False)
class Maps:
    """Depth and albedo ``(sheet, x, y)`` on square cells."""

    depth: Tensor  #: Metres.
    albedo: Tensor  #: About 1 where the surface is bright, and 0 where there is none.
    corner: tuple[float, float]  #: Lowest x and y of the first cell, in metres.
    pitch: float

    @property
    def axes(self) -> tuple[Tensor, Tensor]:
        """Cell centres along x and y."""
        x, y = (
            low
            + (torch.arange(n, dtype=torch.float64, device=self.depth.device) + 0.5) * self.pitch
            for low, n in zip(self.corner, self.depth.shape[1:], strict=True)
        )
        return x, y

    def resampled(self, bounds: tuple[float, ...], pitch: float) -> "Maps":
        """Return the maps on cells of `pitch` that cover ``x0, x1, y0, y1``."""
        shape = [max(4, math.ceil((bounds[k + 1] - bounds[k]) / pitch)) for k in (0, 2)]
        blank = self.depth.new_zeros(len(self.depth), *shape)
        x, y = Maps(blank, blank, (bounds[0], bounds[2]), pitch).axes
        u, v = (
            2 * (axis - low) / (n * self.pitch) - 1
            for axis, low, n in zip((x, y), self.corner, self.depth.shape[1:], strict=True)
        )
        grid = torch.stack(torch.meshgrid(u, v, indexing="ij")[::-1], -1)[None].to(self.depth)
        depth, albedo = (
            functional.grid_sample(values[None], grid, padding_mode=beyond, align_corners=False)[0]
            for values, beyond in ((self.depth, "border"), (self.albedo, "zeros"))
        )
        return Maps(depth, albedo, (bounds[0], bounds[2]), pitch)

    def outline(self, where: Tensor, margin: float) -> tuple[float, ...]:
        """Return ``x0, x1, y0, y1`` round the cells in `where`, plus a share of that size."""
        spans = [
            axis[where.any(0).any(1 - k)][[0, -1]].tolist() for k, axis in enumerate(self.axes)
        ]
        extra = margin * max(high - low for low, high in spans) + self.pitch
        return tuple(edge for low, high in spans for edge in (low - extra, high + extra))

    def surfels(self, cells: Tensor) -> Surfels:
        """Return one surfel for each of `cells`, which index the flattened maps."""
        fields = torch.stack([*slopes(self.depth, self.pitch), self.depth, self.albedo]).flatten(1)
        along_x, along_y, depth, albedo = fields.index_select(1, cells)
        n_x, n_y = self.depth.shape[1:]
        x = (cells // n_y % n_x + 0.5) * self.pitch + self.corner[0]
        y = (cells % n_y + 0.5) * self.pitch + self.corner[1]
        stretch = (1 + along_x**2 + along_y**2).sqrt()
        return Surfels(
            position=torch.stack([x, y, depth], 1),
            normal=torch.stack([along_x, along_y, -torch.ones_like(depth)], 1) / stretch[:, None],
            weight=albedo * stretch * self.pitch**2,
            size=self.pitch * stretch.detach(),
        )

    @property
    def level(self) -> Tensor:
        """The albedo of the typical bright cell."""
        smooth = spread(self.albedo, 1)
        return smooth.square().sum() / smooth.sum().clamp(min=1e-30)

    @property
    def levels(self) -> Tensor:
        """`level` for each sheet ``(sheet, 1, 1)``; a dim one is judged partly by the rest."""
        smooth = spread(self.albedo, 1)
        own = smooth.square().sum((1, 2), True) / smooth.sum((1, 2), True).clamp(min=1e-30)
        return own.clamp(min=0.25 * self.level)


def spread(values: Tensor, reach: int) -> Tensor:
    """Average ``(sheet, x, y)`` over squares that extend `reach` cells each way."""
    return functional.avg_pool2d(values, 2 * reach + 1, 1, reach, count_include_pad=False)


def grow(mask: Tensor, reach: int) -> Tensor:
    """Extend a mask ``(sheet, x, y)`` by `reach` cells each way."""
    across = functional.max_pool2d(mask.float(), (2 * reach + 1, 1), 1, (reach, 0))
    return functional.max_pool2d(across, (1, 2 * reach + 1), 1, (0, reach)) > 0


def slopes(depth: Tensor, pitch: float) -> tuple[Tensor, Tensor]:
    """Return the derivatives of ``(sheet, x, y)`` along x and y."""
    padded = functional.pad(depth, (1, 1, 1, 1), mode="replicate") / (2 * pitch)
    along_x = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    along_y = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    return along_x.clamp(-_STEEPEST, _STEEPEST), along_y.clamp(-_STEEPEST, _STEEPEST)


class Sheets(nn.Module):
    """`Maps` as parameters.

    Depth is corrected at every scale at once, so that whole parts can move. Albedo is blurred by
    `softness` metres, which keeps outlines from following the grid.
    """

    def __init__(self, start: Maps, softness: float) -> None:
        super().__init__()
        self.start = start
        self.albedo = nn.Parameter(start.albedo / start.level)
        n_sheets, *shape = start.depth.shape
        self.soften = [
            torch.from_numpy(smoothing(softness / start.pitch, n).toarray()).to(start.depth)
            for n in shape
        ]
        self.corrections = nn.ParameterList([torch.zeros_like(start.depth)])
        self.splines = []
        while max(shape) > _COARSEST:
            shape = [max(_COARSEST, math.ceil(n / 2)) for n in shape]
            self.corrections.append(start.depth.new_zeros(n_sheets, *shape))
            self.splines.append(
                [
                    _splines(n, m).to(start.depth)
                    for n, m in zip(start.depth.shape[1:], shape, strict=True)
                ]
            )

    def forward(self) -> Maps:
        depth, *coarser = self.corrections
        depth = depth + self.start.depth
        for correction, (along_x, along_y) in zip(coarser, self.splines, strict=True):
            depth = depth + along_x @ correction @ along_y.T
        albedo = self.soften[0] @ self.albedo @ self.soften[1].T
        return Maps(depth, albedo, self.start.corner, self.start.pitch)


def _splines(n_cells: int, n_knots: int) -> Tensor:
    """Return quadratic B-splines ``(cell, knot)``, which sum to 1."""
    place = torch.linspace(0.5, n_knots - 1.5, n_cells)
    distance = (place[:, None] - torch.arange(n_knots)).abs()
    weights = torch.where(
        distance < 0.5, 0.75 - distance**2, (1.5 - distance).clamp(min=0) ** 2 / 2
    )
    return weights / weights.sum(1, keepdim=True)
