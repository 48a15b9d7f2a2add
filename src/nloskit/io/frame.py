"""Move another lab's coordinates into ours: the wall near z = 0, the scene at z > 0."""

import math
from typing import Any

import numpy as np

from nloskit.core.errors import InputError

_POINTS = ("laser", "sensor", "laser_position", "sensor_position")
_DIRECTIONS = ("laser_normal", "sensor_normal")
_SLIGHT_TILT = math.cos(math.radians(30))
_NEAR_ZERO = 0.05  # Metres.


def spots_of(fields: dict[str, Any]) -> np.ndarray:
    """Return all laser and sensor spots, ``(n, 3)``."""
    spots = np.concatenate([np.reshape(fields[end], (-1, 3)) for end in ("laser", "sensor")])
    if not np.isfinite(spots).all():
        raise InputError("Some scan points have NaN or infinite coordinates. Correct them.")
    return spots


def scene_side(fields: dict[str, Any]) -> np.ndarray:
    """Return a direction from the wall to the scene: the normals', else towards the devices."""
    normals = [fields[name] for name in _DIRECTIONS if fields.get(name) is not None]
    mean = sum((np.reshape(normal, (-1, 3)).mean(0) for normal in normals), np.zeros(3))
    if np.linalg.norm(mean) > 0.1:
        return mean
    spots = spots_of(fields)
    normal = _plane_normal(spots)
    if normal is None or fields.get("laser_position") is None:
        return np.array([0.0, 0.0, 1.0])
    height = (fields["laser_position"] - spots.mean(0)) @ normal
    return normal * np.sign(height) if abs(height) > _NEAR_ZERO else np.array([0.0, 0.0, 1.0])


def into_wall_frame(fields: dict[str, Any], side: Any, notes: list[str]) -> None:
    """Turn and shift the geometry in `fields`, never mirroring it; `side` points at the scene.

    Geometry that is in our frame already keeps its coordinates.
    """
    side = np.asarray(side, float) / np.linalg.norm(side)
    spots = spots_of(fields)
    normal = _plane_normal(spots)
    normal = side if normal is None else normal * math.copysign(1, normal @ side)
    if normal @ side < 0.3:
        raise InputError(
            f"The scan points lie on a wall that faces {_spell(normal)}, not {_spell(side)}. "
            "Order their coordinates as x, y (up) and z (out of the wall)."
        )
    turn = np.eye(3)
    if normal[2] < _SLIGHT_TILT:
        turn = _turn_to_z(side if normal @ side > 1 - 1e-9 else normal)
        notes.append(
            f"Turned the file's axes, in which the wall faces {_spell(normal)}, to face +z."
        )
    heights = spots @ turn[2]
    is_turned = not np.array_equal(turn, np.eye(3))
    is_near = heights.min() - _NEAR_ZERO <= 0 <= heights.max() + _NEAR_ZERO
    offset = 0.0 if is_near and not is_turned else float(np.median(heights))
    if abs(offset) > 1e-6:
        notes.append(f"Moved the wall by {-offset:.3g} m along z, to z = 0.")
    for name in (*_POINTS, *_DIRECTIONS):
        if fields.get(name) is not None:
            fields[name] = fields[name] @ turn.T - [0, 0, offset * (name in _POINTS)]


def _plane_normal(spots: np.ndarray) -> np.ndarray | None:
    """Return the normal of the best plane, if the spots spread in just two directions."""
    centred = spots - spots.mean(0)
    spread, directions = np.linalg.eigh(centred.T @ centred)
    is_plane = spread[1] > max(1e-4 * spread[2], 10 * spread[0], 0)
    return directions[:, 0] if is_plane else None


def _turn_to_z(normal: np.ndarray) -> np.ndarray:
    """Return the rotation that takes `normal` to +z, and keeps y up where it can."""
    up = np.array([0.0, 1.0, 0.0] if abs(normal[1]) < _SLIGHT_TILT else [0.0, 0.0, 1.0])
    x = np.cross(up, normal)
    x /= np.linalg.norm(x)
    return np.stack([x, np.cross(normal, x), normal])


def _spell(direction: np.ndarray) -> str:
    return "({:g}, {:g}, {:g})".format(*direction.round(2) + 0.0)
