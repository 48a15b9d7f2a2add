"""Rayleigh-Sommerfeld propagation of a virtual wave from a scanned grid to parallel planes."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from nloskit.physics import spectral
from nloskit.physics.blocks import blocks, each_block
from nloskit.physics.operator import LinearOperator


class RayleighSommerfeld(LinearOperator):
    """Map complex fields ``(..., f, spot, x, y)`` on the wall to a volume ``(..., x, y, z)``.

    Each field is convolved with ``exp(i k r) / r``, turned by the phase of the exact distance
    from its held spot to the voxel, and added up. `wavenumbers` are in radians per metre, and
    `spots` and the depths in `axes` are relative to the plane of the grid.
    """

    spots: Tensor
    x: Tensor
    y: Tensor
    z: Tensor

    def __init__(
        self, axes: tuple[Tensor, Tensor, Tensor], spots: Tensor, wavenumbers: list[float]
    ) -> None:
        super().__init__()
        self.wavenumbers, self.shape = wavenumbers, tuple(len(axis) for axis in axes)
        self.padded = (
            spectral.padded_length(2 * self.shape[0]),
            spectral.padded_length(2 * self.shape[1]),
        )
        self.keep("spots", spots.clone())
        for name, axis in zip("xyz", axes, strict=True):
            self.keep(name, axis.clone())

    def _forward(self, values: Tensor) -> Tensor:
        fields = values.reshape(-1, *values.shape[-4:])
        n_x, n_y, n_z = self.shape
        volumes = values.new_zeros((len(fields), n_z, n_x, n_y))

        def work(spots: slice, spectra: Tensor, planes: slice) -> None:
            for k, kernel, phase in self._factors(spots, planes, fields):
                waves = spectral.wall_signal(spectra[:, k, None] * kernel, (n_x, n_y))
                volumes[:, planes] += (waves * phase).sum(2)

        for spots in self._spot_runs(fields):
            spectra = spectral.wall_spectrum(fields[:, :, spots], self.padded)
            each_block(n_z, spectra[:, 0].numel(), fields.device, partial(work, spots, spectra))
        return volumes.movedim(1, -1).reshape(*values.shape[:-4], *self.shape).contiguous()

    def _adjoint(self, values: Tensor) -> Tensor:
        volumes = values.reshape(-1, *self.shape).movedim(-1, 1).contiguous()
        n_x, n_y, _ = self.shape
        fields = values.new_empty((len(volumes), len(self.wavenumbers), len(self.spots), n_x, n_y))
        for spots in self._spot_runs(fields):
            spectra = values.new_zeros((*fields[:, :, spots].shape[:3], *self.padded[::-1]))
            for planes in blocks(self.shape[2], spectra[:, 0].numel(), fields.device):
                for k, kernel, phase in self._factors(spots, planes, fields):
                    lit = volumes[:, planes, None] * phase.conj()
                    spectra[:, k] += (spectral.wall_spectrum(lit, self.padded) * kernel.conj()).sum(
                        1
                    )
            fields[:, :, spots] = spectral.wall_signal(spectra, (n_x, n_y))
        return fields.view(*values.shape[:-3], *fields.shape[1:])

    def _spot_runs(self, fields: Tensor) -> Iterator[slice]:
        return blocks(len(self.spots), len(fields) * math.prod(self.padded), fields.device)

    def _factors(
        self, spots: slice, planes: slice, fields: Tensor
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Yield each frequency with the kernel's spectrum and the held spots' phases."""
        dtype, held = fields.dtype.to_real(), self.spots[spots, :, None, None]
        dx, dy = (
            torch.arange(n // 2 + 1, device=fields.device) * (axis[1] - axis[0]).view(1)
            for n, axis in zip(self.padded, (self.x, self.y), strict=True)
        )
        lateral = (self.x[:, None] - held[:, 0]) ** 2 + (self.y - held[:, 1]) ** 2
        z = self.z[planes, None, None, None]
        scanned_leg = (dx[:, None] ** 2 + dy**2 + z**2).sqrt().to(dtype)
        held_leg = (lateral + (z - held[:, 2]) ** 2).sqrt().to(dtype)
        spread = 1 / (scanned_leg * math.prod(self.padded))
        for k, wavenumber in enumerate(self.wavenumbers):
            kernel = spectral.quadrant_spectrum(_phasor(scanned_leg * wavenumber) * spread)
            kernel = spectral.mirror(spectral.mirror(kernel, -1), -2)
            yield k, kernel, _phasor(held_leg * wavenumber)


def _phasor(angle: Tensor) -> Tensor:
    return torch.complex(angle.cos(), angle.sin())  # Several times faster than torch.polar.
