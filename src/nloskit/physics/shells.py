"""Back-projection along ellipsoidal shells, for any laser and sensor spots."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from nloskit.physics.blocks import blocks, each_block
from nloskit.physics.operator import LinearOperator

OVERSAMPLING = 8


class Shells(LinearOperator):
    """Map histograms ``(..., n, t)``, real or complex, to a volume ``(..., x, y, z)``.

    Each voxel sums every histogram at the path from its laser spot to the voxel and on to its
    sensor spot. Histograms are interpolated linearly, to an eighth of a bin.
    """

    spots: Tensor
    lateral: Tensor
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
        self.keep(
            "lateral", ((torch.cartesian_prod(*axes[:2]) - origin[:2]) * scale).T.contiguous()
        )
        self.keep("z", (axes[2] - origin[2]) * scale)
        # Fine sample 0 is the middle of a bin of zeros before the first; 0.5 rounds to nearest.
        self.shift = 0.5 - (start / bin_length - 0.5) * OVERSAMPLING

    def _forward(self, values: Tensor) -> Tensor:
        histograms = values.reshape(-1, *values.shape[-2:])
        volumes = values.new_zeros((len(histograms), *self.shape))
        late = self._fractions(values)

        def work(pairs: slice, fine: Tensor, run: slice) -> None:
            index = self._index(pairs, run, late.dtype)
            for volume, source in zip(volumes, fine, strict=True):
                volume.view(-1, self.shape[2])[run] += (
                    source.gather(1, index).sum(0).view(-1, self.shape[2])
                )

        for pairs in self._pair_runs():
            padded = torch.nn.functional.pad(histograms[:, pairs], (1, 2))
            fine = torch.addcmul(padded[..., :-1, None], padded.diff()[..., None], late).flatten(-2)
            each_block(*self._columns(pairs), values.device, partial(work, pairs, fine))
        return volumes.view(*values.shape[:-2], *self.shape)

    def _adjoint(self, values: Tensor) -> Tensor:
        volumes = values.reshape(-1, *self.shape)
        out = values.new_empty((len(volumes), self.spots.shape[1], self.n_bins))
        late = self._fractions(values)
        columns = volumes.flatten(1, 2)
        for pairs in self._pair_runs():
            fine = out.new_zeros((*out[:, pairs].shape[:2], self.n_bins + 2, OVERSAMPLING))
            for run in blocks(*self._columns(pairs), values.device):
                index = self._index(pairs, run, late.dtype)
                for volume, target in zip(columns, fine.flatten(-2), strict=True):
                    target.scatter_add_(1, index, volume[run].reshape(1, -1).expand_as(index))
            out[:, pairs] = (fine[..., 1:-1, :] * (1 - late) + fine[..., :-2, :] * late).sum(-1)
        return out.view(*values.shape[:-3], *out.shape[1:])

    def _fractions(self, like: Tensor) -> Tensor:
        steps = torch.arange(OVERSAMPLING, device=like.device, dtype=like.dtype.to_real())
        return steps / OVERSAMPLING

    def _pair_runs(self) -> Iterator[slice]:
        return blocks(self.spots.shape[1], 4096, self.spots.device)

    def _columns(self, pairs: slice) -> tuple[int, int]:
        """Return how many columns of voxels there are, and the work in each for `pairs`."""
        return self.shape[0] * self.shape[1], (pairs.stop - pairs.start) * self.shape[2] * 2 // 3

    def _index(self, pairs: slice, columns: slice, dtype: torch.dtype) -> Tensor:
        """Return the fine sample ``(pair, voxel)`` that each voxel of those columns reads."""
        spots = self.spots[:, pairs, None]
        lateral = (
            (self.lateral[0, columns] - spots[..., 0])
            .square_()
            .addcmul_(*[self.lateral[1, columns] - spots[..., 1]] * 2)
        )
        legs = (
            lateral.to(dtype)[..., None] + (self.z - spots[..., 2]).square_().to(dtype)[:, :, None]
        ).sqrt_()
        path = legs[0] if len(legs) == 1 else legs[0].add_(legs[1])
        return path.add_(self.shift).clamp_(0, (self.n_bins + 1) * OVERSAMPLING).long().flatten(1)
