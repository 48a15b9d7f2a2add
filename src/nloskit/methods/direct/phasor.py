"""Phasor fields (Liu et al., Nature, 2019; Nature Communications, 2020)."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import Lattice
from nloskit.core.memory import require_memory
from nloskit.methods.direct.focus import Focus, Projection
from nloskit.methods.direct.plan import Plan
from nloskit.methods.direct.regrid import SMALLER_JOB
from nloskit.methods.direct.voxels import choose_voxels
from nloskit.physics.diffraction import RayleighSommerfeld

_WINDOW = 0.15  # Standard deviation of the pulse's envelope, as a share of its length.
_BAND = math.sqrt(2 * math.log(10))  # Standard deviations out to a tenth of the spectrum's peak.


class Phasor(Plan):
    """Magnitude of a virtual pulse, `cycles` times `wavelength` metres long, focused on each voxel.

    `falloff`, `bounds` and `voxels` are as for `Bp`.
    """

    def build(
        self,
        capture: Capture,
        *,
        falloff: float = 4.0,
        wavelength: float | None = None,
        cycles: float = 5.0,
        bounds: tuple[float, ...] | None = None,
        voxels: tuple[int, ...] | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        wavelength = wavelength or shortest_wavelength(capture)
        if wavelength < 2 * capture.bin_length:
            raise InputError(
                f"--wavelength must span at least two bins, {2 * capture.bin_length:.3g} m; "
                f"got {wavelength:g}."
            )
        self.options = {"falloff": falloff, "wavelength": wavelength, "cycles": cycles}
        self.options |= {"bounds": bounds, "voxels": voxels}
        layout, power = capture.layout, falloff - 2
        if layout.kind in ("single spot", "exhaustive") and layout.grid and not (bounds or voxels):
            self.focus: Focus = _Propagation(capture, layout.grid, power, wavelength, cycles)
        else:
            pulse = virtual_pulse(wavelength / capture.bin_length, cycles, capture.n_bins)
            self.focus = Projection(power=power, pulse=pulse, bounds=bounds, voxels=voxels).plan(
                capture
            )
        return self.focus.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.focus(histograms)


def virtual_pulse(period: float, cycles: float, n_bins: int) -> NDArray:
    """Return the complex taps of the virtual pulse; `period` is in bins."""
    reach = min(round(cycles * period / 2), n_bins)
    bins = np.arange(-reach, reach + 1)
    window = np.exp(-0.5 * (bins / (_WINDOW * cycles * period)) ** 2)
    window /= window.sum()
    pulse = window * np.exp(2j * np.pi * bins / period)
    return pulse - window * pulse.sum()  # A steady background then gives nothing.


class _Propagation(Focus):
    """For a grid scanned against held spots: Rayleigh-Sommerfeld propagation, plane by plane."""

    transform: Tensor
    slot: Tensor
    weight: Tensor

    def __init__(
        self, capture: Capture, grid: Lattice, power: float, wavelength: float, cycles: float
    ) -> None:
        super().__init__()
        spots, which = capture.layout.held
        # Both ends of an exhaustive scan focus, which halves the spot in the scene.
        zoom = max(1, 64 // max(grid.shape)) if len(spots) == 1 else 2
        x, y = (
            torch.linspace(axis[0], axis[-1], zoom * (len(axis) - 1) + 1, dtype=axis.dtype)
            for axis in (grid.x, grid.y)
        )
        near, far = choose_voxels(capture, None, None).bounds[4:]
        n_planes = max(2, math.ceil((far - near) / max(capture.bin_length / 2, wavelength / 8)))
        z = near + (torch.arange(n_planes, dtype=x.dtype) + 0.5) * (far - near) / n_planes
        self.axes, self.shape = (x, y, z), (len(spots), len(x), len(y))

        # The spectrum is sampled finely enough that no voxel sees the record wrapped round.
        length = cycles * wavelength
        longest = 2 * math.hypot(*capture.wall_size, far - grid.z)
        period = max(longest - capture.start, capture.end - 2 * (near - grid.z)) + length / 2
        spread, centre = 1 / (_WINDOW * length), 2 * math.pi / wavelength
        steps = math.floor(_BAND * spread * period / (2 * math.pi))
        detuning = torch.arange(-steps, steps + 1, dtype=x.dtype) * 2 * math.pi / period
        detuning = detuning[detuning > -centre]
        require_memory(
            3 * len(detuning) * math.prod(self.shape) * 2 * capture.transients.element_size(),
            f"Propagating {len(detuning)} frequencies from {len(spots)} spots",
            SMALLER_JOB,
            capture.transients.device,
        )
        paths = capture.paths[:, None]
        gains = torch.exp(-0.5 * (detuning / spread) ** 2) * (paths / 2) ** (power + 1)
        transform = gains / len(which) * torch.exp(-1j * (centre + detuning) * paths)
        ix, iy = grid.cell // len(grid.y), grid.cell % len(grid.y)
        valid = capture.per_histogram("valid")
        tables = {
            "transform": torch.view_as_real(transform).flatten(1),
            "slot": (which * len(x) + zoom * ix) * len(y) + zoom * iy,
            "weight": torch.ones(len(which), 1, dtype=torch.bool)
            if valid is None
            else valid[:, None],
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        plane = torch.tensor([0, 0, grid.z], dtype=x.dtype)
        self.propagate = RayleighSommerfeld(
            (x, y, z - grid.z), spots - plane, (centre + detuning).tolist()
        )

    def forward(self, histograms: Tensor) -> Tensor:
        spectra = (histograms @ self.transform.to(histograms)).to(histograms).where(self.weight, 0)
        fields = spectra.new_zeros((*spectra.shape[:-2], math.prod(self.shape), spectra.shape[-1]))
        fields = torch.view_as_complex(
            fields.index_add_(-2, self.slot, spectra).unflatten(-1, (-1, 2))
        )
        return self.propagate(fields.mT.unflatten(-1, self.shape)).abs()


def shortest_wavelength(capture: Capture) -> float:
    """Return the shortest virtual wavelength, in metres, that the scan samples without aliasing."""
    layout = capture.layout
    per_spacing = {"confocal": 4, "pairs": 4, "single spot": 2, "exhaustive": 0.5}[layout.kind]
    return max(min(per_spacing * layout.spacing, max(layout.wall_size) / 8), 5 * capture.bin_length)
