"""The light cone: confocal transport as a convolution in squared range.

With v = r^2 and u = z^2, a voxel at lateral offset d from the scan point returns at v = u + d^2.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from nloskit.physics import spectral
from nloskit.physics.banded import Banded, rebinning
from nloskit.physics.blocks import blocks, each_block, empty
from nloskit.physics.operator import LinearOperator, complex_table

#: Symmetry along x and y of each kind of kernel.
SIGNS = {"z": (1, 1), "x": (-1, 1), "y": (1, -1)}


@dataclass(frozen=True, kw_only=True)
class LightCone:
    """Sampling of a confocal grid scan. Depth plane k lies at the range of bin k."""

    shape: tuple[int, int, int]  #: Scan points along x and y, and bins.
    pitch: tuple[float, float]  #: Metres.
    start: float  #: Path at which bin 0 begins; not negative.
    bin_length: float

    @cached_property
    def padded(self) -> tuple[int, int, int]:
        """Lengths of the transforms: long enough that nothing wraps."""
        n_x, n_y, n_v = self.shape
        reach = math.ceil(float(self._shifts.max())) + 1
        n_x, n_y, n_v = (2 * n_x, 2 * n_y, n_v + min(n_v, max(reach, n_v // 2)))
        return spectral.padded_length(n_x), spectral.padded_length(n_y), spectral.padded_length(n_v)

    @property
    def ranges(self) -> NDArray:
        """One-way distance at the middle of each bin, in metres."""
        return (self._edges[1:] + self._edges[:-1]) / 2

    @cached_property
    def _edges(self) -> NDArray:
        return (self.start + np.arange(self.shape[2] + 1) * self.bin_length) / 2

    @cached_property
    def _squared_edges(self) -> NDArray:
        return np.linspace(self._edges[0] ** 2, self._edges[-1] ** 2, self.shape[2] + 1)

    def to_squared(self) -> sparse.sparray:
        """Return the matrix from even steps in range to even steps in its square; sums are kept."""
        return rebinning(self._squared_edges, self._edges**2)

    def from_squared(self) -> sparse.sparray:
        """Return the matrix from even steps in squared range back to range; sums are kept."""
        return rebinning(self._edges**2, self._squared_edges)

    @cached_property
    def _offsets(self) -> tuple[Tensor, Tensor]:
        x, y = (torch.arange(self.shape[k], dtype=torch.float64) * self.pitch[k] for k in (0, 1))
        return x[:, None], y[None, :]

    @cached_property
    def _shifts(self) -> Tensor:
        x, y = self._offsets
        return (x**2 + y**2) / (self._squared_edges[1] - self._squared_edges[0])

    def spectrum(self, kind: str = "z", *, like: Tensor) -> Tensor:
        """Return one quadrant ``(f, ky, kx)`` of the spectrum of the cone, on the device of `like`.

        Kind ``z`` has unit norm. Kinds ``x`` and ``y`` are that cone times the offset from the
        scan point to the voxel, in metres.
        """
        n_x, n_y, n_v = self.shape
        plane = self._shifts.floor()
        late = self._shifts - plane
        index = torch.stack([plane, plane + 1], -1).long()
        weights = torch.stack([1 - late, late], -1) * (index < n_v)
        copies = [torch.where(offsets > 0, 2.0, 1.0) for offsets in self._offsets]
        weights /= (weights.square().sum(-1) * copies[0] * copies[1]).sum().sqrt()
        if kind != "z":
            weights *= -self._offsets["xy".index(kind)][..., None]
        kernel = like.new_zeros((self.padded[0] // 2 + 1, self.padded[1] // 2 + 1, n_v))
        kernel[:n_x, :n_y].scatter_add_(
            2, index.clamp(max=n_v - 1).to(like.device), weights.to(like)
        )
        planes = spectral.time_spectrum(kernel, self.padded[2])
        spectrum = planes.view(len(planes), planes.shape[2], planes.shape[1])
        for run in blocks(len(planes), 2 * planes[0].numel(), like.device):
            spectrum[run] = spectral.quadrant_spectrum(planes[run], SIGNS[kind])
        return spectrum

    def bytes_needed(self, n_tables: int = 1) -> int:
        """Return the peak memory of planning and applying `n_tables` filters in float32."""
        return math.prod(self.padded) * (n_tables + 2) + 4 * math.prod(self.shape) * (n_tables + 2)


class ConeFilter(LinearOperator):
    """Filter cubes ``(..., x, y, n)`` in squared range.

    Applies the matrix `before` along the last axis, multiplies the padded 3-D spectrum by
    `spectrum`, a quadrant as from `LightCone.spectrum`, and applies `after`. With `analytic`
    the result is complex and its magnitude is the envelope. The filter takes over `spectrum`.
    """

    spectrum: Tensor

    def __init__(
        self,
        cone: LightCone,
        spectrum: Tensor,
        *,
        before: sparse.sparray,
        after: sparse.sparray | None,
        kind: str = "z",
        analytic: bool = False,
    ) -> None:
        super().__init__()
        self.cone, self.signs, self.analytic = cone, SIGNS[kind], analytic
        self.before = Banded(before).to(spectrum.device, spectrum.dtype.to_real())
        self.after = None if after is None else Banded(after).to(self.before.table)
        if analytic:
            spectrum[1:-1] *= 2
        self.keep("spectrum", spectrum.div_(math.prod(cone.padded)))

    def _forward(self, values: Tensor) -> Tensor:
        length = self.cone.shape[2] if self.after is None else self.after.shape[0]
        dtype = values.dtype.to_complex() if self.analytic else values.dtype
        return self._filter(values, empty((*values.shape[:-1], length), values, dtype), False)

    def _adjoint(self, values: Tensor) -> Tensor:
        shape = (*values.shape[:-1], self.before.shape[1])
        return self._filter(values, empty(shape, values, values.dtype.to_real()), True)

    def _filter(self, values: Tensor, out: Tensor, adjoint: bool) -> Tensor:
        shape, (n_x, n_y, n_v) = self.cone.shape[:2], self.cone.padded
        first, last = (self.after, self.before) if adjoint else (self.before, self.after)
        cubes, results = (t.reshape(-1, *t.shape[-3:]) for t in (values, out))
        table = complex_table(self.spectrum, values)

        def work(planes: Tensor, run: slice) -> None:
            spectra = spectral.wall_spectrum(planes[run], (n_x, n_y))
            gains = table[run, None].conj_physical() if adjoint else table[run, None]
            spectral.multiply_mirrored(spectra, gains, self.signs)
            planes[run] = spectral.wall_signal(spectra, shape)

        for batch in blocks(len(cubes), math.prod(self.cone.shape), values.device):
            planes = spectral.time_spectrum(cubes[batch], n_v, first, transpose=adjoint)
            each_block(
                len(planes), planes.shape[1] * n_x * n_y, values.device, partial(work, planes)
            )
            spectral.time_signal(
                planes, results[batch], last, one_sided=self.analytic, transpose=adjoint
            )
        return out


def blur_wall(spectrum: Tensor, taps_x: NDArray, taps_y: NDArray) -> Tensor:
    """Multiply a quadrant ``(f, ky, kx)`` in place by the gain of symmetric taps along x and y."""
    gains = []
    for taps, n in zip((taps_y, taps_x), spectrum.shape[1:], strict=True):
        offsets = np.arange(len(taps)) - len(taps) // 2
        gains.append(np.cos(np.outer(np.linspace(0, np.pi, n), offsets)) @ taps)
    return spectrum.mul_(torch.from_numpy(np.outer(*gains)).to(spectrum))


def wiener(spectra: list[Tensor], snr: float) -> list[Tensor]:
    """Turn the spectra of kernels whose outputs add up into their Wiener inverses, in place."""
    for run in blocks(len(spectra[0]), spectra[0][0].numel(), spectra[0].device):
        power = sum(s[run].real.square() + s[run].imag.square() for s in spectra)
        gain = (power + 1 / snr) ** -1
        for spectrum in spectra:
            spectrum[run].conj_physical_().mul_(gain)
    return spectra
