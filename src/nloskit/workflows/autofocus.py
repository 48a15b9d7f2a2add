"""Find an unknown time offset from the sharpness of the picture."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.methods.direct.phasor import Phasor, shortest_wavelength, virtual_pulse
from nloskit.methods.direct.regrid import Regrid
from nloskit.physics.banded import Banded, convolution, scaling
from nloskit.physics.stolt import Stolt
from nloskit.prepare.align import wall_delay
from nloskit.prepare.choice import choose

_TRIALS = 17
_CYCLES = 3.0
_SLAB = 24  # Depth planes that are focused when there is no FFT path.


def find_time_offset(capture: Capture, **settings: Any) -> float:
    """Return the path in metres to subtract from all times; `settings` are the preparation's.

    If the wall's own return was recorded, that is time zero. If not, the scene must be sharp.
    """
    preparation, calibrated = choose(capture, **settings)
    wall = wall_delay(calibrated, only_if_plain=False)
    if wall is not None and float(wall.median()) < preparation.gate:
        return (settings.get("time_offset") or 0.0) + float(wall.median())
    offset = _sharpest(preparation.clean(calibrated), preparation.period)
    return (settings.get("time_offset") or 0.0) + offset


def _sharpest(cleaned: Capture, period: float) -> float:
    """Judge by edges: a broad surface is equally in focus at any depth, or acts as a lens."""
    # Steep rays are few, so the wavelength can be a little shorter than the scan strictly allows.
    wavelength = max(0.6 * shortest_wavelength(cleaned), period, 4 * cleaned.bin_length)
    migrate = _migrated if cleaned.is_confocal and cleaned.layout.grid else _focused
    field_at = migrate(cleaned, wavelength)

    @cache
    def sharpness(offset: float) -> float:
        field = field_at(offset)
        edges = torch.cat([field.diff(dim=k).abs().flatten() for k in (0, 1)]).double() ** 2
        return float((edges / edges.sum()).square().sum())

    reach = max(cleaned.wall_size) / 2
    offsets = np.linspace(-reach, min(reach, 0.9 * cleaned.start), _TRIALS)
    with torch.no_grad():
        best, step = float(max(offsets, key=sharpness)), float(offsets[1] - offsets[0])
        if best in (offsets[0], offsets[-1]):
            raise InputError(
                f"--autofocus finds no focus between offsets of {offsets[0]:.2f} and "
                f"{offsets[-1]:.2f} m. It needs sharp edges in the scene; give --time-offset."
            )
        while step > cleaned.bin_length / 4:
            step /= 2
            best = max((best - step, best, best + step), key=sharpness)
    return best


def _migrated(cleaned: Capture, wavelength: float) -> Callable[[float], Tensor]:
    """Use f-k migration, where an offset changes only phases and so not the resolution."""
    regrid = Regrid(cleaned)
    pulse = virtual_pulse(wavelength / cleaned.bin_length, _CYCLES, cleaned.n_bins).real
    bandpass = Banded(convolution(pulse, cleaned.n_bins) @ scaling(regrid.cone.ranges**3))
    cube = bandpass(regrid(cleaned.histograms))
    return lambda offset: Stolt(
        dataclasses.replace(regrid.cone, start=cleaned.start - offset), np.ones(cleaned.n_bins)
    )(cube)


def _focused(cleaned: Capture, wavelength: float) -> Callable[[float], Tensor]:
    """Use phasor fields, on a slab that follows the brightest surface."""
    scene = Phasor(cleaned, wavelength=wavelength, cycles=_CYCLES).result(cleaned.transients)
    ix, iy = scene.mask.nonzero().cpu().unbind(1)
    margin = 2 * wavelength
    lateral = [
        float(f(v)) + side * margin
        for v in (scene.x[ix], scene.y[iy])
        for f, side in ((min, -1), (max, 1))
    ]

    def field_at(offset: float) -> Tensor:
        shifted = cleaned.replace(start=cleaned.start - offset)
        depth = scene.peak[2] - offset / 2
        bounds = (*lateral, depth - 1.5 * wavelength, depth + 1.5 * wavelength)
        options: dict[str, Any] = {
            "wavelength": wavelength,
            "cycles": _CYCLES,
            "voxels": (48, 48, _SLAB),
        }
        return Phasor(shifted, bounds=bounds, **options)(shifted.transients)

    return field_at
