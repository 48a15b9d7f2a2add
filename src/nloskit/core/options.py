"""Typed options, declared once for Python, the command line and settings files."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nloskit.core.errors import InputError


@dataclass(frozen=True, slots=True)
class Option:
    """A keyword in Python and, with hyphens, a flag. Leaving it out, or None, means automatic."""

    name: str
    kind: type  #: float, int, bool, str or Path.
    help: str
    counts: tuple[int, ...] = ()  #: If set, the value is a tuple of one of these lengths.
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    positive: bool = False
    metavar: str | None = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def convert(self, value: Any) -> Any:
        """Check a Python value, or parse its command-line spelling such as ``"2,1.5"``."""
        if not self.counts:
            return self._convert_one(value)
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, str):
            value = value.split(",")
        items = list(value) if isinstance(value, Iterable) else [value]
        if len(items) not in self.counts:
            wanted = " or ".join(map(str, self.counts))
            raise InputError(
                f"{self.flag} takes {wanted} numbers separated by commas; got {len(items)}."
            )
        return tuple(self._convert_one(item) for item in items)

    def _convert_one(self, value: Any) -> Any:
        if self.kind is bool:
            if value not in (True, False):
                raise InputError(f"{self.flag} must be true or false; got {value!r}.")
            return bool(value)
        if self.kind not in (int, float):
            if self.choices and value not in self.choices:
                raise InputError(
                    f"{self.flag} must be one of {', '.join(self.choices)}; got {value!r}."
                )
            return self.kind(value)
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number) or (self.kind is int and number % 1):
            wanted = "a whole number" if self.kind is int else "a finite number"
            raise InputError(f"{self.flag} must be {wanted}; got {value!r}.")
        if self.positive and number <= 0:
            raise InputError(f"{self.flag} must be above 0; got {number:g}.")
        if self.minimum is not None and number < self.minimum:
            raise InputError(f"{self.flag} must be at least {self.minimum:g}; got {number:g}.")
        return self.kind(number)


def take(options: Iterable[Option], given: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `options` from `given`, and return those that are set, checked."""
    values = {option: given.pop(option.name, None) for option in options}
    return {o.name: o.convert(value) for o, value in values.items() if value is not None}


def check(options: Iterable[Option], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Return the values that are set, checked; any other name is an error that names `owner`."""
    options = tuple(options)
    rest = {name: value for name, value in given.items() if value is not None}
    values = take(options, rest)
    if rest:
        known = ", ".join(option.name for option in options) or "none"
        raise InputError(f"{owner} has no option {', '.join(rest)}. Its options: {known}.")
    return values
