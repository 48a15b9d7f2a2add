"""Write a capture in y-tal's layout, which takes no root keys but its own."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import find_lattice
from nloskit.core.memory import require_memory
from nloskit.io.containers.hdf5 import packing
from nloskit.io.formats.ytal import EXTRAS, H_FORMATS, UNKNOWN_POSITION

_GRID_FORMATS = {"UNKNOWN": 0, "N_3": 1, "X_Y_3": 2}
_VOLUME_FORMATS = {"UNKNOWN": 0, "N_3": 1, "X_Y_Z_3": 2, "X_Y_3": 3}
_BLOCK = 64
_SAME_PATH = 1e-3  # Bins.


def write(capture: Capture, path: Path, *, may_change: bool) -> list[str]:
    """Write `capture`, and return what had to change; without `may_change`, refuse any change."""
    changes = ["leave out the true scene"] if capture.truth is not None else []
    histograms = capture.histograms.numpy(force=True)
    missing = ~np.isfinite(histograms).all(-1)
    if (valid := capture.per_histogram("valid")) is not None:
        missing |= ~valid.numpy()
    if missing.any():
        histograms = np.where(missing[:, None], 0, histograms)
        changes.append(f"write {missing.sum()} missing histograms as zeros")
    start, has_legs = capture.start, _delay_is_legs(capture)
    if not has_legs and (delay := capture.per_histogram("delay")) is not None:
        start -= float(delay.max())
        shifts = (delay.max() - delay).numpy() / capture.bin_length
        if shifts.max() > _SAME_PATH:
            histograms = _shift_later(histograms, shifts)
            changes.append("shift each histogram by its delay, interpolating between bins")
    if changes and not may_change:
        raise InputError(
            f"A capture in .hdf5 takes y-tal's layout, which would {' and '.join(changes)}.\n"
            "Write .h5 to keep everything, or accept that with nlos convert --format ytal."
        )
    changes = [f"For y-tal's layout, had to {change}." for change in changes]
    layout, rows, rows_of = _arrange(capture)
    extras = {name: getattr(capture, name) for name in EXTRAS}
    extras["notes"] = [*capture.notes, *changes]
    with h5py.File(path, "w") as file:
        cube = _time_first(histograms, rows)
        file.create_dataset("H", data=cube, **packing(cube))
        _write_enum(file, "H_format", H_FORMATS, layout)
        _write_enum(file, "volume_format", _VOLUME_FORMATS, "UNKNOWN")
        for end, own in rows_of.items():
            _write_end(file, capture, end, own)
        file["delta_t"], file["t_start"] = capture.bin_length, start
        file["t_accounts_first_and_last_bounces"] = has_legs
        text = json.dumps({"nloskit": extras}, ensure_ascii=False, default=torch.Tensor.tolist)
        file["scene_info"] = text.encode(errors="replace").decode()
    return changes


def _time_first(histograms: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return ``(t, *rows.shape)``, transposed in blocks that fit the cache."""
    require_memory(histograms.nbytes, "Reordering for y-tal", "Write .h5.")
    cube = np.empty((histograms.shape[1], rows.size), histograms.dtype)
    for first in range(0, rows.size, _BLOCK):
        cube[:, first : first + _BLOCK] = histograms[rows.flat[first : first + _BLOCK]].T
    return cube.reshape(-1, *rows.shape)


def _delay_is_legs(capture: Capture) -> bool:
    delay, layout = capture.per_histogram("delay"), capture.layout
    if delay is None or capture.laser_position is None or capture.sensor_position is None:
        return False
    legs = (layout.laser - capture.laser_position).norm(dim=-1)
    legs += (layout.sensor - capture.sensor_position).norm(dim=-1)
    return float((legs - delay).abs().max()) < _SAME_PATH * capture.bin_length


def _shift_later(histograms: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Delay each row by its number of bins, on an axis long enough to keep every count."""
    n_rows, n_bins = histograms.shape
    width = n_bins + int(shifts.max()) + 1
    require_memory(3 * n_rows * width * histograms.itemsize, "Aligning for y-tal", "Write .h5.")
    shifted = np.zeros((n_rows, width), histograms.dtype)
    for row, values, shift in zip(shifted, histograms, shifts, strict=True):
        whole, part = int(shift), float(shift % 1)
        row[whole : whole + n_bins] = (1 - part) * values
        row[whole + 1 : whole + 1 + n_bins] += part * values
    return shifted


def _arrange(capture: Capture) -> tuple[str, np.ndarray, dict[str, np.ndarray]]:
    """Return the H_format, the histogram at each place in H, and one for each spot of each end."""
    layout = capture.layout
    (lasers, laser_of), (sensors, sensor_of) = layout.spots
    table = np.full(0, -1)
    if not layout.is_confocal and len(lasers) * len(sensors) == layout.n_pairs:
        table = np.full((len(lasers), len(sensors)), -1)
        table[laser_of.numpy(), sensor_of.numpy()] = np.arange(layout.n_pairs)
    if table.size == 0 or (table < 0).any():
        rows = _as_grid(layout.sensor, layout.flatness)
        if rows is None:
            rows = np.arange(layout.n_pairs)
            if len(capture.scan_shape) == 2:
                rows = rows.reshape(capture.scan_shape)
        return "T_Sx_Sy" if rows.ndim == 2 else "T_Si", rows, {"laser": rows, "sensor": rows}
    by_laser, by_sensor = _as_grid(lasers, layout.flatness), _as_grid(sensors, layout.flatness)
    is_grid = by_laser is not None and by_sensor is not None
    if by_laser is None or by_sensor is None:
        by_laser, by_sensor = np.arange(len(lasers)), np.arange(len(sensors))
    rows = table[by_laser][..., by_sensor]
    rows_of = {"laser": table[by_laser, 0], "sensor": table[0, by_sensor]}
    if len(lasers) == 1:
        return "T_Sx_Sy" if is_grid else "T_Si", rows.reshape(by_sensor.shape), rows_of
    return "T_Lx_Ly_Sx_Sy" if is_grid else "T_Li_Si", rows, rows_of


def _as_grid(spots: torch.Tensor, flatness: float) -> np.ndarray | None:
    """Return the index of the spot in each ``(x, y)`` cell, if they fill a grid exactly once."""
    if len(spots) == 1:
        return np.zeros((1, 1), int)
    lattice = find_lattice(spots, flatness)
    if lattice is None or lattice.fill < 1 or len(spots) != len(lattice.x) * len(lattice.y):
        return None
    return lattice.cell.argsort().reshape(lattice.shape).numpy()


def _write_end(file: h5py.File, capture: Capture, end: str, rows: np.ndarray) -> None:
    spots = getattr(capture.layout, end).numpy()[rows]
    normals = capture.per_histogram(f"{end}_normal")
    position = getattr(capture, f"{end}_position")
    file[f"{end}_grid_xyz"] = spots
    file[f"{end}_grid_normals"] = (
        np.broadcast_to([0.0, 0.0, 1.0], spots.shape) if normals is None else normals.numpy()[rows]
    )
    file[f"{end}_xyz"] = UNKNOWN_POSITION if position is None else position.numpy()
    _write_enum(file, f"{end}_grid_format", _GRID_FORMATS, "X_Y_3" if rows.ndim == 2 else "N_3")


def _write_enum(file: h5py.File, name: str, members: dict[str, Any], value: str) -> None:
    file.create_dataset(name, data=[members[value]], dtype=h5py.enum_dtype(members, np.int32))
