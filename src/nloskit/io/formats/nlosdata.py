"""The NLOSDATA struct of Ahn et al., 2019, whose wall faces -z from z = target_dist."""

import math

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame
from nloskit.io.settings import Settings

NAME = "NLOSDATA"


def recognise(container: Container) -> str | None:
    needed = (f"NLOSDATA/{name}" for name in ("transient", "l", "s", "delta"))
    return "NLOSDATA/transient" if container.holds(*needed) else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=-1)
    shape = draft.scan_shape
    lasers, sensors = container["NLOSDATA/l"], container["NLOSDATA/s"]
    if lasers.size == sensors.size == 3 * math.prod(shape):
        shapes = shape, shape
    elif len(shape) == 2:  # Every laser spot with every sensor spot.
        shapes = (shape[0], 1), (shape[1],)
    else:
        raise InputError(f"{histograms} does not fit {lasers} and {sensors}.")
    for end, spots, own in zip(("laser", "sensor"), (lasers, sensors), shapes, strict=True):
        draft.fields[end] = fit_vectors(spots.numbers(), own, spots.name)
    times = container.optional("NLOSDATA/times")
    draft.fields["start"] = 0.0 if times is None else times.flat[0]
    draft.fields["bin_length"] = container.number("NLOSDATA/delta")
    # The object is round the origin, so that is the scene's side of the wall.
    wall = np.mean(draft.fields["sensor"][..., 2])
    into_wall_frame(draft.fields, (0, 0, -1 if wall > 0 else 1), settings.notes)
    return draft
