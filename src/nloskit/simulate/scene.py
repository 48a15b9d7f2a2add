"""A hidden scene: triangles with an albedo each."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nloskit.core.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """Opaque triangles in metres, lit on the side from which their corners run anticlockwise.

    Triangles without area are dropped. Add scenes with ``+``.
    """

    triangles: np.ndarray  #: ``(n, 3 corners, 3)``.
    albedo: Any = 1.0  #: A number, or one for each triangle; kept as ``(n,)``.
    name: str = "scene"

    def __post_init__(self) -> None:
        triangles, albedo = np.asarray(self.triangles, float), np.asarray(self.albedo, float)
        if triangles.shape[1:] != (3, 3) or albedo.shape not in ((), triangles.shape[:1]):
            raise InputError(
                "A scene needs triangles (n, 3, 3) and one albedo or n; "
                f"got shapes {triangles.shape} and {albedo.shape}."
            )
        if not np.isfinite(triangles).all():
            raise InputError(
                "The mesh has corners at NaN or infinity. Repair it or export it again."
            )
        if not (np.isfinite(albedo) & (albedo >= 0)).all():
            raise InputError("The albedo must be finite and at least 0.")
        solid = np.linalg.norm(_area_vectors(triangles), axis=1) > 0
        if not solid.any():
            raise InputError("The scene is empty: it has no triangle with any area.")
        object.__setattr__(self, "triangles", triangles[solid])
        object.__setattr__(self, "albedo", np.broadcast_to(albedo, solid.shape)[solid])

    @cached_property
    def areas(self) -> np.ndarray:
        return np.linalg.norm(_area_vectors(self.triangles), axis=1)

    @cached_property
    def normals(self) -> np.ndarray:
        return _area_vectors(self.triangles) / self.areas[:, None]

    @cached_property
    def bounds(self) -> np.ndarray:
        """``(2, 3)``: the lowest and the highest corner of the box round the scene."""
        return np.stack([self.triangles.min((0, 1)), self.triangles.max((0, 1))])

    @property
    def center(self) -> np.ndarray:
        return self.bounds.mean(0)

    @property
    def size(self) -> float:
        """The longest side of `bounds`."""
        return float(np.ptp(self.bounds, axis=0).max())

    @property
    def is_flat(self) -> bool:
        heights = self.triangles @ self.normals[self.areas.argmax()]
        return bool(np.ptp(heights) < 1e-5 * self.size)

    def replace(self, **changes: Any) -> "Scene":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def scaled(self, factor: float | Sequence[float]) -> "Scene":
        """Return the scene with its coordinates multiplied, by one factor or one for each axis."""
        return self.replace(triangles=self.triangles * np.asarray(factor))

    def placed(
        self,
        *,
        size: float | None = None,
        rotate: Sequence[float] | None = None,
        center: Sequence[float] | np.ndarray | None = None,
    ) -> "Scene":
        """Return the scene resized, turned (degrees about x, then y, then z) and moved."""
        corners = (self.triangles - self.center) * (1 if size is None else size / self.size)
        for axis, angle in enumerate(np.radians([] if rotate is None else rotate)):
            a, b = (axis + 1) % 3, (axis + 2) % 3
            turned = (corners[..., a] + 1j * corners[..., b]) * np.exp(1j * angle)
            corners[..., a], corners[..., b] = turned.real, turned.imag
        corners -= (corners.min((0, 1)) + corners.max((0, 1))) / 2
        return self.replace(triangles=corners + (self.center if center is None else center))

    def flipped(self, which: np.ndarray | bool = True) -> "Scene":
        """Return the scene with some triangles, or all, lit on their other side."""
        flip = np.reshape(which, (-1, 1, 1))
        return self.replace(triangles=np.where(flip, self.triangles[:, ::-1], self.triangles))

    def painted(self, pattern: Callable[[np.ndarray], np.ndarray], detail: float) -> "Scene":
        """Multiply the albedo by ``pattern(points)``, on triangles split to `detail` metres."""
        if not detail >= self.size / 1000:
            raise InputError(f"detail must be a thousandth of the scene or more; got {detail}.")
        triangles, albedo = self.triangles, self.albedo
        while True:
            edges = np.linalg.norm(triangles - np.roll(triangles, -1, 1), axis=2)
            long = edges.max(1) > detail
            if not long.any():
                return self.replace(triangles=triangles, albedo=albedo * pattern(triangles.mean(1)))
            order = (edges[long].argmax(1)[:, None] + np.arange(3)) % 3
            a, b, c = np.take_along_axis(triangles[long], order[..., None], 1).swapaxes(0, 1)
            halves = np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)
            triangles = np.concatenate([triangles[~long], *halves])
            albedo = np.concatenate([albedo[~long], albedo[long], albedo[long]])

    def __add__(self, other: "Scene") -> "Scene":
        return Scene(
            np.concatenate([self.triangles, other.triangles]),
            np.concatenate([self.albedo, other.albedo]),
            self.name if self.name == other.name else f"{self.name}+{other.name}",
        )

    def __repr__(self) -> str:
        return f"Scene({self.name}, {len(self.triangles)} triangles)"


def from_quads(corners: Sequence[np.ndarray], albedo: Any = 1.0, name: str = "scene") -> Scene:
    """Make a scene of quadrilaterals, given their four corners in turn as ``(..., 3)`` arrays."""
    quads = np.stack(corners, -2).reshape(-1, 4, 3)
    shades = np.broadcast_to(np.ravel(albedo), len(quads))
    return Scene(quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3), shades.repeat(2), name)


def _area_vectors(triangles: np.ndarray) -> np.ndarray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
