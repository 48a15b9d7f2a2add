"""Scan points from a table or an array."""

import math
import re
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.settings import Settings
from nloskit.io.side_files import only_array, side_file

_WIDTHS = (2, 3, 4, 6)
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_ENDS = {"l": 0, "laser": 0, "s": 1, "d": 1, "sensor": 1, "detector": 1}


def read_points(shape: tuple[int, ...], settings: Settings) -> dict[str, Any]:
    """Return the laser and sensor spots ``(*shape, 3)`` that ``--points`` lists, in metres."""
    n = math.prod(shape)
    with side_file("points", settings.get("points")) as container:
        widths = range(2, 64) if container.holds("header") else _WIDTHS

        def fits(variable: Variable) -> bool:
            return any(variable.shape in ((n, k), (k, n), (*shape, k)) for k in widths)

        wanted = f"{n} points, one for each histogram, with 2, 3, 4 or 6 coordinates"
        table = only_array(container, fits, wanted).numbers()
        table = (table if table.shape[:-1] in (shape, (n,)) else table.T).reshape(n, -1)
        table, unit = _by_header(container, table)
        if (table[1:, 0] - table[:-1, 0] == 1).all() and table[0, 0] in (0, 1) and n > 3:
            raise InputError(
                "Its first column counts rows. Remove it, or name the columns x, y, z."
            )
    given = settings.get("units")
    if given and len(given) > 1:
        raise InputError("--units takes one value with --points, such as 0.001 for millimetres.")
    if not given and unit != 1:
        settings.notes.append(f"Read the scan points in units of {unit:g} m, as their header says.")
    ends = np.split(table * (given[0] if given else unit), 2 if table.shape[1] > 3 else 1, axis=1)
    spots = [np.pad(end, [(0, 0), (0, 3 - end.shape[1])]).reshape(*shape, 3) for end in ends]
    return {"laser": spots[0], "sensor": spots[-1]}


def count_points(settings: Settings, candidates: tuple[int, int]) -> int | None:
    """Return the first of `candidates` that the options could mean as the number of points."""
    counts = {math.prod(settings.get("scan_shape"))} if settings.has("scan_shape") else set()
    if settings.has("points"):
        with side_file("points", settings.get("points")) as container:
            tables = [v.shape for v in container.variables.values() if len(v.shape) == 2]
        counts |= {max(shape) for shape in tables if min(shape) < max(shape)}
    return next((n for n in candidates if n in counts), None)


def _by_header(container: Container, table: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the coordinate columns in order, and their unit in metres."""
    header = container["header"].read() if container.holds("header") else np.empty((0, 0))
    columns: dict[tuple[int, str], int] = {}
    units = set()
    for index, cells in enumerate(header.T):
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(cells)).lower()
        text = re.sub(r"\b([lsd])_?([xyz])\b|\b([xyz])([lsd])\b", r"\1\4 \2\3", text)
        words = re.findall(r"[a-z]+", text)
        if axes := [word for word in words if word in ("x", "y", "z")]:
            end = next((_ENDS[word] for word in words if word in _ENDS), 0)
            columns[end + ((end, axes[0]) in columns), axes[0]] = index
            units |= {_METRES[word] for word in words if word in _METRES}
    if len(units) > 1:
        raise InputError("Its columns are in different units. Use one unit for all.")
    names = "".join(axis for _, axis in sorted(columns))
    if names in ("xy", "xyz", "xyxy", "xyzxyz"):
        table = table[:, [columns[key] for key in sorted(columns)]]
    elif len(columns) > 1 or table.shape[1] not in _WIDTHS:
        raise InputError("Name its columns x, y, z, or laser_x to sensor_z, with y up the wall.")
    return table, units.pop() if units else 1.0
