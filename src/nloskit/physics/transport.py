"""Light from some voxels of a grid to the histograms of any laser and sensor pairs.

A voxel holds a scrap of surface that faces the wall. At distances r_l and r_s from the two spots,
and at angles to the z axis whose cosines are c_l and c_s, it returns

    albedo * (c_l c_s) ** slant / (r_l r_s) ** 2

A directional voxel holds a vector u instead, albedo times the normal that points into the
surface. Its albedo, as a pair sees it, is ``u . b / b_z``, with b the bisector of the two legs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from nloskit.core.grid import VoxelGrid
from nloskit.physics.blocks import blocks
from nloskit.physics.operator import LinearOperator

OVERSAMPLING = 4
NEAREST = 1e-3  #: Metres in front of a spot within which a voxel is dark.


@dataclass(frozen=True, eq=False)
class Cells:
    """The voxels of `grid` where `mask` is set. Values on them are lists ``(channels, cells)``."""

    grid: VoxelGrid
    mask: Tensor

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def index(self) -> Tensor:
        """Each cell's place along x, y and z, ``(cells, 3)``."""
        return self.mask.nonzero()

    @cached_property
    def points(self) -> Tensor:
        """Each cell's centre ``(3, cells)``, in metres, float64."""
        places = zip(self.grid.axes(), self.index.T, strict=True)
        return torch.stack([axis.to(place.device)[place] for axis, place in places])

    def volume(self, values: Tensor) -> Tensor:
        """Spread ``(..., cells)`` over the whole grid, ``(..., x, y, z)``."""
        volume = values.new_zeros((*values.shape[:-1], self.mask.numel()))
        return volume.index_copy_(-1, self._flat, values).unflatten(-1, self.grid.shape)

    def pick(self, volume: Tensor) -> Tensor:
        """Return the cells' values ``(..., cells)`` from ``(..., x, y, z)``."""
        return volume.flatten(-3).index_select(-1, self._flat)

    @cached_property
    def _flat(self) -> Tensor:
        return self.mask.flatten().nonzero()[:, 0]


class Transport(LinearOperator):
    """Map voxels ``(1, cells)``, or directional ones ``(3, cells)``, to histograms ``(n, t)``.

    Each return is shared linearly between two bins, to a quarter of a bin. `slant` is 0, 1 or 2.
    The cost is pairs times cells and nothing is stored. With `compiled`, float32 on the CPU runs
    in Numba.
    """

    spots: Tensor
    points: Tensor

    def __init__(
        self,
        laser: Tensor,
        sensor: Tensor,
        cells: Cells,
        *,
        start: float,
        n_bins: int,
        bin_length: float,
        slant: int = 2,
        directional: bool = False,
        compiled: bool = True,
    ) -> None:
        super().__init__()
        self.n_bins, self.slant, self.compiled = n_bins, slant, compiled
        self.n_channels = 3 if directional else 1
        origin = laser.mean(0)
        ends = [laser] if laser.equal(sensor) else [laser, sensor]
        self.keep("spots", torch.stack(ends) - origin)
        self.keep("points", cells.points - origin.to(cells.points)[:, None])
        # Fine sample 0 is the middle of a bin before the first; 0.5 rounds to nearest.
        self.scale = OVERSAMPLING / bin_length
        self.shift = 0.5 - (start / bin_length - 0.5) * OVERSAMPLING

    def _forward(self, values: Tensor) -> Tensor:
        if self._is_compiled(values):
            from nloskit.physics import transport_compiled

            return transport_compiled.forward(self, values)
        out, late = values.new_empty((self.spots.shape[1], self.n_bins)), self._fractions(values)
        for pairs, index, light in self._rays(values):
            fine = values.new_zeros((len(index), self.n_bins + 2, OVERSAMPLING))
            fine.flatten(1).scatter_add_(1, index, (light * values[:, None]).sum(0))
            out[pairs] = fine[:, 1:-1] @ (1 - late) + fine[:, :-2] @ late
        return out

    def _adjoint(self, values: Tensor) -> Tensor:
        if self._is_compiled(values):
            from nloskit.physics import transport_compiled

            return transport_compiled.adjoint(self, values)
        out = values.new_zeros((self.n_channels, self.points.shape[1]))
        for pairs, index, light in self._rays(values):
            padded = torch.nn.functional.pad(values[pairs], (1, 2))[..., None]
            fine = padded[:, :-1].lerp(padded[:, 1:], self._fractions(values))
            out += (light * fine.flatten(1).gather(1, index)).sum(1)
        return out

    def _is_compiled(self, values: Tensor) -> bool:
        return self.compiled and values.device.type == "cpu" and values.dtype == torch.float32

    def _fractions(self, like: Tensor) -> Tensor:
        return torch.arange(OVERSAMPLING).to(like) / OVERSAMPLING

    def _rays(self, like: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield runs of pairs, with each cell's fine sample and its light in each channel."""
        spots, points = self.spots.to(like), self.points.to(like)
        for pairs in blocks(spots.shape[1], 4 * points.shape[1], like.device):
            legs = points[:, None, None] - spots[:, pairs].movedim(-1, 0)[..., None]
            lit = (legs[2] > NEAREST).all(0)
            legs[2].clamp_(min=NEAREST)
            ranges = legs.square().sum(0).sqrt_()
            legs /= ranges
            light = lit * (legs[2, 0] * legs[2, -1]) ** self.slant / (ranges[0] * ranges[-1]) ** 2
            bisector = legs[-self.n_channels :].sum(1)
            place = (ranges[0] + ranges[-1]).mul_(self.scale).add_(self.shift)
            index = place.clamp_(0, (self.n_bins + 1) * OVERSAMPLING).long()
            yield pairs, index, light / bisector[-1] * bisector
