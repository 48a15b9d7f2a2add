"""Geometry for an array whose file gives no scan points."""

import math
import re

import numpy as np

from nloskit.core.capture import grid_points
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.io.containers.base import Variable
from nloskit.io.draft import Draft
from nloskit.io.frame import into_wall_frame
from nloskit.io.points import read_points
from nloskit.io.settings import Settings

_BYTES_PER_POINT = 200  # Coordinates in float64, and the copies made while checking them.


def scanned_array(
    source: Variable, settings: Settings, *, axes: str, wall_size: float | tuple[float, ...] | None
) -> Draft:
    """Describe a scan by its options; `axes` and `wall_size` are what the format or file says."""
    order = _parse_axes(settings.get("axes", axes))
    letters = [name[-1] for name in order]
    single = tuple(i for i, n in enumerate(source.shape) if n == 1)
    summed = single if len(source.shape) > len(order) else ()
    kept = [i for i in range(len(source.shape)) if i not in summed]
    if len(kept) == 2 and (shape := settings.get("scan_shape")):
        draft = _unflatten(
            Draft(source=source, time_axis=kept[letters[0] != "t"], summed=summed), shape
        )
        order = ["x", "y", "t"] if "n" in letters else order
    elif len(kept) == len(order):
        draft = Draft(source=source, time_axis=kept[letters.index("t")], summed=summed)
    else:
        raise InputError(
            f"{source} does not have the {len(order)} axes {''.join(order)}. Give --axes, such as "
            "xyt for a grid or nt for a list of points; frames are not read."
        )
    n_points = math.prod(draft.scan_shape)
    require_memory(n_points * _BYTES_PER_POINT, f"A scan of {n_points:,} points", "Save fewer.")
    if settings.has("points"):
        if any("-" in name for name in order) and settings.has("axes"):
            raise InputError("--points gives every position, so leave the minus out of --axes.")
        draft.fields |= read_points(draft.scan_shape, settings)
        into_wall_frame(draft.fields, (0, 0, 1), settings.notes)
    else:
        spots = _grid(draft, [name for name in order if name != "t"], settings, wall_size)
        draft.fields |= {"laser": spots, "sensor": spots}
    if settings.has("laser_spot") and settings.has("sensor_spot"):
        raise InputError("One end must scan: give --laser-spot or --sensor-spot, not both.")
    for end in ("laser", "sensor"):
        if spot := settings.get(f"{end}_spot"):
            draft.fields[end] = np.array([*spot, 0.0][:3])
    return draft


def _parse_axes(text: str) -> list[str]:
    compact = re.sub(r"[\s,+]", "", text.lower())
    order = re.findall(r"-?[xy]|[nt]", compact)
    if "".join(order) != compact or "".join(sorted(compact.replace("-", ""))) not in ("txy", "nt"):
        raise InputError(
            f"--axes must name x, y and t once each, as in xyt, tyx or x-yt, or be nt or tn for "
            f"a list of points; got {text!r}."
        )
    return order


def _unflatten(draft: Draft, shape: tuple[int, int]) -> Draft:
    if math.prod(shape) != draft.scan_shape[0]:
        raise InputError(
            f"--scan-shape {shape[0]},{shape[1]} makes {math.prod(shape)} points, but "
            f"{draft.source} holds {draft.scan_shape[0]} histograms."
        )
    draft.set_histograms(draft.histograms().reshape(*shape, -1))
    return draft


def _grid(
    draft: Draft, order: list[str], settings: Settings, stated: float | tuple[float, ...] | None
) -> np.ndarray:
    """Return evenly spaced points, in the order of the file's two scan axes."""
    if len(draft.scan_shape) != 2 or min(draft.scan_shape) < 2:
        settings.require("points", why=f"{draft.source} is not a grid of at least 2 x 2 points.")
    if stated is None:
        settings.require("wall_size")
    size = settings.get("wall_size", stated)
    if settings.has("wall_size") and stated is not None and not np.allclose(size, stated):
        settings.notes.append(f"Used the given wall size in place of {np.max(stated):.4g} m.")
    is_swapped = order[0][-1] == "y"
    rows, columns = draft.scan_shape
    points = grid_points((columns, rows) if is_swapped else (rows, columns), size).numpy()
    points = points.swapaxes(0, 1) if is_swapped else points
    return np.flip(points, tuple(axis for axis, name in enumerate(order) if name[0] == "-"))


def assumed_wall(settings: Settings, size: float, owner: str) -> float | None:
    """Return the wall size that a published set uses, and report it, unless one was given."""
    if settings.has("wall_size", "points"):
        return None
    settings.notes.append(
        f"Assumed a wall {size:g} m wide, as in {owner}; --wall-size overrides it."
    )
    return size
