"""HDF5, and MAT v7.3, which is HDF5 with every array's axes reversed."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nloskit.io.containers.base import Container, Variable


def open_file(path: Path, cleanup: ExitStack) -> Container:
    """List the datasets, and the attributes of groups as if they were datasets."""
    file = cleanup.enter_context(h5py.File(path, "r"))
    with path.open("rb") as raw:
        is_matlab = raw.read(6) == b"MATLAB"
    variables: dict[str, Variable] = {}

    def add(name: str, item: Any) -> None:
        if name.startswith("#"):  # MATLAB's own bookkeeping.
            return
        if isinstance(item, h5py.Group) and not is_matlab:
            for key, value in item.attrs.items():
                if not isinstance(value, h5py.Empty):
                    full = f"{name}/{key}".lstrip("/")
                    variables[full] = Variable.of(full, value)
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            variables[name] = _variable(name, item, is_matlab)

    add("", file)
    file.visititems(add)
    return Container(path, "mat" if is_matlab else "hdf5", variables)


def _variable(name: str, dataset: h5py.Dataset, is_matlab: bool) -> Variable:
    variable = Variable(name, dataset.shape, dataset.dtype, lambda: dataset, partial=True)
    if not is_matlab:
        return variable
    if dataset.attrs.get("MATLAB_class") == b"char":
        empty = "MATLAB_empty" in dataset.attrs
        return Variable.of(name, "" if empty else "".join(map(chr, variable.read().flat)))
    return variable.reverse_axes()


def write_file(path: Path, entries: Mapping[str, Any], scales: Mapping[str, list[str]]) -> None:
    """Write arrays as datasets and other values as attributes; `scales` names datasets' axes."""
    with h5py.File(path, "w") as file:
        for name, value in entries.items():
            if isinstance(value, np.ndarray):
                file.create_dataset(name, data=value, **packing(value))
            else:
                group, _, key = name.rpartition("/")
                file.require_group(group or "/").attrs[key] = value
        for name, axes in scales.items():
            for dimension, axis in zip(file[name].dims, axes, strict=True):
                dimension.label = axis.rpartition("/")[2]
                file[axis].make_scale(dimension.label)
                dimension.attach_scale(file[axis])


def packing(values: np.ndarray) -> dict[str, Any]:
    """Compress photon counts, which shrink tenfold; for other numbers it only costs time."""
    if values.size < 2**16:
        return {}
    sample = values.flat[:: values.size // 1000 | 1]
    is_counts = sample.any() and (sample == sample.round()).all()
    return {"compression": "gzip", "compression_opts": 1} if is_counts else {}
