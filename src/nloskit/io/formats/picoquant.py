"""PicoQuant .ptu scans: lines of pixels, with the frames summed."""

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.scan import scanned_array
from nloskit.io.settings import Settings

NAME = "PicoQuant"


def recognise(container: Container) -> str | None:
    if container.kind != "ptu":
        return None
    if not (channels := _channels(container)):
        raise InputError("The file holds no photons. Check the detector, and record it again.")
    return f"channel{channels[0]}"


def _channels(container: Container) -> list[int]:
    return [int(name[7:]) for name in container.variables if name.startswith("channel")]


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    channels = _channels(container)
    active = f"Photons arrived on channel {' and '.join(map(str, channels))}."
    needed = ["channel"] * (len(channels) > 1) + ["wall_size"] * (not settings.has("points"))
    settings.require(*needed, why=active, channel=channels[0])
    channel = settings.get("channel", channels[0])
    if channel not in channels:
        raise InputError(f"--channel {channel} is empty. {active}")
    draft = scanned_array(container[f"channel{channel}"], settings, axes="yxt", wall_size=None)
    draft.bin_ps = container.number("bin_ps")
    settings.notes.append(f"Summed {container.number('frames'):g} frame(s) of channel {channel}.")
    if not settings.has("axes", "points"):
        settings.notes.append("Took lines to run along +x and to step up; --axes overrides yxt.")
    return draft
