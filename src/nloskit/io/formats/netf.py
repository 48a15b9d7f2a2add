"""NeTF's preprocessed files: Zaragoza's names, with time zero at the wall."""

from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.formats.zaragoza import SCENE_SIDE
from nloskit.io.frame import into_wall_frame
from nloskit.io.settings import Settings

NAME = "NeTF"
_LONGEST_SECONDS = 1e-7  # deltaT is in seconds or in metres, and only its size tells which.


def recognise(container: Container) -> str | None:
    is_match = container.holds("data", "cameraGridPositions", "deltaT")
    return "data" if is_match and len(container["data"].shape) <= 3 else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=0)
    is_confocal = not container.holds("laserGridPositions")
    for end in ("laser", "sensor"):
        name = "cameraGridPositions" if is_confocal or end == "sensor" else "laserGridPositions"
        values = container.numbers(name)
        draft.fields[end] = fit_vectors(values, draft.scan_shape, name, components_first=True)
    step = container.number("deltaT")
    if is_confocal:
        step *= 2
        settings.notes.append("Doubled deltaT, which is the one-way step in NeTF's confocal files.")
    if step < _LONGEST_SECONDS:
        draft.bin_ps = step * 1e12
    else:
        draft.fields["bin_length"] = step
    into_wall_frame(draft.fields, SCENE_SIDE, settings.notes)
    return draft
