"""Put time zero at the wall."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.physics.timing import Retime
from nloskit.prepare.profile import Profile

_PULSE = 0.05  # Metres of path: a wall return this near to zero is aligned already.
_CLEAR = 0.3  # Metres of path after which the wall's return has died down.
_DWARFS = 8


def alignment(capture: Capture) -> Retime | None:
    """Return the operator that removes `capture.delay` and negative times, if there are any."""
    delay = capture.per_histogram("delay")
    if delay is None and capture.start >= 0:
        return None
    zeros = torch.zeros(capture.layout.n_pairs, dtype=torch.float64)
    retime = Retime(
        start=capture.start,
        n_bins=capture.n_bins,
        bin_length=capture.bin_length,
        delay=zeros if delay is None else delay,
        offset=zeros,
    )
    if retime.n_bins < 2:
        raise InputError(
            "The histograms end before the light reaches the wall. Check the start of the time "
            "axis, the delay and the device positions, which are all in metres."
        )
    job = f"Aligning {capture.layout.n_pairs} histograms to {retime.n_bins} bins"
    mend = "Check the delay's unit, or read less with --stride or --keep-bins."
    require_memory(4 * capture.layout.n_pairs * retime.n_bins, job, mend, capture.transients.device)
    return retime


def align(capture: Capture) -> Capture:
    """Return `capture` with its delay applied, and with no time before zero."""
    retime = alignment(capture)
    if retime is None:
        return capture
    transients = retime(capture.histograms).view(*capture.scan_shape, -1)
    return capture.replace(transients=transients, start=retime.start, delay=None)


def aligned_geometry(capture: Capture, retime: Retime | None) -> Capture:
    """Return what `align` would, given its `alignment`, with blank counts of no size."""
    start, n_bins = (retime.start, retime.n_bins) if retime else (capture.start, capture.n_bins)
    blank = capture.transients.new_zeros(()).expand(*capture.scan_shape, n_bins)
    return capture.replace(transients=blank, start=start, delay=None)


def like_timing(like: Capture, histograms: Callable[[Capture], Tensor]) -> Capture:
    """Return a capture with the geometry and the raw timing of `like`.

    `histograms` is given that geometry with time zero at the wall, and returns ``(n, t)``.
    """
    job = f"A capture of {like.layout.n_pairs} histograms"
    require_memory(24 * like.transients.numel(), job, "Give --like a smaller scan.")
    retime = alignment(like)
    values = histograms(aligned_geometry(like, retime))
    values = values if retime is None else retime.to(values.device).adjoint(values)
    return like.replace(
        transients=values.view(like.transients.shape), valid=None, truth=None, notes=()
    )


def wall_delay(capture: Capture, *, only_if_plain: bool) -> Tensor | None:
    """Return the path at which each histogram's wall return, its highest peak, arrives.

    With `only_if_plain`, return None unless those peaks can be nothing but a late wall return.
    """
    histograms = capture.histograms.detach()
    peak = histograms.argmax(-1, keepdim=True)
    steps = torch.arange(-2, 3, device=peak.device)
    nearby = histograms.gather(1, (peak + steps).clamp(0, capture.n_bins - 1)).double()
    weights = (nearby - nearby[:, 2:3] / 4).clamp(min=0)
    centre = peak[:, 0] + ((weights * steps).sum(1) / weights.sum(1)).nan_to_num()
    delay = capture.start + (centre.cpu() + 0.5) * capture.bin_length
    lit = nearby[:, 2].cpu() > 0
    delay[~lit] = delay[lit].median()
    if only_if_plain and not _is_late_wall_return(capture, delay, lit):
        return None
    return delay.view(capture.scan_shape)


def _is_late_wall_return(capture: Capture, delay: Tensor, lit: Tensor) -> bool:
    """Tell the wall's return from a small hidden object, which also makes one sharp peak."""
    if (
        not capture.is_confocal
        or lit.sum() < 16
        or delay.median() < 2 * capture.bin_length + _PULSE
    ):
        return False
    rows = lit.nonzero()[:: int(lit.sum()) // 1024 | 1, 0]
    sample, delay = capture.flatten().select(rows), delay[rows]
    # It dwarfs all else in nearly every histogram,
    histograms = sample.histograms.detach().cpu()
    histograms = histograms - histograms.median(-1, keepdim=True).values
    beside = histograms.where((sample.paths - delay[:, None]).abs() > _CLEAR, 0).amax(-1)
    if (histograms.amax(-1) > _DWARFS * beside).double().mean() < 0.9:
        return False
    # the scene's own return rises after it,
    after = align(sample.replace(delay=delay))
    profile = Profile.of(after, after.histograms.detach())
    if not (
        profile.mean - np.minimum.accumulate(profile.mean) > 6 * profile.error + 0.2 * profile.mean
    ).any():
        return False
    # and its time has no minimum on the wall, as a hidden object's has opposite that object.
    points = sample.layout.midpoints[:, :2] - sample.layout.midpoints[:, :2].mean(0)
    design = torch.cat([torch.ones_like(delay)[:, None], points, points.square().sum(1, True)], 1)
    fit = torch.linalg.lstsq(design, delay[:, None], driver="gelsd").solution[:, 0]
    radius = points.norm(dim=1).max()
    bowl = fit[3] * radius**2 > capture.bin_length and fit[1:3].norm() < 3 * fit[3] * radius
    return not bowl
