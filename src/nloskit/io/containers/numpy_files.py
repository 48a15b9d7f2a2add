"""NumPy's .npy and .npz. Arrays of objects are pickles, and are refused."""

import zipfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.containers.detect import PICKLE


def open_file(path: Path, cleanup: ExitStack) -> Container:
    file = cleanup.enter_context(path.open("rb"))
    is_archive = file.read(2) == b"PK"
    file.seek(0)
    if not is_archive:
        mapped = partial(np.load, path, mmap_mode="r", allow_pickle=False)
        variables = [_variable("array", file, mapped, can_slice=True)]
    else:
        archive = cleanup.enter_context(zipfile.ZipFile(file))
        if any(name.endswith(".pkl") for name in archive.namelist()):  # As torch.save writes.
            raise InputError(PICKLE)
        variables = [
            _variable(name[:-4], archive.open(name), partial(_extract, archive, name))
            for name in archive.namelist()
            if name.endswith(".npy")
        ]
    if variables and all(variable.dtype.hasobject for variable in variables):
        raise InputError(PICKLE)
    return Container(path, "numpy", {variable.name: variable for variable in variables})


def _variable(
    name: str, file: IO[bytes], fetch: Callable[[], Any], can_slice: bool = False
) -> Variable:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return Variable(name, shape, dtype, fetch, partial=can_slice)


def _extract(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as file:
        return npy.read_array(file, allow_pickle=False)


def write_file(path: Path, entries: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, **entries)
