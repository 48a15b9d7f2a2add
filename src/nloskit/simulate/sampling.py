"""Triangles on a lattice: surfels for the renderer, and the true front view."""

from typing import Any

import numpy as np
import torch

from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.tensors import as_real
from nloskit.physics.surfels import Surfels
from nloskit.simulate.scene import Scene

_STRIPS = 2  # To a cell: slanted edges are followed to half a surfel.
_OFFSET = 0.382  # Of a cell: keeps round coordinates off the lattice's lines.
_BYTES_PER_CELL = 800
_TRUTH_PITCH, _TRUTH_MARGIN, _MOST_TRUTH_PIXELS = 0.004, 0.15, 1024


def to_surfels(scene: Scene, size: float) -> Surfels:
    """Cut a scene into surfels about `size` metres across, with its exact area.

    Each triangle is clipped to a square lattice, seen along the axis that it faces most, and the
    pieces in a cell are merged. A plane thus becomes even squares however it was triangulated,
    and the number of surfels follows the area, not the number of triangles.
    """
    if not 0 < size < np.inf:
        raise InputError(f"size must be a positive length in metres; got {size}.")
    require_memory(
        _BYTES_PER_CELL * (scene.areas.sum() / size**2 + len(scene.triangles)),
        f"Cutting the scene into surfels of {size:.3g} m",
        "Raise --surfel-size, or simplify the mesh.",
    )
    facing = np.abs(scene.normals).argmax(1)
    axes = (facing[:, None] + [1, 2, 3]) % 3
    normals = np.take_along_axis(scene.normals, axes, 1)
    lattice = (scene.triangles - scene.bounds[0]) / size + _OFFSET
    corners = _sorted(np.take_along_axis(lattice, axes[:, None], 2))

    # Cut at the middle corner and at every strip, a piece is a trapezoid: width times midline.
    ends = corners[:, [0, 1, 1, 2], 0].reshape(-1, 2) * _STRIPS
    half, left, right = _cut(ends[:, 0], ends[:, 1])
    u, width = (left + right) / (2 * _STRIPS), (right - left) / _STRIPS
    strip, low, high = _cut(*_span(corners[half // 2], u))
    owner, u, v = half[strip] // 2, u[strip], (low + high) / 2
    area = width[strip] * (high - low) * size**2 / np.abs(normals[owner, 2])
    local = np.stack([u, v, _height(corners[owner, 0], normals[owner], u, v)], 1)
    position = np.take_along_axis(local, axes.argsort(1)[owner], 1)

    side = 2 * facing + (normals[:, 2] > 0)
    cell = np.vstack([side[owner], position.T.astype(int)])
    which = np.unique(np.ravel_multi_index(tuple(cell), cell.max(1) + 1), return_inverse=True)[1]
    rows = [*position.T, *scene.normals[owner].T, scene.albedo[owner], 1]
    sums = torch.from_numpy(np.stack([np.bincount(which, area * row) for row in rows], 1))
    sums = sums[sums[:, 7] > 1e-9 * size**2]
    return Surfels(
        position=(sums[:, :3] / sums[:, 7:] - _OFFSET) * size + torch.from_numpy(scene.bounds[0]),
        normal=sums[:, 3:6] / sums[:, 3:6].norm(dim=1, keepdim=True),
        weight=sums[:, 6],
        size=sums[:, 7].sqrt(),
    ).to(torch.float32)


def front_view(scene: Scene, x: Any = None, y: Any = None) -> Reconstruction:
    """Return the scene as seen straight on from the wall, at the ascending `x` and `y`.

    By default these are 4 mm apart and cover the scene with 15 cm to spare.
    """
    own_x, own_y, z = truth_axes(scene)
    x = own_x if x is None else as_real(x, "x", torch.float64).cpu().numpy()
    y = own_y if y is None else as_real(y, "y", torch.float64).cpu().numpy()
    depth, nearest = nearest_triangles(scene, x, y)
    hit = nearest >= 0
    normals = scene.normals[nearest] * -np.sign(scene.normals[nearest, 2:])
    albedo = scene.albedo[nearest] * hit
    pictures = {
        "image": albedo * np.abs(normals[..., 2]),
        "depth": np.where(hit, depth, np.nan),
        "normals": np.where(hit[..., None], normals, np.nan),
        "albedo": albedo,
    }
    arrays: dict[str, Any] = {name: values.astype(np.float32) for name, values in pictures.items()}
    return Reconstruction(x=x, y=y, z=torch.from_numpy(z), method="truth", **arrays)


def truth_axes(scene: Scene) -> list[np.ndarray]:
    """Return the x, y and z on which a scene's truth is kept."""
    pitch = max(_TRUTH_PITCH, (scene.size + 2 * _TRUTH_MARGIN) / _MOST_TRUTH_PIXELS)
    return [
        np.arange(low - _TRUTH_MARGIN + (_OFFSET - 0.5) * pitch, high + _TRUTH_MARGIN, pitch)
        for low, high in scene.bounds.T
    ]


def nearest_triangles(scene: Scene, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, ``(x, y)`` each, the least depth and its triangle: infinity and -1 for a miss."""
    shown = np.flatnonzero(np.abs(scene.normals[:, 2]) > 1e-9)
    corners, normals = _sorted(scene.triangles[shown]), scene.normals[shown]
    owner, i = _ranges(*np.searchsorted(x, corners[:, [0, 2], 0].T))
    row, j = _ranges(*np.searchsorted(y, _span(corners[owner], x[i])))
    owner, i = owner[row], i[row]
    # Of two faces back to back, the one that faces the wall wins.
    z = _height(corners[owner, 0], normals[owner], x[i], y[j]) + 1e-9 * (normals[owner, 2] > 0)
    depth, nearest = np.full(len(x) * len(y), np.inf), np.full(len(x) * len(y), -1)
    pixel = i * len(y) + j
    np.minimum.at(depth, pixel, z)
    wins = z == depth[pixel]
    nearest[pixel[wins]] = shown[owner[wins]]
    return depth.reshape(len(x), len(y)), nearest.reshape(len(x), len(y))


def _sorted(corners: np.ndarray) -> np.ndarray:
    return np.take_along_axis(corners, corners[..., :1].argsort(1), 1)


def _ranges(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every integer of every range, and which range each is from."""
    counts = stop - first
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (stop - counts.cumsum())[owner]


def _cut(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut intervals at the integers. Return each piece's interval and its two ends."""
    first = np.floor(low).astype(int)
    owner, cell = _ranges(first, np.where(high > low, np.ceil(high).astype(int), first))
    return owner, np.maximum(cell, low[owner]), np.minimum(cell + 1, high[owner])


def _span(corners: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where triangles, their corners sorted along u, begin and end along v at `u`."""
    a, b, c = corners[..., :2].swapaxes(0, 1)

    def on_edge(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        share = (u - start[:, 0]) / np.maximum(end[:, 0] - start[:, 0], 1e-30)
        return start[:, 1] + share.clip(0, 1) * (end[:, 1] - start[:, 1])

    long, short = on_edge(a, c), np.where(u < b[:, 0], on_edge(a, b), on_edge(b, c))
    return np.minimum(long, short), np.maximum(long, short)


def _height(point: np.ndarray, normal: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return the third coordinate at `u` and `v` of the planes through `point`."""
    fall = normal[:, 0] * (u - point[:, 0]) + normal[:, 1] * (v - point[:, 1])
    return point[:, 2] - fall / normal[:, 2]
