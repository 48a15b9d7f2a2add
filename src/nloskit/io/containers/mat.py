"""MAT v5, which MATLAB writes unless asked for -v7.3."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable, damaged

_HEADER = 128
_LARGEST_VARIABLE = 2**31
_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def open_file(path: Path, cleanup: ExitStack) -> Container:
    file = cleanup.enter_context(path.open("rb"))
    _require_whole(file, path.stat().st_size)
    variables = {}
    for name, shape, kind in scipy.io.whosmat(file):
        variable = Variable(
            name, shape, np.dtype(_TYPES.get(kind, object)), partial(_load, file, name)
        )
        if kind in _TYPES:
            variables[name] = variable
        elif kind in ("struct", "char") and math.prod(shape) <= 1:
            variables |= {member.name: member for member in _members(name, variable.read())}
    return Container(path, "mat", variables)


def _require_whole(file: BinaryIO, size: int) -> None:
    """A cut file would otherwise just list fewer variables, and pass for another format."""
    order: Any = "big" if file.read(_HEADER)[-2:] == b"MI" else "little"
    position = _HEADER
    while position + 8 <= size:
        file.seek(position + 4)
        position += 8 + int.from_bytes(file.read(4), order)
    if position > size:
        raise damaged(f"it declares {position:,} bytes but has {size:,}")
    file.seek(0)


def _load(file: BinaryIO, name: str) -> np.ndarray:
    file.seek(0)
    return scipy.io.loadmat(file, variable_names=[name])[name]


def _members(name: str, value: Any) -> Iterator[Variable]:
    if not isinstance(value, np.ndarray) or value.size == 0:
        return
    if value.dtype.names is None:
        yield Variable.of(name, value)
    elif value.size == 1:
        for key in value.dtype.names:
            yield from _members(f"{name}/{key}", value[key].item())


def write_file(path: Path, entries: Mapping[str, Any]) -> None:
    """Write variables; those named ``outer/inner`` become fields of a struct."""
    tree: dict[str, Any] = {}
    for name, value in entries.items():
        if np.asarray(value).nbytes >= _LARGEST_VARIABLE:
            raise InputError(f"{name} exceeds the 2 GB that MAT v5 allows. Write .h5 for h5read.")
        outer, _, inner = name.rpartition("/")
        (tree.setdefault(outer, {}) if outer else tree)[inner] = value
    with path.open("wb") as file:
        scipy.io.savemat(file, tree)
