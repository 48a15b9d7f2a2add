"""Refuse sizes that only a wrong unit explains. Limits are in path, so they hold at any speed."""

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.units import ps_from_path
from nloskit.io.draft import Draft
from nloskit.io.frame import spots_of
from nloskit.io.settings import Settings

_BIN_LENGTHS = (1e-4, 0.5)
_WALL_SIZES = (0.01, 30.0)
_LARGE_WALL = 10.0
_SLACK_FOR_FILES = 10  # A format fixes its units, so its values get the benefit of more doubt.


def check_units(draft: Draft, settings: Settings) -> None:
    length, speed = draft.fields["bin_length"], draft.fields["speed"]
    is_given = settings.has("bin_ps", "bin_length", "speed")
    if (is_given or not draft.is_own) and not _within(length, _BIN_LENGTHS, is_given):
        low, high = (ps_from_path(limit, speed) for limit in _BIN_LENGTHS)
        raise InputError(
            f"A bin width of {ps_from_path(length, speed):.3g} ps ({length:.3g} m of path) is "
            f"probably in the wrong unit. Give --bin-ps in picoseconds ({low:.2g} to {high:.4g}) "
            "or --bin-length in metres ({:g} to {:g}); for sound, --speed too.".format(
                *_BIN_LENGTHS
            )
        )
    if draft.is_own and not settings.has_delay:
        return
    start = draft.fields.get("start", 0.0)
    end = start + draft.n_bins * length
    size = float(np.ptp(spots_of(draft.fields), axis=0).max())
    is_given = settings.has("wall_size", "points", "units")
    dwarfs_scene = is_given and size > max(_LARGE_WALL, 2 * end)
    if dwarfs_scene or (size and not _within(size, _WALL_SIZES, is_given)):
        mend = "Give --wall-size in metres."
        if not settings.has("wall_size"):
            mend = "Coordinates must be metres; --units 0.001 converts --points in millimetres."
        raise InputError(f"A wall size of {size:.4g} m is probably in the wrong unit. {mend}")
    delay = draft.fields.get("delay")
    if (0 if delay is None else np.min(delay)) >= end:
        raise InputError(
            f"The histograms end at {end:.3g} m of path, before light leaves the wall. "
            "Check --start, --delay-unit and the devices' positions."
        )


def _within(value: float, limits: tuple[float, float], is_given: bool) -> bool:
    slack = 1 if is_given else _SLACK_FOR_FILES
    return limits[0] / slack <= value <= limits[1] * slack
