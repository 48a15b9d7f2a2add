"""Find an unknown time offset."""

import dataclasses
from functools import cache
from typing import Any

import numpy as np

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.methods.surface.surfel import rough_fit
from nloskit.physics.reflectance import DIFFUSE, Reflectance
from nloskit.prepare.align import wall_delay
from nloskit.prepare.choice import choose
from nloskit.prepare.counts import Counts

_FITTED, _JUDGED = 128, 400  # Histograms.
_LAST_STEP = 3  # Bins between the last trials; closer ones differ by chance alone.


def find_time_offset(capture: Capture, **settings: Any) -> float:
    """Return the path in metres to subtract from all times; `settings` are the preparation's.

    If the wall's own return was recorded, that is time zero. If not, it is the offset at which
    a surface explains the counts best. Sharpness would not do: a curved surface acts as a lens,
    and is sharpest far from where it is.
    """
    preparation, calibrated = choose(capture, **settings)
    wall = wall_delay(calibrated, only_if_plain=False)
    given = settings.get("time_offset") or 0.0
    if wall is not None and float(wall.median()) < preparation.gate:
        return given + float(wall.median())
    return given + _most_likely(preparation.counts(calibrated))


def _most_likely(counts: Counts) -> float:
    known, withheld = counts.split(0.5 if len(counts.histograms) > 2 * _FITTED else 0.2)
    known, withheld, capture = known.thinned(_FITTED), withheld.thinned(_JUDGED), counts.capture
    latest = capture.start + 0.1 * (capture.end - capture.start)

    @cache
    def trial(offset: float, law: Reflectance | None) -> tuple[float, Reflectance]:
        if offset >= latest:
            return np.inf, DIFFUSE
        model = rough_fit(_earlier(known, offset), law=law)
        return float(model.misfit(_earlier(withheld, offset)).mean()), model.law

    def misfit(offset: float) -> float:
        return trial(offset, law)[0]

    # Walk downhill in long steps, then close in.
    best, step, law = 0.0, max(capture.wall_size) / 8, DIFFUSE
    for _ in range(16):
        best, last = min((best, best - step, best + step), key=misfit), best
        if best == last:
            break
    else:
        raise InputError("--autofocus finds no best time offset. Give --time-offset instead.")
    while step > 2 * _LAST_STEP * capture.bin_length:
        step /= 2
        best = min((best, best - step, best + step), key=misfit)
    # A wrong reflectance would be made up for by a wrong distance.
    if trial(best, None)[0] < 0.95 * misfit(best):
        law = trial(best, None)[1]
        best = min((best, best - step, best + step), key=misfit)
    offsets = [o for k in (-2, -1, 0, 1, 2) if np.isfinite(misfit(o := best + k * step))]
    curve, slope, _ = np.polyfit(np.array(offsets) - best, np.log(list(map(misfit, offsets))), 2)
    return best + float(np.clip(-slope / (2 * curve), -step, step)) if curve > 0 else best


def _earlier(counts: Counts, offset: float) -> Counts:
    capture = counts.capture.replace(start=counts.capture.start - offset)
    return dataclasses.replace(counts, capture=capture)
