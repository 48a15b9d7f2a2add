"""Choose, report and apply the steps between a raw capture and a method."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.units import ps_from_path
from nloskit.physics.banded import Banded, smoothing
from nloskit.prepare.align import align, wall_delay
from nloskit.prepare.counts import Counts
from nloskit.prepare.detector import (
    are_counts,
    mark_missing,
    photon_value,
    undo_pile_up,
    undo_response,
)
from nloskit.prepare.profile import Profile, backgrounds, recording
from nloskit.prepare.signal import Spectrum

_SILENCE = 6  # Expected photons.
_SAMPLE = 2**23  # Values that the choices are measured on, at most.
_COARSEST_BIN = 0.012  # Metres of path: keeps depth planes within 6 mm.


@dataclass(frozen=True, kw_only=True, eq=False)
class Preparation:
    """The choices made for one capture. `apply` repeats them on others of the same geometry."""

    pile_up: float | None = None  #: Laser pulses per scan point.
    delay: Tensor | None = None  #: Replaces the capture's own.
    gate: float = 0.0  #: Light before this path is dropped, in metres.
    background: float = 0.0  #: Per raw bin.
    quiet: Tensor | None = None  #: Raw bins from which each point's own background is measured.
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

    def counts(self, calibrated: Capture) -> Counts:
        """Crop and rebin, and say what is background and what was recorded, for a fitted method."""
        valid = calibrated.per_histogram("valid")
        calibrated = calibrated.flatten() if valid is None else calibrated.flatten().select(valid)
        kept, histograms = self._kept(calibrated), calibrated.histograms.detach()
        values, floor = histograms[:, kept], self._floor(calibrated, kept).detach()
        recorded = (calibrated.paths[kept] >= self.gate).to(values.device).expand_as(values)
        unit = 1.0 if are_counts(histograms) else photon_value(values)
        if self.background:
            # Silence for so long that background should have broken it means a closed gate.
            active = recording(histograms) | (histograms != 0)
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
            background=((floor + lift) / unit).unflatten(-1, (-1, self.rebin)).sum(-1),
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
                f"Fewer than two bins are left: the histograms cover paths of {calibrated.start:.3g} "
                f"to {calibrated.end:.3g} m. Widen --window, or lower --gate or --rebin."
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


def choose(
    capture: Capture,
    *,
    prepare: bool = True,
    align: bool | None = None,
    time_offset: float | None = None,
    pile_up: float | None = None,
    gate: float | None = None,
    background: float | None = None,
    window: tuple[float, float] | None = None,
    rebin: int | None = None,
) -> tuple[Preparation, Capture]:
    """Choose from the data whatever is not given; see `PREPARE_OPTIONS` for the keywords.

    Returns the choices, and the capture calibrated but not yet cleaned.
    """
    capture, missing = mark_missing(capture)
    chosen = _timing(capture, Preparation().changed(missing), align, time_offset)
    if pile_up is not None:
        chosen = chosen.changed(f"pile-up: undone for {pile_up:g} pulses a point", pile_up=pile_up)
    calibrated = chosen.calibrate(capture)
    if not prepare:
        gate, background, rebin = gate or 0.0, background or 0.0, rebin or 1
        window = window or (0.0, math.inf)
    sample = _sample(calibrated)
    chosen = _extent(sample, chosen, gate, background, window)
    return _detail(calibrated, sample, chosen, rebin), calibrated


def _sample(capture: Capture) -> Capture:
    """Return the valid histograms; of a large scan, an even spread of them."""
    valid = capture.per_histogram("valid")
    if valid is None and capture.transients.numel() <= _SAMPLE:
        return capture
    rows = torch.arange(capture.layout.n_pairs) if valid is None else valid.nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    return capture.flatten().select(rows[order[: max(256, _SAMPLE // capture.n_bins)]])


def _timing(
    capture: Capture, chosen: Preparation, align: bool | None, time_offset: float | None
) -> Preparation:
    delay, source = capture.delay, "the delay given with the capture"
    if align or (align is None and delay is None and time_offset is None):
        found = wall_delay(capture, only_if_plain=not align)
        if found is not None:
            delay, source = found, "each histogram's wall return (--no-align keeps the timing)"
    if delay is not None:
        span = f"{float(delay.min()):.3f} to {float(delay.max()):.3f} m"
        chosen = chosen.changed(f"time zero: moved by {span}, from {source}", delay=delay)
    if time_offset is not None:
        delay = torch.tensor(time_offset, dtype=torch.float64) + (0 if delay is None else delay)
        chosen = chosen.changed(f"time offset: subtracted {time_offset:.4f} m", delay=delay)
    return chosen


def _extent(
    sample: Capture,
    chosen: Preparation,
    gate: float | None,
    background: float | None,
    window: tuple[float, float] | None,
) -> Preparation:
    profile = Profile.of(sample, sample.histograms.detach())

    def edge(index: int) -> float:
        return sample.start + index * sample.bin_length

    if gate is None:
        index = profile.gate(float(sample.layout.offsets.min()))
        gate = edge(index) if index else 0.0
        line = f"dropped the wall's return, up to {gate:.3f} m" if index else "no wall return found"
    else:
        line = f"{gate:.3f} m, as given"
    chosen = chosen.changed(f"gate: {line}", gate=gate)

    if background is not None:
        chosen = chosen.changed(
            f"background: {background:.3g} a bin, as given", background=background
        )
    elif profile.floor > 1e-4 * profile.mean[profile.paths >= gate].max(initial=0):
        line = f"background: subtracted {profile.floor:.3g} a bin on average"
        chosen = chosen.changed(
            line, background=profile.floor, quiet=torch.from_numpy(profile.quiet)
        )
    else:
        chosen = chosen.changed("background: none found")

    origin = "as given"
    if window is None:
        first, end, fade = profile.window(int((profile.paths < gate).sum()))
        window, origin = (edge(first), edge(end)), "where the signal is"
        # A sudden end would reconstruct as a wall.
        chosen = chosen.changed(fade=fade * sample.bin_length)
    span = f"{max(window[0], sample.start):.3f} to {min(window[1], sample.end):.3f} m"
    chosen = chosen.changed(f"window: paths of {span}, {origin}", window=window, falloff=2.0)
    first, end = (int((profile.paths < path).sum()) for path in (max(gate, window[0]), window[1]))
    return chosen.changed(falloff=profile.falloff(first, end)) if end > first else chosen


def _detail(
    capture: Capture, sample: Capture, chosen: Preparation, rebin: int | None
) -> Preparation:
    few = sample.flatten().select(slice(None, None, sample.layout.n_pairs // 1024 | 1))
    signal = chosen.clean(few.replace(transients=few.transients.detach(), response=None))
    spectrum = Spectrum.of(signal.histograms, signal.bin_length)
    origin = "as given"
    if rebin is None:
        pitch = min(capture.layout.spacing, max(capture.wall_size) / 63) or _COARSEST_BIN
        needed = min(max(pitch / 3, spectrum.shortest_period(0.05) / 3), pitch, _COARSEST_BIN)
        rebin = max(1, min(int(needed / signal.bin_length), signal.n_bins // 32))
        origin = "all that the signal needs"
    width = rebin * signal.bin_length
    line = f"rebin: by {rebin}, to {ps_from_path(width, capture.speed):.4g} ps ({width * 1e3:.3g} mm), {origin}"
    chosen = chosen.changed(line, rebin=rebin)
    if capture.response is not None:
        chosen = chosen.changed("response: the detector's timing blur is taken into account")
    period = spectrum.shortest_period(1)
    blur = 0.8 * period / (2 * math.pi)
    # Deconvolve harder the further the signal stands above the noise, and up to finer detail.
    snr = min(
        max(4 * capture.layout.spacing / period * math.sqrt(spectrum.ratio * rebin / 10), 0.3), 3.0
    )
    line = f"noise: hides detail finer than {period * 1e3:.3g} mm of path; smoothed by {blur * 1e3:.2g} mm"
    return chosen.changed(line, blur=blur, period=period, snr=round(snr, 2))
