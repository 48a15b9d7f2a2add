"""A file as a set of named arrays whose shapes are known before they are read."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory

_ALWAYS_FITS = 2**20  # Bytes.


@contextmanager
def decoding() -> Iterator[None]:
    """Turn a library's complaint about a file's bytes, of whatever type, into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise damaged(detail) from error


def damaged(detail: str) -> InputError:
    return InputError(f"The file is truncated or damaged ({detail}). Copy or export it again.")


@dataclass(frozen=True)
class Variable:
    """An array in a file. Its axes are in the order that its author saw."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[], Any]  #: Returns the stored array, or something that slices like it.
    transposed: bool = False  #: Whether the stored axes are the reverse of `shape`.
    partial: bool = False  #: Whether a slice can be read without the whole.

    @classmethod
    def of(cls, name: str, values: Any) -> "Variable":
        """Wrap values that are in memory already."""
        array = np.asarray(values)
        return cls(name, array.shape, array.dtype, lambda: array, partial=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def long_axes(self) -> tuple[int, ...]:
        """The shape without axes of length one."""
        return tuple(n for n in self.shape if n != 1)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    def reverse_axes(self) -> "Variable":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    def require_room(self, mend: str = "Save a smaller part of it.", itemsize: int = 0) -> None:
        """Refuse the array if all of it cannot fit in memory."""
        n_bytes = self.size * max(itemsize, self.dtype.itemsize)
        if n_bytes > _ALWAYS_FITS:
            require_memory(n_bytes, f"Reading {self}", mend)

    def read(self) -> np.ndarray:
        self.require_room()
        with decoding():
            array = np.asarray(self.fetch()[...])
        return array.T if self.transposed else array

    def numbers(self) -> np.ndarray:
        """Return the values as float64: MATLAB stores small whole numbers in types that wrap."""
        if self.dtype.kind not in "biuf":
            raise InputError(f"{self.name} must hold real numbers; got {self.dtype}.")
        self.require_room(itemsize=8)
        return self.read().astype(np.float64)

    def __str__(self) -> str:
        return f"{self.name} ({' x '.join(map(str, self.shape)) or 'one value'})"


@dataclass
class Container:
    """The variables of a file. Members of groups and structs are named ``outer/inner``."""

    path: Path
    kind: str  #: mat, hdf5, numpy, tiff, text or ptu.
    variables: dict[str, Variable] = field(default_factory=dict)

    def holds(self, *names: str) -> bool:
        return all(name in self.variables for name in names)

    def __getitem__(self, name: str) -> Variable:
        if name not in self.variables:
            raise InputError(f"The file lacks {name}, which its format needs. Export it again.")
        return self.variables[name]

    def numbers(self, name: str) -> np.ndarray:
        return self[name].numbers()

    def optional(self, name: str) -> np.ndarray | None:
        return self.numbers(name) if self.holds(name) else None

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and not self.holds(name):
            return default
        if self[name].size != 1:
            raise InputError(f"{self[name]} must be one number.")
        return self.numbers(name).item()

    def text(self, name: str, default: str = "") -> str:
        if not self.holds(name) or self[name].size != 1:
            return default
        value = self[name].read().item()
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
