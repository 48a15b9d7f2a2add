"""The options that any capture may take: bin width, speed, delays and scan order."""

import math

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.units import SPEED_OF_LIGHT, path_from_ps, ps_from_path
from nloskit.io.draft import Draft
from nloskit.io.settings import Settings
from nloskit.io.side_files import only_array, side_file


def calibrate(draft: Draft, settings: Settings) -> None:
    """Complete `draft` from the options, noting whatever they replace."""
    for name in ("speed", "start", "spot_size"):
        if settings.has(name):
            _override(draft, settings, name)
    speed = draft.fields.setdefault("speed", SPEED_OF_LIGHT)
    _set_bins(draft, settings, speed)
    _set_delay(draft, settings, speed)
    is_grid = len(draft.scan_shape) == 2
    if (is_grid or settings.values.get("serpentine") is False) and settings.get(
        "serpentine", draft.is_serpentine
    ):
        values = np.array(draft.histograms())
        values[1::2] = values[1::2, ::-1]
        draft.set_histograms(values)
        settings.notes.append("Reversed every other row of the serpentine scan.")


def _override(draft: Draft, settings: Settings, name: str) -> None:
    old, new = draft.fields.get(name), settings.get(name)
    if old is not None and old != new:
        settings.notes.append(f"Used the given {name.replace('_', ' ')} in place of {old:g}.")
    draft.fields[name] = new


def _set_bins(draft: Draft, settings: Settings, speed: float) -> None:
    picoseconds, given = settings.get("bin_ps"), settings.get("bin_length")
    if picoseconds and given:
        raise InputError("Give the bin width once: either --bin-ps or --bin-length.")
    if picoseconds:
        given = path_from_ps(picoseconds, speed)
    own = draft.fields.get("bin_length")
    if draft.bin_ps is not None:
        own = path_from_ps(draft.bin_ps, speed)
    if own is None:
        settings.require("bin_ps")
    elif given is None and draft.bin_is_assumed:
        settings.notes.append(
            f"Assumed this format's bins of {draft.bin_ps:g} ps; --bin-ps overrides that."
        )
    elif given is not None and not math.isclose(given, own, rel_tol=1e-6):
        settings.notes.append(
            f"Used the given bin width in place of {ps_from_path(own, speed):.4g} ps."
        )
    draft.fields["bin_length"] = given or own


def _set_delay(draft: Draft, settings: Settings, speed: float) -> None:
    if settings.has_delay and (draft.includes_legs or "delay" in draft.fields):
        settings.notes.append("Used the given delay or device positions in place of the file's.")
    ends = [end for end in ("laser", "sensor") if settings.has(f"{end}_position")]
    if settings.has("delay_map"):
        if ends:
            raise InputError("Give the delay once: either --delay-map or the devices' positions.")
        draft.delay = _read_delay_map(draft.scan_shape, settings)
    elif ends or draft.includes_legs:
        draft.fields |= {f"{e}_position": np.array(settings.get(f"{e}_position")) for e in ends}
        draft.fields["delay"] = _leg(draft, "laser") + _leg(draft, "sensor")
    if draft.delay is None:
        return
    values, unit = draft.delay
    known = np.isfinite(values)
    if not known.any():
        raise InputError("The delay of every scan point is NaN. Check the delay map.")
    if not known.all():
        draft.fields["valid"] = known & (draft.fields.get("valid", True) != 0)
        settings.notes.append(f"{(~known).sum()} scan points have no delay, and count as missing.")
    metres = {"m": 1, "ps": path_from_ps(1, speed), "bins": draft.fields["bin_length"]}[unit]
    draft.fields["delay"] = np.where(known, values, np.median(values[known])) * metres


def _read_delay_map(shape: tuple[int, ...], settings: Settings) -> tuple[np.ndarray, str]:
    settings.require("delay_unit", why="A delay map does not say its unit.")
    fitting = (tuple(n for n in shape if n != 1), (math.prod(shape),))
    with side_file("delay_map", settings.get("delay_map")) as container:
        wanted = f"one value for each point of the {' x '.join(map(str, shape))} scan"
        values = only_array(container, lambda v: v.long_axes in fitting, wanted).numbers()
    return values.reshape(shape), settings.get("delay_unit")


def _leg(draft: Draft, end: str) -> np.ndarray:
    """Return the distance from a device to each of its spots."""
    if (position := draft.fields.get(f"{end}_position")) is None:
        raise InputError(
            f"Time includes both devices' legs to the wall, but the {end}'s position is unknown. "
            f"Give --{end}-position X,Y,Z in metres."
        )
    return np.linalg.norm(draft.fields[end] - position, axis=-1)
