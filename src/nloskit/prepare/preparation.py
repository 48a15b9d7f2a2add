"""The steps between a raw capture and a method, as a value that can be reused."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.physics.banded import Banded, smoothing
from nloskit.prepare.align import align
from nloskit.prepare.counts import Counts
from nloskit.prepare.detector import (
    are_counts,
    mark_missing,
    photon_value,
    undo_pile_up,
    undo_response,
    valid_points,
)
from nloskit.prepare.profile import backgrounds, recording

_SILENCE = 6  # Expected photons.


@dataclass(frozen=True, kw_only=True, eq=False)
class Preparation:
    """The choices made for one capture. `apply` repeats them on others of the same geometry."""

    pile_up: float | None = None  #: Laser pulses per scan point.
    delay: Tensor | None = None  #: Replaces the capture's own.
    gate: float = 0.0  #: Light before this path is dropped, in metres.
    background: float = 0.0  #: Per raw bin.
    quiet: Tensor | None = None  #: Raw bins from which each point's own background is measured.
    gated: bool = False  #: Whether a long silence in one histogram means a closed gate.
    window: tuple[float, float] = (0.0, math.inf)  #: Paths kept, in metres.
    fade: float = 0.0  #: Path over which the end of the window fades out, in metres.
    rebin: int = 1
    blur: float = 0.0  #: Deviation of the Gaussian that smooths in time, in metres.
    falloff: float = 4.0  #: This and the next two are defaults for the methods' options.
    snr: float = 0.1
    period: float = 0.0  #: Of the finest detail in time that stands above the noise, in metres.
    steps: tuple[str, ...] = ()

    def apply(self, capture: Capture) -> Capture:
        """Return `capture` prepared for a direct method."""
        return self.clean(self.calibrate(mark_missing(capture)[0]))

    def calibrate(self, capture: Capture) -> Capture:
        """Undo pile-up and put time zero at the wall."""
        if self.pile_up is not None:
            capture = undo_pile_up(capture, self.pile_up)
        return align(capture if self.delay is None else capture.replace(delay=self.delay))

    def clean(self, calibrated: Capture) -> Capture:
        """Subtract the background, gate, undo the timing response, crop and rebin."""
        kept, histograms = self._kept(calibrated), calibrated.histograms
        signal = histograms[:, kept] - self._floor(calibrated, kept)
        signal[:, calibrated.paths[kept] < self.gate] = 0
        if self.fade:
            left = (
                calibrated.paths[kept.stop - 1] - calibrated.paths[kept] + calibrated.bin_length / 2
            )
            signal *= torch.sin(math.pi / 2 * (left / self.fade).clamp(max=1)).square().to(signal)
        if self.blur:
            signal = Banded(smoothing(self.blur / calibrated.bin_length, signal.shape[-1]))(signal)
        if calibrated.response is not None:
            signal = undo_response(signal, calibrated.response)
        return self._pack(calibrated.replace(response=None), signal, kept)

    @torch.inference_mode(False)  # The fits differentiate, whatever mode their caller is in.
    def counts(self, calibrated: Capture) -> Counts:
        """Crop and rebin, and say what is background and what was recorded, for a fitted method."""
        calibrated = valid_points(calibrated)
        kept, histograms = self._kept(calibrated), calibrated.histograms.detach()
        values, floor = histograms[:, kept], self._floor(calibrated, kept).detach()
        recorded = (calibrated.paths[kept] >= self.gate).to(values.device).expand_as(values)
        unit = 1.0 if are_counts(histograms) else photon_value(values)
        if self.background:
            # Silence for so long that background should have broken it means a closed gate.
            lit = histograms if self.gated else histograms.abs().sum(0, keepdim=True)
            active = recording(lit) | (lit != 0)
            before = active.cumsum(-1) == 0
            for side in (before, ~active & ~before):
                closed = side.sum(-1, keepdim=True) * self.background > _SILENCE * unit
                recorded = recorded & ~(side & closed)[:, kept]
            floor = floor.amax(-1, keepdim=True).clamp(min=self.background / 4).expand_as(values)
        # Data that had its background taken off gets it back, so that no count is negative.
        negative = values[values < 0]
        lift = float(negative.square().mean()) / unit if len(negative) else 0.0
        response = calibrated.response
        if response is not None and self.rebin > 1:
            lead = (self.rebin // 2 - int(response.argmax())) % self.rebin
            response = torch.nn.functional.pad(
                response, (lead, -(lead + len(response)) % self.rebin)
            )
            response = response.view(-1, self.rebin).sum(1)
        capture = self._pack(
            calibrated.replace(response=response, valid=None), (values + lift) / unit, kept
        )
        return Counts(
            capture=capture.replace(transients=capture.transients.clamp(min=0)),
            background=((floor + lift) / unit).clamp(min=0).unflatten(-1, (-1, self.rebin)).sum(-1),
            recorded=recorded.unflatten(-1, (-1, self.rebin)).all(-1),
            unit=unit,
            falloff=self.falloff,
            period=self.period,
        )

    def _floor(self, calibrated: Capture, kept: slice) -> Tensor:
        histograms = calibrated.histograms
        if not self.background:
            return histograms.new_zeros(()).expand_as(histograms[:, kept])
        active = recording(histograms)
        level: Tensor | float = self.background
        if self.quiet is not None:
            level = backgrounds(histograms, active, self.quiet.to(active.device))
        return level * (active[:, kept] | (histograms[:, kept] != 0)).to(histograms.dtype)

    def _kept(self, calibrated: Capture) -> slice:
        inside = (
            (calibrated.paths >= self.window[0]) & (calibrated.paths < self.window[1])
        ).nonzero()
        if len(inside) < 2 * self.rebin:
            raise InputError(
                f"Too few bins are left of paths from {calibrated.start:.3g} to "
                f"{calibrated.end:.3g} m. Widen --window, or lower --gate or --rebin."
            )
        return slice(int(inside[0]), int(inside[0]) + len(inside) // self.rebin * self.rebin)

    def _pack(self, calibrated: Capture, values: Tensor, kept: slice) -> Capture:
        values = values.unflatten(-1, (-1, self.rebin)).sum(-1)
        return calibrated.replace(
            transients=values.view(*calibrated.scan_shape, -1),
            start=calibrated.start + kept.start * calibrated.bin_length,
            bin_length=calibrated.bin_length * self.rebin,
        )

    def changed(self, step: str | None = None, **choices: Any) -> "Preparation":
        """Return a copy with other `choices`, and one more line in `steps`."""
        return dataclasses.replace(
            self, **choices, steps=(*self.steps, step) if step else self.steps
        )
