"""Our own captures and results, the same in HDF5, MAT and .npz."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nloskit.core import __version__
from nloskit.core.capture import PER_HISTOGRAM, Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import ARRAYS, Reconstruction
from nloskit.io.containers.base import Container, Variable, decoding
from nloskit.io.draft import Draft
from nloskit.io.settings import Settings

NAME = "nloskit"
VERSION = 1
_CAPTURE, _RESULT = "nloskit-capture", "nloskit-reconstruction"
_VECTORS = ("laser_position", "sensor_position", "response")
_AXIS_NAMES = {"3": "component", "n": "point"}
_NUMBERS = ("bin_length", "start", "speed", "spot_size")


def recognise(container: Container) -> str | None:
    return "transients" if _is(container, _CAPTURE) else None


def is_result(container: Container) -> bool:
    return _is(container, _RESULT)


def _is(container: Container, kind: str) -> bool:
    if container.text("format") != kind:
        return False
    if (version := container.number("version")) > VERSION:
        raise InputError(
            f"The file has format version {version:g}, but nloskit {__version__} reads up to "
            f"version {VERSION}. Upgrade nloskit."
        )
    if container.holds("frame_time"):
        raise InputError("The file has a frame axis, which is not read. Save one frame per file.")
    return True


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=-1, is_own=True)
    draft.fields = {name: container.numbers(name) for name in ("laser", "sensor")}
    for name, entry in PER_HISTOGRAM.items():
        values = draft.fields[name] if name in draft.fields else container.optional(name)
        if values is not None:
            full = (*draft.scan_shape, *entry)
            while values.ndim > len(full) and len(values) == 1:  # MAT has no rank below two.
                values = values[0]
            if not _broadcasts(values.shape, full) or (entry and values.shape[-1:] != entry):
                raise InputError(f"{name} must broadcast to shape {full}; got {values.shape}.")
            draft.fields[name] = values
    draft.fields |= {n: container.numbers(n).ravel() for n in _VECTORS if container.holds(n)}
    draft.fields |= {n: container.number(n) for n in _NUMBERS if container.holds(n)}
    draft.fields["notes"] = _json(container, "notes", list)
    if container.holds("truth/depth"):
        draft.fields["truth"] = read_result(container, "truth/")
    return draft


def _broadcasts(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    return len(shape) <= len(full) and all(
        n in (1, full[i - len(shape)]) for i, n in enumerate(shape)
    )


def read_result(container: Container, prefix: str = "") -> Reconstruction:
    arrays: dict[str, Any] = {}
    for name, axes in ARRAYS.items():
        if container.holds(prefix + name) or name in ("x", "y", "z", "image", "depth"):
            values = container[prefix + name].read()
            arrays[name] = values.ravel() if len(axes) == 1 else values
    return Reconstruction(
        **arrays,
        method=container.text(prefix + "method"),
        options=_json(container, prefix + "options", dict),
        steps=_json(container, prefix + "steps", list),
        package_version=container.text(prefix + "package_version"),
    )


def _json(container: Container, name: str, kind: type) -> Any:
    with decoding():
        return kind(json.loads(container.text(name) or "[]"))


def write(item: Capture | Reconstruction, path: Path, container: str) -> None:
    """Write `item` to `path` as ``hdf5``, ``mat`` or ``npz``."""
    is_capture = isinstance(item, Capture)
    entries = {"format": _CAPTURE if is_capture else _RESULT, "version": VERSION}
    entries |= _capture_entries(item) if isinstance(item, Capture) else _result_entries(item)
    if container == "hdf5":
        from nloskit.io.containers import hdf5

        hdf5.write_file(path, *_with_scales(entries))
    elif container == "mat":
        from nloskit.io.containers import mat

        mat.write_file(path, entries)
    else:
        from nloskit.io.containers import numpy_files

        numpy_files.write_file(path, entries)


def _capture_entries(capture: Capture) -> dict[str, Any]:
    arrays = {n: getattr(capture, n) for n in ("transients", *PER_HISTOGRAM, *_VECTORS)}
    entries = {n: values.numpy(force=True) for n, values in arrays.items() if values is not None}
    if "valid" in entries:
        entries["valid"] = entries["valid"].astype(np.uint8)  # HDF5 has no plain boolean.
    entries |= {n: float(getattr(capture, n)) for n in _NUMBERS if getattr(capture, n) is not None}
    entries |= {"t": capture.paths.numpy(), "notes": json.dumps(capture.notes)}
    if capture.truth is not None:
        entries |= {f"truth/{n}": value for n, value in _result_entries(capture.truth).items()}
    return entries


def _result_entries(result: Reconstruction) -> dict[str, Any]:
    return {name: values.numpy(force=True) for name, values in result.arrays().items()} | {
        "method": result.method,
        "options": json.dumps(result.options),
        "steps": json.dumps(result.steps),
        "package_version": result.package_version,
    }


def _with_scales(entries: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return the entries with an index for each axis that lacks one, and every array's axes."""
    entries, scales = dict(entries), {}
    for name, values in list(entries.items()):
        group, slash, key = name.rpartition("/")
        if key == "transients":
            axes = [*(f"scan{i}" for i in range(values.ndim - 1)), "t"]
        elif len(ARRAYS.get(key, "")) > 1:
            axes = [group + slash + _AXIS_NAMES.get(axis, axis) for axis in ARRAYS[key]]
        else:
            continue
        scales[name] = axes
        entries |= {
            a: np.arange(n) for a, n in zip(axes, values.shape, strict=True) if a not in entries
        }
    return entries, scales
