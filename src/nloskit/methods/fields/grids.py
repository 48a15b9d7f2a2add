"""Fields stored on voxels."""

import math

import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from nloskit.core.grid import VoxelGrid

_LANDMARKS = 2000
_SOFTNESS = 0.7  # Deviation of a knot's Gaussian, in knot spacings.


class Box:
    """A grid of voxels on a device."""

    def __init__(self, grid: VoxelGrid, like: Tensor) -> None:
        self.grid, self.pitch, self.extent = grid, max(grid.pitch), max(grid.size)
        self.low, self.high = like.new_tensor(grid.bounds).view(3, 2).T
        self.middle = (self.low + self.high) / 2
        self.corners = torch.cartesian_prod(*torch.stack([self.low, self.high], 1))
        #: ``(voxels, 3)``, in the order of a flattened volume.
        self.centres = torch.cartesian_prod(*grid.axes()).to(like)
        self._scale = torch.diag(2 / (self.high - self.low)).flip(1)
        self._shift = -self.middle @ self._scale

    def read(self, volume: Tensor, points: Tensor) -> Tensor:
        """Interpolate ``(channels, x, y, z)`` at `points` ``(n, 3)``; return ``(channels, n)``."""
        where = torch.addmm(self._shift, points, self._scale)[None, None, None]
        found = functional.grid_sample(
            volume[None], where, padding_mode="border", align_corners=False
        )
        return found.view(len(volume), len(points))

    def scatter(self, n: int, generator: torch.Generator) -> Tensor:
        """Return `n` points drawn evenly from the box."""
        return self.low + (self.high - self.low) * torch.rand(n, 3, generator=generator).to(
            self.low
        )

    def holding(self, points: Tensor) -> Tensor:
        """Return ``(x, y, z)``: True in the voxel nearest to each of `points`."""
        shape = points.new_tensor(self.grid.shape)
        index = ((points - self.low) / (self.high - self.low) * shape).clamp(0 * shape, shape - 1)
        mask = points.new_zeros(self.grid.shape, dtype=torch.bool)
        mask[index.long().unbind(1)] = True
        return mask

    def among(self, mask: Tensor) -> Tensor:
        """Return the centres of some of the voxels in `mask`, enough to show its outline."""
        centres = self.centres[mask.flatten()]
        return centres[:: len(centres) // _LANDMARKS | 1] if len(centres) > 1 else self.corners

    def distance_to(self, mask: Tensor) -> Tensor:
        """Return each voxel's distance in metres from the nearest one in `mask` ``(x, y, z)``."""
        found = ndimage.distance_transform_edt(~mask.cpu().numpy(), sampling=self.grid.pitch)
        return torch.from_numpy(found).to(self.low)


class Pyramid(nn.Module):
    """A smooth volume: `start` plus corrections at several scales, so that whole parts can move."""

    def __init__(self, start: Tensor, spacings: tuple[float, ...]) -> None:
        super().__init__()
        self.start = start
        self.bases = [
            [_gaussians(n, max(2, math.ceil(n / spacing))).to(start) for n in start.shape]
            for spacing in spacings
        ]
        self.levels = nn.ParameterList(
            start.new_zeros([basis.shape[1] for basis in bases]) for bases in self.bases
        )

    def forward(self) -> Tensor:
        total = self.start.flatten(1)
        for level, (along_x, along_y, along_z) in zip(self.levels, self.bases, strict=True):
            total = total.addmm(along_x, (along_y @ (level @ along_z.T)).flatten(1))
        return total.view_as(self.start)


def _gaussians(n_cells: int, n_knots: int) -> Tensor:
    distance = torch.linspace(0, n_knots - 1, n_cells)[:, None] - torch.arange(n_knots)
    weights = torch.exp(-0.5 * (distance / _SOFTNESS) ** 2) * (distance.abs() < 4 * _SOFTNESS)
    return weights / weights.sum(1, keepdim=True)
