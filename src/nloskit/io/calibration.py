"""The options that any capture may take: bin width, delays, response."""

import math

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.units import SPEED_OF_LIGHT, path_from_ps, ps_from_path
from nloskit.io.draft import Draft
from nloskit.io.response import read_response
from nloskit.io.settings import Settings
from nloskit.io.side_files import only_array, side_file


def calibrate(draft: Draft, settings: Settings) -> None:
    """Complete `draft` from the options, noting whatever they replace."""
    for name in ("speed", "start", "spot_size"):
        if settings.has(name):
            _override(draft, settings, name, settings.get(name))
    speed = draft.fields.setdefault("speed", SPEED_OF_LIGHT)
    _set_bins(draft, settings, speed)
    _set_delay(draft, settings, speed)
    if settings.has("response"):
        bin_ps = ps_from_path(draft.fields["bin_length"], speed)
        _override(draft, settings, "response", read_response(settings, bin_ps))
    if len(draft.scan_shape) == 2 and settings.get("serpentine"):
        values = np.array(draft.histograms())
        values[1::2] = values[1::2, ::-1]
        draft.set_histograms(values)
        settings.notes.append("Reversed every other row of the serpentine scan.")
    elif settings.values.get("serpentine") is False:
        settings.get("serpentine")


def _override(draft: Draft, settings: Settings, name: str, value: object) -> None:
    old = draft.fields.get(name)
    if old is not None and not np.array_equal(old, np.asarray(value)):
        was = f", {old:g}" if np.ndim(old) == 0 else ""
        settings.notes.append(
            f"Used the given {name.replace('_', ' ')} in place of the file's{was}."
        )
    draft.fields[name] = value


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
    ends = [end for end in ("laser", "sensor") if settings.has(f"{end}_position")]
    if ends and settings.has("delay_map"):
        raise InputError("Give the delay once: either --delay-map or the devices' positions.")
    if ends:
        if draft.fields.get("delay") is not None:
            settings.notes.append("Used the given device positions in place of the file's delay.")
        draft.fields |= {
            f"{end}_position": np.array(settings.get(f"{end}_position")) for end in ends
        }
        draft.add_device_legs()
    elif settings.has("delay_map"):
        settings.require("delay_unit", why="A delay map does not say its unit.")
        metres = {"m": 1, "ps": path_from_ps(1, speed), "bins": draft.fields["bin_length"]}
        shape = draft.scan_shape
        fitting = (tuple(n for n in shape if n != 1), (math.prod(shape),))
        with side_file("delay_map", settings.get("delay_map")) as container:
            wanted = f"one value for each point of the {' x '.join(map(str, shape))} scan"
            delay = only_array(container, lambda v: v.long_axes in fitting, wanted).numbers()
        _override(
            draft, settings, "delay", delay.reshape(shape) * metres[settings.get("delay_unit")]
        )
    delay = draft.fields.get("delay")
    if delay is not None and not draft.is_own and not (known := np.isfinite(delay)).all():
        draft.fields |= {"valid": known, "delay": np.where(known, delay, np.nanmedian(delay))}
        settings.notes.append(f"{(~known).sum()} scan points have no delay, and count as missing.")
