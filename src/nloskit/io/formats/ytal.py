"""y-tal's HDF5 captures, in its four time-domain layouts."""

import json
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable, decoding
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame, scene_side
from nloskit.io.settings import Settings

NAME = "y-tal"
H_FORMATS = {"UNKNOWN": 0, "T_Sx_Sy": 1, "T_Lx_Ly_Sx_Sy": 2, "T_Si": 3, "T_Li_Si": 4} | {
    "F_Sx_Sy": 10,
    "F_Lx_Ly_Sx_Sy": 11,
    "F_Si": 12,
    "F_Li_Si": 13,
}
#: Fields that y-tal has no place for; our exports keep them as JSON in its free-form `scene_info`.
EXTRAS = ("notes", "speed", "response", "spot_size")
#: y-tal needs every device's position. From here, one that is unknown lights the wall evenly.
UNKNOWN_POSITION = (0.0, 0.0, 1000.0)


def recognise(container: Container) -> str | None:
    return "H" if container.holds("H", "sensor_grid_xyz", "laser_grid_xyz") else None


def extras(container: Container) -> dict[str, Any]:
    """Return what we put in `scene_info`. Anything else there is YAML, and is never parsed."""
    text = container.text("scene_info")
    if not text.startswith('{"nloskit":'):
        return {}
    with decoding():
        kept = json.loads(text)["nloskit"]
        return {name: kept[name] for name in EXTRAS if kept[name] is not None}


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    code = container.number("H_format", 0)
    layout = next((name for name, value in H_FORMATS.items() if value == code), f"{code:g}")
    if not layout.startswith("T_"):
        raise InputError(
            f"H_format is {layout}, but only y-tal's time-domain layouts (T_...) are read. "
            "Save the capture over time, not frequency."
        )
    if len(histograms.shape) != layout.count("_") + 1:
        raise InputError(f"{histograms} does not have the axes of its H_format, {layout}.")
    draft = Draft(source=histograms, time_axis=0, fields=extras(container))
    shape, n_laser_axes = draft.scan_shape, layout.count("L")
    for end in ("laser", "sensor"):
        own = shape[:n_laser_axes] if end == "laser" and n_laser_axes else shape[n_laser_axes:]
        if end == "laser" and n_laser_axes:
            own += (1,) * n_laser_axes
        for field, name in ((end, f"{end}_grid_xyz"), (f"{end}_normal", f"{end}_grid_normals")):
            if container.holds(name):
                draft.fields[field] = fit_vectors(container.numbers(name), own, name)
        position = container.optional(name := f"{end}_xyz")
        if position is not None and not np.array_equal(position, UNKNOWN_POSITION):
            draft.fields[f"{end}_position"] = fit_vectors(position, (), name)
    draft.fields["start"] = container.number("t_start", 0.0)
    if container.holds("delta_t"):
        draft.fields["bin_length"] = container.number("delta_t")
    into_wall_frame(draft.fields, scene_side(draft.fields), settings.notes)
    draft.includes_legs = bool(container.number("t_accounts_first_and_last_bounces", 0))
    return draft
