"""A detector's timing response, on a capture's bins."""

import math

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.io.settings import Settings
from nloskit.io.side_files import only_array, side_file

_MOST_BINS = 10**6


def read_response(settings: Settings, bin_ps: float) -> np.ndarray:
    """Return ``--response`` with one value for each bin of `bin_ps`, summing to one."""
    with side_file("response", settings.get("response")) as container:
        curve = (
            only_array(
                container,
                lambda v: len(v.long_axes) == 1 or v.long_axes[1:] == (2,),
                "the curve: one column, or times in picoseconds and then counts",
            )
            .numbers()
            .squeeze()
        )
        step = container.number("timebin_width_ps") if container.holds("timebin_width_ps") else None
        if curve.ndim == 2:
            gaps = np.diff(curve[:, 0])
            step, curve = float(gaps.mean()), curve[:, 1]
            if not (step > 0 and np.allclose(gaps, step, rtol=0.05, atol=0)):
                raise InputError("The times in its first column must rise in even steps.")
        if step is None:
            settings.require("response_bin_ps", why="The curve has no time axis.")
        step = settings.get("response_bin_ps", step)
        if not np.isfinite(curve).all() or curve.max() <= 0:
            raise InputError("The curve must be finite, with a peak above zero.")
        if not 1e-3 < step / bin_ps < 1e2 or len(curve) * step < bin_ps:
            raise InputError(
                f"Steps of {step:g} ps do not suit bins of {bin_ps:.4g} ps, so their unit is "
                "probably wrong. Give --response-bin-ps in picoseconds."
            )
    settings.notes.append(f"Resampled the response from bins of {step:g} ps to {bin_ps:.4g} ps.")
    return _resample(curve.clip(0), bin_ps / step)


def gaussian_response(width: float) -> np.ndarray:
    """Return a bell curve whose full width at half maximum is `width` bins."""
    if not 0 < width < _MOST_BINS:
        raise InputError(f"The timing jitter must be positive and finite; got {width:g} bins.")
    reach = math.ceil(2 * width)
    curve = np.exp(-0.5 * (np.arange(-reach, reach + 1) * FWHM_PER_SIGMA / width) ** 2)
    return curve / curve.sum()


def _resample(curve: np.ndarray, ratio: float) -> np.ndarray:
    """Integrate over bins `ratio` samples wide, one of which is centred on the peak."""
    peak = curve.argmax() + 0.5
    first, last = (round((end - peak) / ratio) for end in (0.25, len(curve) - 0.25))
    edges = peak + (np.arange(first, last + 2) - 0.5) * ratio
    if ratio < 1:  # Finer bins would make a flat top, whose first bin would pass for the peak.
        values = np.interp(edges[:-1] + ratio / 2, np.arange(len(curve)) + 0.5, curve)
    else:
        values = np.diff(np.interp(edges, np.arange(len(curve) + 1), np.r_[0, curve.cumsum()]))
    return values / values.sum()
