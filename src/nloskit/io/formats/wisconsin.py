"""Wisconsin's phasor-field releases: a scanned laser and one sensor spot."""

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame, scene_side
from nloskit.io.scan import scanned_array
from nloskit.io.settings import Settings

NAME = "Wisconsin"
_LAYOUTS = (
    ("dataset/data", "dataset/laserPos", "dataset/cameraPos"),
    ("rect_data", "ts", "sampling_spacing", "SPAD_index"),
    ("total_rect_data", "ts", "camera_pos", "laser_pos"),
    ("u_total", "omega_space"),
)


def recognise(container: Container) -> str | None:
    return next((names[0] for names in _LAYOUTS if container.holds(*names)), None)


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    if histograms.name == "u_total":
        raise InputError(
            "This is Wisconsin's frequency cube, which is not read. Open the time-domain file."
        )
    if histograms.name == "dataset/data":
        return _read_2019(container, histograms, settings)
    read_scan = _read_2020 if histograms.name == "rect_data" else _read_rsd
    draft = read_scan(container, histograms, settings)
    draft.bin_ps = container.number("ts") * 1e12
    return draft


def _read_2019(container: Container, histograms: Variable, settings: Settings) -> Draft:
    if len(histograms.long_axes) != 2:
        raise InputError(f"{histograms} must be laser spots by time, for one sensor spot.")
    single = tuple(axis for axis, n in enumerate(histograms.shape) if n == 1)
    draft = Draft(source=histograms, time_axis=-1, summed=single, includes_legs=True)
    if draft.n_bins != container.number("dataset/t", draft.n_bins):
        raise InputError(f"The last axis of {histograms} is not as long as dataset/t says.")
    for end, own in (("laser", "dataset/laser"), ("sensor", "dataset/camera")):
        for field, name in ((end, "Pos"), (f"{end}_position", "Origin")):
            shape = draft.scan_shape if field == end else ()
            draft.fields[field] = fit_vectors(container.numbers(own + name), shape, own + name)
    # The devices are on the scene's side, whichever way the file's normals point.
    into_wall_frame(draft.fields, scene_side(draft.fields), settings.notes)
    draft.fields["bin_length"] = container.number("dataset/deltat")
    draft.fields["start"] = container.number("dataset/t0", 0.0)
    return draft


def _read_2020(container: Container, histograms: Variable, settings: Settings) -> Draft:
    shape, index = np.array(histograms.shape[:2]), container.numbers("SPAD_index").ravel() - 1
    if len(histograms.shape) != 3 or index.shape != (2,):
        raise InputError(f"{histograms} must be x, y and time, with two values in SPAD_index.")
    wall = tuple((shape - 1) * container.number("sampling_spacing"))
    draft = scanned_array(histograms, settings, axes="xyt", wall_size=wall)
    if not settings.has("sensor_spot"):
        grid = draft.fields["sensor"]
        steps = np.stack([grid[1, 0] - grid[0, 0], grid[0, 1] - grid[0, 0]])
        draft.fields["sensor"] = grid[0, 0] + index @ steps
        settings.notes.append("Counted SPAD_index from 1; --sensor-spot overrides that.")
    return draft


def _read_rsd(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=-1)
    for end, name in (("laser", "camera_pos"), ("sensor", "laser_pos")):  # The file swaps them.
        draft.fields[end] = fit_vectors(container.numbers(name), draft.scan_shape, name)
    into_wall_frame(draft.fields, (0, 0, 1), settings.notes)
    return draft
