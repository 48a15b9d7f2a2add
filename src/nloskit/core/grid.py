"""The box of voxels that a volume fills."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.errors import InputError


@dataclass(frozen=True, kw_only=True, slots=True)
class VoxelGrid:
    """Box of voxels indexed ``(x, y, z)``; the wall is near z = 0, the scene at z > 0."""

    shape: tuple[int, ...]  #: Voxels per axis.
    size: tuple[float, ...]  #: Outer edge to outer edge, in metres.
    center: tuple[float, ...]  #: Middle of the box, in metres.

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or not all(n >= 2 and n == int(n) for n in self.shape):
            raise InputError(f"shape must be three whole numbers of at least 2; got {self.shape}.")
        if len(self.size) != 3 or not all(0 < length < math.inf for length in self.size):
            raise InputError(f"size must be three positive lengths in metres; got {self.size}.")
        if len(self.center) != 3 or not all(map(math.isfinite, self.center)):
            raise InputError(f"center must be three finite coordinates; got {self.center}.")

    @classmethod
    def from_bounds(cls, bounds: Sequence[float], shape: Sequence[int]) -> "VoxelGrid":
        """Make the grid whose outer edges are ``x0, x1, y0, y1, z0, z1``."""
        edges = list(zip(bounds[::2], bounds[1::2], strict=True))
        return cls(
            shape=tuple(shape),
            size=tuple(high - low for low, high in edges),
            center=tuple((high + low) / 2 for low, high in edges),
        )

    @property
    def bounds(self) -> tuple[float, ...]:
        """Outer edges ``x0, x1, y0, y1, z0, z1``."""
        pairs = zip(self.center, self.size, strict=True)
        return tuple(middle + side * length / 2 for middle, length in pairs for side in (-1, 1))

    @property
    def pitch(self) -> tuple[float, ...]:
        return tuple(length / n for length, n in zip(self.size, self.shape, strict=True))

    def axes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the voxel centres along x, y and z, in metres, float64."""
        x, y, z = (
            middle + (torch.arange(n, dtype=torch.float64) - (n - 1) / 2) * pitch
            for n, pitch, middle in zip(self.shape, self.pitch, self.center, strict=True)
        )
        return x, y, z
