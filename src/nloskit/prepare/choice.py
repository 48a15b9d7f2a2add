"""Choose each step of the preparation from the data, and say what was chosen."""

import math

import torch

from nloskit.core.capture import Capture
from nloskit.core.memory import require_memory
from nloskit.core.units import ps_from_path
from nloskit.prepare.align import wall_delay
from nloskit.prepare.detector import (
    mark_missing,
)
from nloskit.prepare.preparation import Preparation
from nloskit.prepare.profile import Profile
from nloskit.prepare.signal import Spectrum

_SAMPLE = 2**23  # Values that the choices are measured on, at most.
_AT_THE_WALL = 0.15  # Metres of path.
_COARSEST_BIN = 0.012  # Metres of path: keeps depth planes within 6 mm.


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
    smooth: float | None = None,
) -> tuple[Preparation, Capture]:
    """Choose from the data whatever is not given; see `PREPARE_OPTIONS` for the keywords.

    Returns the choices, and the capture calibrated but not yet cleaned.
    """
    require_memory(
        10 * capture.transients.numel(),
        f"Preparing {capture.layout.n_pairs} histograms of {capture.n_bins} bins",
        "Read less of the file with --stride or --keep-bins.",
        capture.transients.device,
    )
    capture, missing = mark_missing(capture)
    chosen = _timing(capture, Preparation().changed(missing), align, time_offset)
    if pile_up is not None:
        chosen = chosen.changed(f"pile-up: undone for {pile_up:g} pulses a point", pile_up=pile_up)
    calibrated = chosen.calibrate(capture)
    if not prepare:
        gate, background, rebin = gate or 0.0, background or 0.0, rebin or 1
        window, smooth = window or (0.0, math.inf), smooth or 0.0
    sample = _sample(calibrated)
    chosen = _extent(sample, chosen, gate, background, window)
    return _detail(calibrated, sample, chosen, rebin, smooth), calibrated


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
        index = profile.gate(_wall_zone(sample))
        index = index if index < sample.n_bins - 2 else 0
        gate = edge(index) if index else 0.0
        line = f"dropped the wall's return, up to {gate:.3f} m" if index else "no wall return found"
    else:
        line = f"{gate:.3f} m, as given"
    chosen = chosen.changed(f"gate: {line}", gate=gate)

    if background is not None:
        chosen = chosen.changed(
            f"background: {background:.3g} a bin, as given", background=background
        )
    elif abs(profile.floor) > 1e-4 * profile.mean[profile.paths >= gate].max(initial=0):
        line = f"background: subtracted {profile.floor:.3g} a bin on average"
        chosen = chosen.changed(
            line,
            background=profile.floor,
            quiet=torch.from_numpy(profile.quiet),
            gated=profile.gated,
        )
    else:
        chosen = chosen.changed("background: none found")

    origin = "as given"
    if window is None:
        opens = int((profile.paths < gate).sum())
        found = profile.window(opens)
        first, end, fade = found or (opens, sample.n_bins, 0)
        window = edge(first), edge(end)
        origin = "where the signal is" if found else "in which nothing stands above the noise"
        # A sudden end would reconstruct as a wall.
        chosen = chosen.changed(fade=fade * sample.bin_length)
    span = f"{max(window[0], sample.start):.3f} to {min(window[1], sample.end):.3f} m"
    chosen = chosen.changed(f"window: paths of {span}, {origin}", window=window, falloff=2.0)
    first, end = (int((profile.paths < path).sum()) for path in (max(gate, window[0]), window[1]))
    return chosen.changed(falloff=profile.falloff(first, end)) if end > first else chosen


def _wall_zone(capture: Capture) -> float:
    """Return the path, in metres, before which a return is the wall's own."""
    size = max(capture.wall_size)
    zone = float(capture.layout.offsets.min()) + (min(_AT_THE_WALL, size / 3) or _AT_THE_WALL)
    # The wall answers at every scan point; an object close to it, only at the nearest.
    early = capture.histograms.detach()[:, capture.paths <= zone].sum(-1)
    return zone if early.median() > 0.1 * early.mean() else -math.inf


def _detail(
    capture: Capture, sample: Capture, chosen: Preparation, rebin: int | None, smooth: float | None
) -> Preparation:
    few = sample.flatten().select(slice(None, None, sample.layout.n_pairs // 1024 | 1))
    signal = chosen.clean(few.replace(transients=few.transients.detach(), response=None))
    spectrum = Spectrum.of(signal.histograms, signal.bin_length)
    origin = "as given"
    if rebin is None:
        pitch = min(capture.layout.spacing, max(capture.wall_size) / 63) or _COARSEST_BIN
        faint = max(0.05, 1.5 / math.sqrt(len(signal.histograms)))
        needed = min(max(pitch / 3, spectrum.shortest_period(faint) / 3), pitch, _COARSEST_BIN)
        rebin = max(1, min(int(needed / signal.bin_length), signal.n_bins // 32))
        origin = "all that the signal needs"
    width = rebin * signal.bin_length
    size = f"{ps_from_path(width, capture.speed):.4g} ps ({width * 1e3:.3g} mm)"
    line = f"rebin: by {rebin}, to {size}, {origin}"
    chosen = chosen.changed(line, rebin=rebin)
    if capture.response is not None:
        chosen = chosen.changed("response: the detector's timing blur is taken into account")
    # Lone photons and sharp echoes look like noise in one histogram, yet add up over the wall.
    # So never give up much more detail than the spacing of a dense scan has lost already.
    coarsest = 6 * max(min(capture.layout.spacing, max(capture.wall_size) / 31), signal.bin_length)
    period = min(spectrum.shortest_period(1), coarsest)
    blur = 0.8 * period / (2 * math.pi) if smooth is None else smooth
    # Deconvolve harder the further the signal stands above the noise, and up to finer detail.
    snr = 4 * capture.layout.spacing / period * math.sqrt(spectrum.ratio * rebin / 10)
    chosen = chosen.changed(f"noise: hides detail finer than {period * 1e3:.3g} mm of path")
    line = (
        f"smooth: by {blur * 1e3:.2g} mm, {'to suit the noise' if smooth is None else 'as given'}"
    )
    return chosen.changed(line, blur=blur, period=period, snr=round(min(max(snr, 0.3), 3.0), 2))
