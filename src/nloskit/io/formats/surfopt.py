"""Stanford's LCT captures as the point lists of Tsai et al., 2019."""

from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import into_wall_frame
from nloskit.io.settings import Settings

NAME = "point list"


def recognise(container: Container) -> str | None:
    return "transient" if container.holds("transient", "lighting") else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=-1, bin_ps=4, bin_is_assumed=True)
    spots = fit_vectors(container.numbers("lighting"), draft.scan_shape, "lighting")
    draft.fields |= {"laser": spots, "sensor": spots}
    into_wall_frame(draft.fields, (0, 0, 1), settings.notes)
    return draft
