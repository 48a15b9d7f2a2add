"""The options of one load: which were used, which are missing, and what was assumed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.io.options import BY_NAME, LOAD_OPTIONS
from nloskit.io.sidecar import find_sidecar, read_sidecar

#: Ways to say the same thing: one given directly replaces all of them in a settings file.
_ALTERNATIVES = ({"bin_ps", "bin_length"}, {"wall_size", "points"}, {"wall_size", "units"})
_WHEN_MISSING = {
    "axes": ("--axes", "--axes {axes}"),
    "wall_size": ("--wall-size (full width in metres)", "--wall-size 1.0"),
    "bin_ps": ("--bin-ps (or --bin-length in metres)", "--bin-ps 32"),
    "points": ("--points (or, for a grid, --scan-shape and --wall-size)", "--points points.csv"),
    "units": ("--units DEPTH,LATERAL (metres per grid index)", "--units 0.01,0.02"),
    "channel": ("--channel", "--channel {channel}"),
    "delay_unit": ("--delay-unit (m, ps or bins)", "--delay-unit ps"),
    "response_bin_ps": ("--response-bin-ps (the response's bin width)", "--response-bin-ps 4"),
}


class Settings:
    """Checked load options. Reading one marks it as used, so that none is silently ignored."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        arrays = {name: value for name, value in given.items() if _is_array(name, value)}
        self.values = check(LOAD_OPTIONS, {**given, **dict.fromkeys(arrays)}, "load") | arrays
        self.notes: list[str] = []
        self._used: set[str] = set()

    def add_sidecar(self, path: Path, *, shared: bool = True) -> None:
        """Fill in what was not given from the settings file of `path`, if it has one."""
        file = self.get("settings") or find_sidecar(path, shared=shared)
        if file is None:
            if passed_over := find_sidecar(path):
                self.notes.append(f"Did not use {passed_over.name}: this file describes itself.")
            return
        replaced = {*self.values}.union(*(same for same in _ALTERNATIVES if same & {*self.values}))
        found = {name: v for name, v in read_sidecar(file).items() if name not in replaced}
        self.values |= found
        if found:
            self.notes.append(f"Took {', '.join(found)} from {file.name}.")

    def has(self, *names: str) -> bool:
        """Whether any of these options was given."""
        return any(name in self.values for name in names)

    def get(self, name: str, default: Any = None) -> Any:
        self._used.add(name)
        return self.values.get(name, default)

    @property
    def has_delay(self) -> bool:
        return self.has("delay_map", "laser_position", "sensor_position")

    def require(
        self, *names: str, why: str = "The file does not say enough.", **example: object
    ) -> None:
        """Raise one error that lists whichever of these options are missing."""
        given = {*self.values, *(["bin_ps"] if self.has("bin_length") else [])}
        missing = [_WHEN_MISSING[name] for name in names if name not in given]
        if missing:
            wanted, examples = zip(*missing, strict=True)
            raise InputError(
                f"{why} Give {' and '.join(wanted)}.\n"
                f"For example: {' '.join(examples).format(**example)}. "
                "The same keys work in nlos.toml beside the data."
            )

    def refuse_unused(self, what: str) -> None:
        """Raise `InputError` if an option has had no effect on `what`."""
        unused = [BY_NAME[name].flag for name in self.values if name not in self._used]
        if unused:
            raise InputError(
                f"{' and '.join(unused)} cannot apply to {what}. "
                f"Leave {'it' if len(unused) == 1 else 'them'} out, also of any settings file."
            )


def _is_array(name: str, value: Any) -> bool:
    """In Python, an array may stand in for a file of numbers."""
    takes_array = name in ("points", "delay_map", "response")
    return takes_array and value is not None and not isinstance(value, str | os.PathLike)
