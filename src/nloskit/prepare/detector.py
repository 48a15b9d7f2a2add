"""Undo what the detector did: missing points, pile-up and timing blur."""

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.physics.spectral import padded_length

_SURELY_SOME = 20  # Expected photons at which an empty histogram cannot be chance.
_MOST_PHOTONS = 30_000
_RESPONSE_FLOOR = 0.03  # Share of the response's peak power below which nothing is restored.


def mark_missing(capture: Capture) -> tuple[Capture, str | None]:
    """Zero, and mark as not valid, the histograms that hold NaN or that are dead.

    Returns the capture and a line that says how many there were, if any.
    """
    histograms = capture.histograms
    totals = histograms.detach().sum(-1).cpu()
    flagged = capture.per_histogram("valid")
    flagged = torch.zeros_like(totals, dtype=torch.bool) if flagged is None else ~flagged
    broken = ~totals.isfinite() & ~flagged
    empty = ~histograms.any(-1).cpu() & ~flagged
    lit = ~(flagged | broken | empty)
    if not lit.any():
        raise InputError(
            "There is no signal: every histogram is all zeros, NaN or marked as missing. "
            "Check that this is the right file and variable."
        )
    if empty.any():
        # Darkness sets in gradually. A gap between zero and all the rest is the detector's.
        dim, typical = totals[lit].abs().float().quantile(torch.tensor([0.02, 0.5]))
        empty &= dim > typical / 50 and (dim >= _SURELY_SOME or not are_counts(histograms[lit]))
    causes = {"marked as missing": flagged, "with NaN or infinity": broken, "dead": empty}
    missing = flagged | broken | empty
    if not missing.any():
        return capture, None
    valid = ~missing.view(capture.scan_shape)
    transients = capture.transients.where(valid[..., None].to(histograms.device), 0)
    counted = ", ".join(
        f"{int(which.sum())} {cause}" for cause, which in causes.items() if which.any()
    )
    line = f"missing: left out {int(missing.sum())} of {len(missing)} scan points ({counted})"
    return capture.replace(transients=transients, valid=valid), line


def valid_points(capture: Capture) -> Capture:
    """Return the valid histograms on one axis, in an order that follows from their spots alone."""
    (_, laser), (sensors, sensor) = capture.layout.spots
    order, valid = (
        (laser * len(sensors) + sensor).argsort(stable=True),
        capture.per_histogram("valid"),
    )
    return (
        capture.flatten()
        .select(order if valid is None else order[valid[order]])
        .replace(valid=None)
    )


def are_counts(histograms: Tensor) -> bool:
    """Tell whether the values of ``(n, t)`` histograms are whole numbers, none negative."""
    sample = histograms[:: len(histograms) // 256 + 1]
    return bool((sample == sample.round()).all() and 0 <= sample.min() <= sample.max() <= 2**24)


def photon_value(histograms: Tensor) -> float:
    """Return the value of one photon in ``(n, t)`` histograms that were scaled or resampled.

    Counting noise has a variance of that value times the mean. Data without noise is given
    `_MOST_PHOTONS` a histogram, which stands for what no model gets right.
    """
    sample = histograms[:: len(histograms) // 1024 | 1].double()
    level = (sample[:, 2:] + sample[:, 1:-1] + sample[:, :-2]) / 3
    lit = level > level[level > 0].mean() if (level > 0).any() else level == 0
    # The median of a squared normal deviate is 0.455; it ignores the signal's sharp edges.
    variance = (sample.diff(n=2)[lit] ** 2 / 6 / level[lit].clamp(min=1e-300)).median() / 0.455
    return max(float(variance.nan_to_num()), float(sample.abs().sum(-1).mean()) / _MOST_PHOTONS)


def undo_pile_up(capture: Capture, pulses: float) -> Capture:
    """Apply Coates's correction, for a detector that records one photon a pulse at most."""
    counts = capture.transients.double()
    waiting = pulses - (counts.cumsum(-1) - counts)
    if (counts >= waiting).any():
        raise InputError(
            f"--pile-up must be the number of laser pulses per scan point, which is more than "
            f"the fullest histogram's {float(counts.sum(-1).max()):.0f} photons; got {pulses:g}."
        )
    rates = -pulses * torch.log1p(-counts / waiting)
    return capture.replace(transients=rates.to(capture.transients))


def undo_response(histograms: Tensor, response: Tensor) -> Tensor:
    """Deconvolve ``(..., t)`` by a timing response whose peak is zero delay (Wiener filter)."""
    n_bins = histograms.shape[-1]
    n_fft = padded_length(n_bins + 2 * len(response))
    centred = torch.nn.functional.pad(response / response.sum(), (0, n_fft - len(response)))
    spectrum = torch.fft.rfft(centred.roll(-int(response.argmax())).to(histograms))
    inverse = (1 + _RESPONSE_FLOOR) * spectrum.conj() / (spectrum.abs() ** 2 + _RESPONSE_FLOOR)
    return torch.fft.irfft(torch.fft.rfft(histograms, n_fft) * inverse)[..., :n_bins]
