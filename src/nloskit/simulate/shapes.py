"""Built-in shapes, each about 1 m across at the origin."""

from typing import Any

import numpy as np

from nloskit.simulate.pictures import from_text
from nloskit.simulate.scene import Scene, from_quads


def revolved(radius: Any, height: Any, sides: int = 96) -> Scene:
    """Return the surface swept about the y axis by an outline that runs from bottom to top."""
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    rings = np.stack(
        np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle)), -1
    )
    return from_quads([rings[:-1, :-1], rings[1:, :-1], rings[1:, 1:], rings[:-1, 1:]])


def polygon(points: np.ndarray) -> Scene:
    """Return the plate whose corners ``(n, 2)`` run anticlockwise round the origin."""
    corners = np.pad(points, ((0, 0), (0, 1)))
    return Scene(np.stack([0 * corners, np.roll(corners, -1, 0), corners], 1))


def rod(start: np.ndarray, end: np.ndarray, radius: float, sides: int = 16) -> Scene:
    """Return a cylinder with round ends between two points."""
    length = np.linalg.norm(end - start)
    cap = np.linspace(0, np.pi / 2, sides // 4 + 1)
    across, up = radius * np.sin(cap), radius * np.cos(cap)
    upright = revolved(np.r_[across, across[::-1]], np.r_[-up, length + up[::-1]], sides)
    along = (end - start) / length
    side = np.cross(along, np.eye(3)[np.abs(along).argmin()])
    side /= np.linalg.norm(side)
    return Scene(start + upright.triangles @ np.stack([side, along, np.cross(side, along)]))


def plate() -> Scene:
    return polygon(np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2)


def disc() -> Scene:
    return revolved([0, 0.5], 0).placed(rotate=(90, 0, 0))


def sphere(sides: int = 96) -> Scene:
    angle = np.linspace(0, np.pi, sides // 2 + 1)
    return revolved(np.sin(angle) / 2, -np.cos(angle) / 2, sides)


def box() -> Scene:
    return cylinder(4).placed(rotate=(0, 45, 0)).scaled([2**0.5, 1, 2**0.5])


def cylinder(sides: int = 96) -> Scene:
    return revolved([0, 0.5, 0.5, 0], [-0.5, -0.5, 0.5, 0.5], sides)


def cone() -> Scene:
    return revolved([0, 0.5, 0], [-0.5, -0.5, 0.5])


def torus(thickness: float = 0.3, sides: int = 96) -> Scene:
    angle, tube = np.linspace(0, 2 * np.pi, sides // 2 + 1), thickness / 2
    ring = revolved(0.5 - tube + tube * np.cos(angle), tube * np.sin(angle), sides)
    return ring.placed(rotate=(90, 0, 0))


def demo() -> Scene:
    """Return "R2" with the R nearer. No flip or turn of it reads the same."""
    near = from_text("R").placed(size=0.52, center=(0.28, 0.08, -0.08))
    return near + from_text("2").placed(size=0.52, center=(-0.28, -0.08, 0.08))
