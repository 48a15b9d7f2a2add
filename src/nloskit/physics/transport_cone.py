"""`Transport` through the light cone, for a confocal scan whose points and voxels share a lattice.

Its cost depends on the lattice and the bins, and not on how many points and voxels are in use.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nloskit.core.grid import VoxelGrid
from nloskit.core.layout import Lattice
from nloskit.physics.banded import rebinning, scaling
from nloskit.physics.cone import ConeFilter, LightCone
from nloskit.physics.operator import LinearOperator
from nloskit.physics.transport import Cells

_OFF_NODE = 0.02  # Share of the pitch.


@dataclass(frozen=True, eq=False)
class SharedLattice:
    """The smallest lattice with a node at each scan point and under each column of voxels."""

    shape: tuple[int, int]
    pitch: tuple[float, float]
    points: Tensor  #: The flat index of each scan point's node.
    columns: Tensor  #: ``(x, y)``: that of each column's.
    z: float

    @classmethod
    def of(cls, scan: Lattice, grid: VoxelGrid) -> "SharedLattice | None":
        """Return the lattice, if the finer pitch of the two gives one."""
        pitch = min(scan.pitch[0], grid.pitch[0]), min(scan.pitch[1], grid.pitch[1])
        nodes, lengths = [], []
        for ours, theirs, step in zip((scan.x, scan.y), grid.axes(), pitch, strict=False):
            place = torch.cat([ours, theirs])
            place = (place - place.min()) / step
            if (place - place.round()).abs().max() > _OFF_NODE:
                return None
            nodes.append(place.round().long().split([len(ours), len(theirs)]))
            lengths.append(round(float(place.max())) + 1)
        points, columns = (x[:, None] * lengths[1] + y for x, y in zip(*nodes, strict=True))
        return cls((lengths[0], lengths[1]), pitch, points.flatten()[scan.cell], columns, scan.z)

    def cone(self, grid: VoxelGrid, end: float, bin_length: float) -> LightCone:
        """Return the cone that holds the returns of `grid` up to the path `end`."""
        near = max(2 * (grid.bounds[4] - self.z), 0.0)
        # Steps are even in squared range, so the nearest are the longest. Those at the voxels
        # are a bin long, or most of a voxel if that is more.
        typical = max(2 * (grid.center[2] - self.z), end / 3)
        length = max(bin_length, 1.5 * grid.pitch[2])
        n_steps = max(2, math.ceil((end**2 - near**2) / (2 * typical * length)))
        step = max(end - near, bin_length) / n_steps
        return LightCone(
            shape=(*self.shape, n_steps), pitch=self.pitch, start=near, bin_length=step
        )


class ConeTransport(LinearOperator):
    """The same map as `Transport`, planned for the device and type of `like`."""

    points: Tensor
    places: Tensor

    def __init__(
        self,
        lattice: SharedLattice,
        cells: Cells,
        *,
        start: float,
        n_bins: int,
        bin_length: float,
        slant: int = 2,
        directional: bool = False,
        like: Tensor,
    ) -> None:
        super().__init__()
        grid, paths = cells.grid, start + np.arange(n_bins + 1) * bin_length
        cone = lattice.cone(grid, paths[-1], bin_length)
        self.shape = (*lattice.shape, grid.shape[2])
        x, y, z = cells.index.T
        self.keep("places", lattice.columns.to(x.device)[x, y] * grid.shape[2] + z)
        self.keep("points", lattice.points.to(like.device))

        far = cone.start + cone.shape[2] * cone.bin_length
        squared = np.linspace(cone.start**2, far**2, cone.shape[2] + 1) / 4
        faces = np.linspace(grid.bounds[4], grid.bounds[5], grid.shape[2] + 1) - lattice.z
        depths = ((faces[1:] + faces[:-1]) / 2).clip(0)
        ranges = np.sqrt((squared[1:] + squared[:-1]) / 2)
        before = rebinning(squared, faces * np.abs(faces)) @ scaling(depths ** (2 * slant))
        sideways = before @ scaling(1 / depths.clip(grid.pitch[2] / 2))
        spectra = [cone.spectrum(kind, like=like) for kind in "xyz"[0 if directional else 2 :]]
        # The cone comes at unit norm; dividing by its value at zero offset undoes that.
        after = rebinning(paths * np.abs(paths) / 4, squared) @ scaling(ranges ** -(4 + 2 * slant))
        after /= _apex(spectra[-1], cone)
        self.filters = nn.ModuleList(
            ConeFilter(cone, spectrum, before=sideways if k != "z" else before, after=after, kind=k)
            for spectrum, k in zip(spectra, "xyz"[-len(spectra) :], strict=True)
        )

    def _forward(self, values: Tensor) -> Tensor:
        cubes = values.new_zeros((len(values), math.prod(self.shape)))
        cubes = cubes.index_copy_(1, self.places, values).unflatten(1, self.shape)
        first, *rest = (part(cube) for part, cube in zip(self.filters, cubes, strict=True))
        return sum(rest, first).flatten(0, 1).index_select(0, self.points)

    def _adjoint(self, values: Tensor) -> Tensor:
        cube = values.new_zeros((math.prod(self.shape[:2]), values.shape[1]))
        cube = cube.index_add_(0, self.points, values).unflatten(0, self.shape[:2])
        volumes = (part.adjoint(cube) for part in self.filters)  # type: ignore[operator]
        return torch.stack([volume.flatten()[self.places] for volume in volumes])


def _apex(spectrum: Tensor, cone: LightCone) -> float:
    """Return a kernel's value at the origin: the mean of the spectrum that has this quadrant."""
    total = spectrum.real
    for _ in range(3):
        total = 2 * total.sum(-1, dtype=torch.float64) - total[..., 0] - total[..., -1]
    return float(total) / math.prod(cone.padded)
