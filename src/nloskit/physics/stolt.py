"""Stolt's mapping: a wave recorded on the wall, traced back to where it was at time zero."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nloskit.physics import spectral
from nloskit.physics.banded import Banded, scaling
from nloskit.physics.blocks import blocks, each_block, empty, skewed
from nloskit.physics.cone import LightCone
from nloskit.physics.operator import LinearOperator


class Stolt(LinearOperator):
    """Migrate a real field ``(..., x, y, t)`` to a complex field ``(..., x, y, z)``.

    Each bin is first multiplied by its entry of `gains`.
    The spectrum is interpolated linearly about the middle of the time window, and the field is
    first divided by the taper that such interpolation causes, so far objects are not dimmed.
    """

    def __init__(self, cone: LightCone, gains: NDArray) -> None:
        super().__init__()
        self.shape, n_bins = cone.shape, cone.shape[2]
        self.first = cone.start / cone.bin_length + 0.5  # Time and depth of sample 0, in bins.
        self.middle = (n_bins - 1) / 2
        # Steep waves migrate to depths before the window; leave room so that they do not wrap.
        n_fft = spectral.padded_length(
            max(2 * n_bins, n_bins + min(int(self.first / 2), 2 * n_bins))
        )
        self.padded = (*cone.padded[:2], n_fft)
        self.steps = [
            n_fft * cone.bin_length / 2 / (self.padded[k] * cone.pitch[k]) for k in (0, 1)
        ]
        taper = gains * np.sinc((np.arange(n_bins) - self.middle) / n_fft) ** -2
        self.taper = Banded(scaling(taper))

    def _forward(self, values: Tensor) -> Tensor:
        return self._migrate(values, values.dtype.to_complex(), False)

    def _adjoint(self, values: Tensor) -> Tensor:
        return self._migrate(values, values.dtype.to_real(), True)

    def _migrate(self, values: Tensor, dtype: torch.dtype, adjoint: bool) -> Tensor:
        out = empty(values.shape, values, dtype)
        cubes, results = (t.reshape(-1, *self.shape) for t in (values, out))
        before, after = (None, self.taper) if adjoint else (self.taper, None)
        for batch in blocks(len(cubes), math.prod(self.shape), values.device):
            planes = spectral.time_spectrum(cubes[batch], self.padded[2], before)
            self._through_rows(planes, adjoint)
            spectral.time_signal(planes, results[batch], after, one_sided=True)
        return out

    def _through_rows(self, planes: Tensor, adjoint: bool) -> None:
        """Transform ``(f, batch, x, y)`` along y, remap each ky, and transform back, in place."""
        (n_f, n_cubes, n_x, n_y), (n_kx, n_ky, n_fft) = planes.shape, self.padded
        frequencies = torch.arange(n_f, device=planes.device, dtype=torch.float64)
        centring = torch.exp(2j * math.pi * self.middle / n_fft * frequencies)
        centring = centring.to(planes.dtype)[:, None, None, None]
        rows = skewed((n_ky, n_cubes, n_f, n_x), planes)

        def there(run: slice) -> None:
            block = planes[run] if adjoint else planes[run] * centring[run]
            rows[:, :, run] = spectral.trailing_fft(block, n_ky).permute(3, 1, 0, 2)

        def back(run: slice) -> None:
            block = spectral.leading_fft(rows[:, :, run], n_ky, inverse=True)[..., :n_y].transpose(
                0, 1
            )
            planes[run] = block * centring[run].conj() if adjoint else block

        each_block(n_f, n_cubes * n_x * n_ky, planes.device, there)
        remap = partial(self._remap, rows, adjoint)
        each_block(n_ky // 2 + 1, n_cubes * n_f * n_kx, planes.device, remap)
        each_block(n_f, n_cubes * n_x * n_ky, planes.device, back)

    def _remap(self, rows: Tensor, adjoint: bool, run: slice) -> None:
        """Map f to kz in some rows of ``(ky, batch, f, x)``, and in their mirror images."""
        (n_ky, n_cubes, n_f, n_x), n_kx = rows.shape, self.padded[0]
        ky = torch.arange(run.start, run.stop, device=rows.device)
        index, below, above = self._weights(ky, rows.dtype.to_real())
        index = index.expand(-1, n_cubes, -1)
        # Rows 0 and n / 2 are their own mirrors.
        inner = slice(int(run.start == 0), len(ky) - int(run.stop > n_ky // 2))
        for which, part in ((ky, slice(None)), (n_ky - ky[inner], inner)):
            if not len(which):
                continue
            spectra = spectral.trailing_fft(rows.index_select(0, which), n_kx).flatten(2)
            if adjoint:
                mapped = torch.zeros_like(spectra)
                mapped.scatter_add_(2, index[part], spectra * below[part].conj())
                mapped[..., n_kx:].scatter_add_(2, index[part], spectra * above[part].conj())
            else:
                mapped = spectra.gather(2, index[part]).mul_(below[part])
                mapped.addcmul_(spectra[..., n_kx:].gather(2, index[part]), above[part])
            mapped = spectral.trailing_ifft(mapped.unflatten(2, (n_f, n_kx)), n_x)
            rows.index_copy_(0, which, mapped)

    def _weights(self, ky: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """For each (kz, kx): the flat index of the sample below it, and both samples' weights."""
        n_kx, _, n_fft = self.padded
        kz = torch.arange(n_fft // 2 + 1, device=ky.device, dtype=dtype)[:, None]
        kx = torch.arange(n_kx // 2 + 1, device=ky.device, dtype=dtype)
        lateral = (kx * self.steps[0]) ** 2 + (ky.to(dtype)[:, None, None] * self.steps[1]) ** 2
        frequency = (kz**2 + lateral).sqrt_().clamp_(min=1e-6)
        gain = (kz / math.prod(self.padded) / frequency).mul_(
            (n_fft // 2 - frequency).sign_().relu_()
        )
        angle = (frequency - kz).mul_(self.first).add_(frequency, alpha=self.middle)
        angle *= -2 * math.pi / n_fft
        floor = frequency.floor().clamp_(max=n_fft // 2 - 1)
        real, imaginary, late = angle.cos().mul_(gain), angle.sin_().mul_(gain), frequency - floor
        above = torch.complex(real * late, imaginary * late)
        below = torch.complex(real, imaginary).sub_(above)
        index = spectral.mirror(floor.long() * n_kx, -1).add_(torch.arange(n_kx, device=ky.device))
        below, above = spectral.mirror(below, -1), spectral.mirror(above, -1)
        return index.view(len(ky), 1, -1), below.view(len(ky), 1, -1), above.view(len(ky), 1, -1)
