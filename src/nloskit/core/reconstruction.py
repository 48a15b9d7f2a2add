"""What a method recovers."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from nloskit.core import __version__
from nloskit.core.errors import InputError
from nloskit.core.tensors import as_real

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Each array of a result and its axes; ``3`` is a vector's components, and ``n`` counts points.
ARRAYS = {
    "x": "x",
    "y": "y",
    "z": "z",
    "image": "xy",
    "depth": "xy",
    "volume": "xyz",
    "normals": "xy3",
    "albedo": "xy",
    "points": "n3",
    "point_normals": "n3",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reconstruction:
    """A hidden scene seen from the wall. Coordinates are ascending cell centres, in metres."""

    x: Tensor
    y: Tensor
    z: Tensor
    image: Tensor  #: ``(x, y)``: the front view lit from the wall, on any scale.
    depth: Tensor  #: ``(x, y)``: z of the nearest surface; NaN where nothing is there.
    volume: Tensor | None = None  #: ``(x, y, z)``, on any scale.
    normals: Tensor | None = None  #: ``(x, y, 3)``: unit, facing the wall; NaN off the mask.
    albedo: Tensor | None = None  #: ``(x, y)``, on any scale.
    points: Tensor | None = None  #: ``(n, 3)``: places on the surface, in metres.
    point_normals: Tensor | None = None  #: ``(n, 3)``: unit, facing the wall.
    method: str = ""
    options: dict[str, Any] = field(default_factory=dict)  #: As used; JSON values only.
    steps: tuple[str, ...] = ()  #: Each assumption and choice on the way, a line each.
    package_version: str = __version__

    def __post_init__(self) -> None:
        for name, values in self.arrays().items():
            object.__setattr__(self, name, as_real(values, name))
        lengths = {"x": self.x.numel(), "y": self.y.numel(), "z": self.z.numel(), "3": 3}
        lengths["n"] = 0 if self.points is None else self.points.numel() // 3
        for name, values in self.arrays().items():
            wanted = tuple(lengths[axis] for axis in ARRAYS[name])
            if values.shape != wanted:
                raise InputError(f"{name} must have shape {wanted}; got {tuple(values.shape)}.")
        object.__setattr__(self, "steps", tuple(self.steps))

    def arrays(self) -> dict[str, Tensor]:
        """Return the arrays that are present, by name."""
        return {name: getattr(self, name) for name in ARRAYS if getattr(self, name) is not None}

    @property
    def mask(self) -> Tensor:
        """``(x, y)``: True where a surface was found."""
        return self.depth.isfinite()

    @property
    def peak(self) -> tuple[float, float, float]:
        """Position of the brightest point, in metres."""
        i, j = divmod(int(self.image.argmax()), len(self.y))
        z = self.depth[i, j] if self.volume is None else self.z[int(self.volume[i, j].argmax())]
        return float(self.x[i]), float(self.y[j]), float(z)

    def replace(self, **changes: Any) -> "Reconstruction":
        """Return a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def to(self, device: torch.device | str) -> "Reconstruction":
        """Return a copy whose arrays are on `device`."""
        return self.replace(**{name: values.to(device) for name, values in self.arrays().items()})

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of the front, top, side and depth views."""
        from nloskit.view.figure import show_result

        return show_result(self)

    def __repr__(self) -> str:
        return f"Reconstruction({self.method}, {len(self.x)} x {len(self.y)} x {len(self.z)})"
