"""The aligned captures that NLOST, USM and LFE evaluate on: one bare cube and no constants."""

from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.scan import assumed_wall, scanned_array
from nloskit.io.settings import Settings

NAME = "NLOST"
#: Copies of Stanford's f-k captures keep that release's order; the authors' own are swapped.
_AXES = {"final_meas": "yxt", "measlr": "yxt", "data": "xyt"}
_OWN_SHAPE = (128, 128, 512)


def recognise(container: Container) -> str | None:
    if container.kind != "mat":
        return None
    cubes = [name for name, variable in container.variables.items() if len(variable.shape) == 3]
    if cubes in (["final_meas"], ["measlr"]):
        return cubes[0]
    # Anyone might call an array `data`, so that takes the exact published form.
    is_own = [*container.variables] == ["data"] and container["data"].shape == _OWN_SHAPE
    return "data" if is_own else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    wall = assumed_wall(settings, 2.0, "the NLOST and USM captures")
    draft = scanned_array(histograms, settings, axes=_AXES[histograms.name], wall_size=wall)
    draft.bin_ps, draft.bin_is_assumed = 32, True
    return draft
