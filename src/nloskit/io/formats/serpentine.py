"""The raw serpentine scans of the general-NLOS release: counts, spots and wall peaks."""

import math

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame
from nloskit.io.settings import Settings

NAME = "raw serpentine scan"


def recognise(container: Container) -> str | None:
    return "counts" if container.holds("counts", "laserpoints", "detectpoints") else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    shape = container["laserpoints"].shape[:-1]
    n_points = math.prod(shape)
    if len(shape) != 2 or len(histograms.shape) != 2 or histograms.shape[0] < n_points:
        raise InputError(f"{histograms} needs a row for each of {container['laserpoints']}.")
    rows = histograms.read()
    if n_stray := np.count_nonzero(rows[n_points:].any(axis=1)):
        settings.notes.append(f"Left out {n_stray} row(s) of counts after the scan's last point.")
    draft = Draft(source=histograms, time_axis=-1, bin_ps=32, bin_is_assumed=True)
    draft.set_histograms(rows[:n_points].reshape(*shape, -1))
    draft.is_serpentine = True
    for end, name in (("laser", "laserpoints"), ("sensor", "detectpoints")):
        draft.fields[end] = fit_vectors(container.numbers(name), shape, name)
    into_wall_frame(draft.fields, (0, 0, 1), settings.notes)
    if not settings.has_delay:
        if any(not container.holds(n) or container[n].shape != shape for n in ("peak1", "peak2")):
            raise InputError(
                "Its timing is raw, so it needs peak1.mat and peak2.mat beside it, each with a "
                "bin for every scan point; or give --delay-map."
            )
        # Each peak is one spot's round trip; a histogram travels half of each. A peak lies
        # in the middle of its bin.
        draft.delay = (container.numbers("peak1") + container.numbers("peak2")) / 2 + 0.5, "bins"
    return draft
