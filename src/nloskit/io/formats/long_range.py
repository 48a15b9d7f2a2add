"""The 1.43 km captures of Wu et al., 2021, which state their timing jitter and spot blur."""

from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.scan import scanned_array
from nloskit.io.settings import Settings

NAME = "USTC long range"
_SIGMA_PER_RADIUS = 0.05 / 0.14  # What the authors' blur makes of their radius.


def recognise(container: Container) -> str | None:
    return "sig_in" if container.holds("sig_in", "timeRes", "width") else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = scanned_array(histograms, settings, axes="xyt", wall_size=2 * container.number("width"))
    draft.bin_ps = container.number("timeRes") * 1e12
    if (radius := container.number("radius", 0.0)) > 0:
        draft.fields["spot_size"] = radius * _SIGMA_PER_RADIUS * FWHM_PER_SIGMA
    if (jitter := container.number("pulsewidth", 0.0)) > 0 and not settings.has("response"):
        draft.jitter_ps = jitter
        settings.notes.append(f"Read pulsewidth as a timing jitter of {jitter:.0f} ps.")
    return draft
