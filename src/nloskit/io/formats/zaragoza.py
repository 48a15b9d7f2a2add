"""The Zaragoza synthetic set: the wall is y = 0, and time includes both devices' legs."""

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame
from nloskit.io.settings import Settings

NAME = "Zaragoza"
SCENE_SIDE = (0, -1, 0)
_ENDS = {"laser": "laser", "sensor": "camera"}


def recognise(container: Container) -> str | None:
    has_points = container.holds("cameraGridPositions") or container.holds("cameraPos")
    has_bounces = container.holds("data") and len(container["data"].shape) > 3
    return "data" if has_points and has_bounces else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    def named(*names: str) -> str:
        """Return whichever of a value's present and older names the file uses."""
        return next((name for name in names if container.holds(name)), names[0])

    spots = {end: named(f"{own}GridPositions", f"{own}Pos") for end, own in _ENDS.items()}
    # From here on the axes are colour, time, bounce, then the camera's and the laser's.
    is_reversed = container.kind == "mat" or container.text("data order") == "row-major"
    if not container.holds("data order") and len(set(grid := container[spots["sensor"]].shape)) > 1:
        is_reversed = grid[0] != 3 and grid[-1] == 3
    source = histograms.reverse_axes() if is_reversed else histograms
    if len(source.shape) not in (5, 7) or source.shape[1] != container.number("t", source.shape[1]):
        raise InputError(f"{histograms} must be colour, time, bounce, and two or four scan axes.")
    draft = Draft(source=source, time_axis=1, summed=(0, 2))
    scan = draft.scan_shape
    shapes = {"sensor": (*scan[:2], 1, 1)[: len(scan)], "laser": scan[-2:]}
    for end, own in _ENDS.items():
        for field, name in (
            (end, spots[end]),
            (f"{end}_normal", named(f"{own}GridNormals", f"{own}Normal", f"{own}Norm")),
        ):
            if field == end or container.holds(name):
                values = container.numbers(name)
                draft.fields[field] = fit_vectors(
                    values.T if is_reversed else values, shapes[end], name, components_first=True
                )
        name = named(f"{own}Position", f"{own}Origin")
        draft.fields[f"{end}_position"] = fit_vectors(container.numbers(name), (), name)
    draft.fields["bin_length"] = container.number(named("deltaT", "deltat"))
    draft.fields["start"] = container.number("t0", 0.0)
    into_wall_frame(draft.fields, SCENE_SIDE, settings.notes)
    draft.includes_legs = True
    return draft
