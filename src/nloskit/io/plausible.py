"""Check the units of what a file and its options say."""

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.plausible import check_bin_length, check_wall_size
from nloskit.io.draft import Draft
from nloskit.io.frame import spots_of
from nloskit.io.settings import Settings


def check_units(draft: Draft, settings: Settings) -> None:
    length, speed = draft.fields["bin_length"], draft.fields["speed"]
    is_given = settings.has("bin_ps", "bin_length", "speed")
    if is_given or not draft.is_own:
        check_bin_length(length, speed, is_given=is_given)
    if draft.is_own and not settings.has_delay:
        return
    start = draft.fields.get("start", 0.0)
    end = start + draft.n_bins * length
    size = float(np.ptp(spots_of(draft.fields), axis=0).max())
    mend = "Give --wall-size in metres."
    if not settings.has("wall_size"):
        mend = "Coordinates must be metres; --units 0.001 converts --points in millimetres."
    check_wall_size(size, end, mend, is_given=settings.has("wall_size", "points", "units"))
    delay = draft.fields.get("delay")
    if (0 if delay is None else np.min(delay)) >= end:
        raise InputError(
            f"The histograms end at {end:.3g} m of path, before light leaves the wall. "
            "Check --start, --delay-unit and the devices' positions."
        )
