"""Stanford's light-cone transform release (O'Toole et al., 2018)."""

from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.scan import scanned_array
from nloskit.io.settings import Settings

NAME = "Stanford LCT"


def recognise(container: Container) -> str | None:
    return "rect_data" if container.holds("rect_data", "width") else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    # `width` is half the wall, and the second axis runs downwards.
    draft = scanned_array(
        histograms, settings, axes="x-yt", wall_size=2 * container.number("width")
    )
    draft.bin_ps, draft.bin_is_assumed = 4, True
    return draft
