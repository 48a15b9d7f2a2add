"""A detector's timing response as it was measured."""

import re
from dataclasses import dataclass

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container
from nloskit.io.settings import Settings
from nloskit.io.side_files import only_array, side_file

_PICOSECONDS = {"ps": 1.0, "ns": 1e3, "us": 1e6, "ms": 1e9, "s": 1e12}
_WANTED = "the curve: one column, or times in picoseconds and then counts"


@dataclass(frozen=True)
class Curve:
    counts: np.ndarray
    step_ps: float


def read_response(settings: Settings, bin_ps: float) -> Curve:
    """Return the curve that ``--response`` gives for a capture with bins of `bin_ps`."""
    with side_file("response", settings.get("response")) as container:
        found = only_array(
            container, lambda v: v.long_axes[1:] in ((), (2,)) and v.size > 1, _WANTED
        )
        counts = found.numbers().squeeze()
        step = container.number("timebin_width_ps") if container.holds("timebin_width_ps") else None
        if counts.ndim == 2:
            gaps = np.diff(counts[:, 0])
            unit, counts = _ps_per_unit(container), counts[:, 1]
            step = unit and float(gaps.mean()) * unit
            if not (gaps.min() > 0 and np.allclose(gaps, gaps.mean(), rtol=0.1, atol=0)):
                raise InputError("The times in its first column must rise in even steps.")
        if step is None:
            settings.require("response_bin_ps", why="The curve has no time axis in a known unit.")
        step = settings.get("response_bin_ps", step)
        if not np.isfinite(counts).all() or counts.max() <= 0:
            raise InputError("The curve must be finite, with a peak above zero.")
        if not bin_ps / len(counts) < step < 100 * bin_ps:
            raise InputError(
                f"Steps of {step:g} ps do not suit bins of {bin_ps:.4g} ps, so their unit is "
                "probably wrong. Give --response-bin-ps in picoseconds."
            )
    settings.notes.append(f"Resampled the response from bins of {step:g} ps to {bin_ps:.4g} ps.")
    return Curve(counts, step)


def _ps_per_unit(container: Container) -> float | None:
    """Return the unit that the header gives the first column; None if it only counts bins."""
    cells = container["header"].read()[:, 0].tolist() if container.holds("header") else []
    words = re.findall(r"[a-z]+", " ".join(cells).lower())
    if {"bin", "index", "channel"} & {*words} and not {*_PICOSECONDS} & {*words}:
        return None
    return next((_PICOSECONDS[word] for word in words if word in _PICOSECONDS), 1.0)
