"""Back-projection along ellipsoidal shells, for any laser and sensor spots."""

from collections.abc import Iterator

import torch
from torch import Tensor

from nloskit.physics.blocks import blocks
from nloskit.physics.operator import LinearOperator

OVERSAMPLING = 8


class Shells(LinearOperator):
    """Map histograms ``(..., n, t)``, real or complex, to a volume ``(..., x, y, z)``.

    Each voxel sums every histogram at the path from its laser spot to the voxel and on to its
    sensor spot. Histograms are interpolated linearly, to an eighth of a bin.
    """

    spots: Tensor
    x: Tensor
    y: Tensor
    z: Tensor

    def __init__(
        self,
        laser: Tensor,
        sensor: Tensor,
        axes: tuple[Tensor, Tensor, Tensor],
        *,
        start: float,
        n_bins: int,
        bin_length: float,
    ) -> None:
        super().__init__()
        self.n_bins, self.shape = n_bins, tuple(len(axis) for axis in axes)
        confocal = bool((laser == sensor).all())
        # Lengths are in fine samples; a confocal leg counts twice.
        scale = OVERSAMPLING / bin_length * (2 if confocal else 1)
        origin = laser.mean(0)
        self.keep("spots", (torch.stack([laser] if confocal else [laser, sensor]) - origin) * scale)
        for name, axis, middle in zip("xyz", axes, origin, strict=True):
            self.keep(name, (axis - middle) * scale)
        # Fine sample 0 is the middle of a bin of zeros before the first; 0.5 rounds to nearest.
        self.shift = 0.5 - (start / bin_length - 0.5) * OVERSAMPLING

    def _forward(self, values: Tensor) -> Tensor:
        histograms = values.reshape(-1, *values.shape[-2:])
        volumes = values.new_zeros((len(histograms), *self.shape))
        late = self._fractions(values)
        for pairs in self._pair_runs(values):
            padded = torch.nn.functional.pad(histograms[:, pairs], (1, 2))
            fine = torch.addcmul(padded[..., :-1, None], padded.diff()[..., None], late).flatten(-2)
            for rows, index in self._indices(pairs, late.dtype):
                for volume, source in zip(volumes, fine, strict=True):
                    volume[rows].view(-1).add_(source.gather(1, index).sum(0))
        return volumes.view(*values.shape[:-2], *self.shape)

    def _adjoint(self, values: Tensor) -> Tensor:
        volumes = values.reshape(-1, *self.shape)
        out = values.new_empty((len(volumes), self.spots.shape[1], self.n_bins))
        late = self._fractions(values)
        for pairs in self._pair_runs(values):
            fine = out.new_zeros((*out[:, pairs].shape[:2], self.n_bins + 2, OVERSAMPLING))
            for rows, index in self._indices(pairs, late.dtype):
                for volume, target in zip(volumes, fine.flatten(-2), strict=True):
                    target.scatter_add_(1, index, volume[rows].reshape(1, -1).expand_as(index))
            out[:, pairs] = (fine[..., 1:-1, :] * (1 - late) + fine[..., :-2, :] * late).sum(-1)
        return out.view(*values.shape[:-3], *out.shape[1:])

    def _fractions(self, like: Tensor) -> Tensor:
        steps = torch.arange(OVERSAMPLING, device=like.device, dtype=like.dtype.to_real())
        return steps / OVERSAMPLING

    def _pair_runs(self, like: Tensor) -> Iterator[slice]:
        return blocks(self.spots.shape[1], max(8192, self.shape[1] * self.shape[2]), like.device)

    def _indices(self, pairs: slice, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
        """Yield runs of x, each with the fine sample ``(pair, voxel)`` that its voxels read."""
        spots = self.spots[:, pairs, None]
        x, y, z = (
            ((a - spots[..., k]) ** 2).to(dtype) for k, a in enumerate((self.x, self.y, self.z))
        )
        across = (y[..., None] + z[..., None, :]).flatten(-2)[:, :, None]
        for rows in blocks(self.shape[0], across[0].numel(), spots.device):
            legs = (x[:, :, rows, None] + across).sqrt_()
            path = legs[0] if len(legs) == 1 else legs[0].add_(legs[1])
            path.add_(self.shift).clamp_(0, (self.n_bins + 1) * OVERSAMPLING)
            yield rows, path.long().flatten(1)
