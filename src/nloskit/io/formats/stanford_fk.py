"""Stanford's f-k release (Lindell et al., 2019): raw counts, and the wall return in `tofgrid`."""

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.scan import assumed_wall, scanned_array
from nloskit.io.settings import Settings

NAME = "Stanford f-k"
_RAW_SHAPES = ((512, 512, 2048), (128, 128, 2048))


def recognise(container: Container) -> str | None:
    if not container.holds("meas"):
        return None
    return "meas" if container.holds("tofgrid") or container["meas"].shape in _RAW_SHAPES else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    if len(histograms.long_axes) > 3:
        raise InputError(
            f"{histograms} has a frame axis, which is not read. Save a frame per file."
        )
    wall = None
    if container.holds("pos"):
        settings.require(
            "points", why="calibration.mat gives a curved wall in the scanner's frame."
        )
    else:
        wall = assumed_wall(settings, 2.0, "Stanford's f-k captures")
    draft = scanned_array(histograms, settings, axes="yxt", wall_size=wall)
    draft.bin_ps, draft.bin_is_assumed = 32, True
    if settings.has_delay:
        return draft
    if container.holds("tofgrid"):
        if container["tofgrid"].long_axes != draft.scan_shape:
            raise InputError(
                f"{container['tofgrid']} does not fit {histograms}. Use its own tof.mat."
            )
        draft.delay = container.numbers("tofgrid").reshape(draft.scan_shape), "ps"
    elif not settings.has("start"):
        raise InputError(
            "This looks like a raw Stanford f-k capture, which needs its tof.mat beside it. "
            "If time zero is the wall already, give --start 0."
        )
    return draft
