"""A time-resolved scan of a wall."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.core.layout import Layout, wall_points
from nloskit.core.plausible import check_bin_length, check_wall_size
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.tensors import as_real
from nloskit.core.units import SPEED_OF_LIGHT, path_from_ps

#: Fields with one entry per histogram, and the shape of that entry.
PER_HISTOGRAM: dict[str, tuple[int, ...]] = {
    "laser": (3,),
    "sensor": (3,),
    "laser_normal": (3,),
    "sensor_normal": (3,),
    "delay": (),
    "valid": (),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Capture:
    """Histograms, and where on the wall each one's laser and sensor spots were.

    Lengths are metres; the wall is near z = 0 and the hidden scene at z > 0. Time is optical
    path from the wall into the scene and back: bin k covers
    ``start + [k, k + 1) * bin_length - delay``. NumPy arrays are accepted for every tensor.
    Geometry is kept in float64 on the CPU; `transients` stay on their device.
    """

    transients: Tensor  #: ``(..., t)``; the leading axes are the scan's shape.
    laser: Tensor  #: ``(..., 3)``, broadcastable to the scan's shape.
    sensor: Tensor  #: Like `laser`.
    bin_length: float
    start: float = 0.0
    delay: Tensor | None = None  #: Path outside the hidden scene that the time axis includes.
    valid: Tensor | None = None  #: False where a histogram is missing.
    laser_normal: Tensor | None = None  #: Wall normals, into the scene; +z if absent.
    sensor_normal: Tensor | None = None
    laser_position: Tensor | None = None  #: ``(3,)``: where the device stands.
    sensor_position: Tensor | None = None
    response: Tensor | None = None  #: Timing response, one value a bin; its peak is zero delay.
    spot_size: float | None = None  #: Blur over the wall, full width at half maximum.
    speed: float = SPEED_OF_LIGHT  #: Of the wave, in m/s; used only to convert times.
    truth: Reconstruction | None = None  #: The true front view, for simulated captures.
    notes: tuple[str, ...] = ()  #: What the reader assumed, a line each.

    def __post_init__(self) -> None:
        transients = as_real(self.transients, "transients")
        if transients.ndim < 2 or transients.shape[-1] < 2 or transients.numel() == 0:
            raise InputError(
                "transients must be (..., t), with at least one scan point and two bins; "
                f"got shape {tuple(transients.shape)}."
            )
        self._set("transients", transients)
        for name in ("bin_length", "start", "speed"):
            number = float(getattr(self, name))
            if not math.isfinite(number) or (name != "start" and number <= 0):
                wanted = "finite" if name == "start" else "positive and finite"
                raise InputError(f"{name} must be {wanted}; got {number}.")
            self._set(name, number)
        for name, entry in PER_HISTOGRAM.items():
            self._normalise(name, (*self.scan_shape, *entry), entry)
        for name in ("laser_position", "sensor_position"):
            self._normalise(name, (3,), (3,))
        if self.valid is not None:
            self._set("valid", self.valid != 0)
        if self.response is not None:
            response = as_real(self.response, "response", torch.float64).cpu()
            if response.ndim != 1 or not 0 < float(response.sum()) < math.inf:
                raise InputError("response must be one finite curve with a positive sum.")
            self._set("response", response)
        self._set("notes", tuple(self.notes))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _normalise(self, name: str, full: tuple[int, ...], entry: tuple[int, ...]) -> None:
        if getattr(self, name) is None:
            return
        values = as_real(getattr(self, name), name, torch.float64).detach().cpu()
        shape = tuple(values.shape)
        fits = len(shape) <= len(full) and all(
            have in (1, want) for have, want in zip(shape[::-1], full[::-1], strict=False)
        )
        if not fits or (entry and shape[-1:] != entry):
            raise InputError(f"{name} must broadcast to shape {full}; got {shape}.")
        if not values.isfinite().all():
            raise InputError(f"{name} must be finite, but it holds NaN or infinity.")
        self._set(name, values)

    @classmethod
    def confocal(
        cls,
        counts: Any,
        *,
        wall_size: float | Sequence[float],
        bin_ps: float | None = None,
        bin_length: float | None = None,
        center: Sequence[float] = (0.0, 0.0),
        **fields: Any,
    ) -> "Capture":
        """Make a capture of a flat wall scanned on a regular grid.

        Parameters
        ----------
        counts
            NumPy array or tensor ``(x, y, t)``, with x and y ascending.
        wall_size
            Full distance from the first to the last scan point in metres, or one for each axis.
        bin_ps, bin_length
            Bin width, in picoseconds or in metres of round-trip path. Give one.
        center
            Middle of the scanned area, in metres.
        **fields
            Any other field of `Capture`, such as `start`.
        """
        counts = as_real(counts, "counts")
        if counts.ndim != 3 or min(counts.shape[:2]) < 2:
            raise InputError(
                f"counts must be (x, y, t) with at least 2 x 2 points; got {tuple(counts.shape)}."
            )
        if (bin_ps is None) == (bin_length is None):
            raise InputError("Give the bin width once: either bin_ps or bin_length.")
        speed = fields.get("speed", SPEED_OF_LIGHT)
        fields["bin_length"] = bin_length if bin_ps is None else path_from_ps(bin_ps, speed)
        points = grid_points((counts.shape[0], counts.shape[1]), wall_size, center)
        capture = cls(transients=counts, laser=points, sensor=points, **fields)
        check_bin_length(capture.bin_length, speed)
        check_wall_size(max(capture.wall_size), capture.end, "Give wall_size in metres.")
        return capture

    @property
    def scan_shape(self) -> tuple[int, ...]:
        return tuple(self.transients.shape[:-1])

    @property
    def n_bins(self) -> int:
        return self.transients.shape[-1]

    @property
    def end(self) -> float:
        """Where the last bin ends, in metres of path."""
        return self.start + self.n_bins * self.bin_length

    @property
    def paths(self) -> Tensor:
        """The middle of each bin, in metres of path, float64."""
        return self.start + (torch.arange(self.n_bins, dtype=torch.float64) + 0.5) * self.bin_length

    @property
    def histograms(self) -> Tensor:
        """The transients as ``(n, t)``, in the order of `layout`."""
        return self.transients.reshape(-1, self.n_bins)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._spread("laser"), self._spread("sensor"), flatness=self.bin_length / 4)

    @property
    def is_confocal(self) -> bool:
        return self.layout.is_confocal

    @property
    def wall_size(self) -> tuple[float, float]:
        """Full distance from the first to the last spot along x and y, in metres."""
        return self.layout.wall_size

    def per_histogram(self, name: str) -> Tensor | None:
        """Return a field of `PER_HISTOGRAM` with one row for each of `histograms`, if it is set."""
        return None if getattr(self, name) is None else self._spread(name)

    def _spread(self, name: str) -> Tensor:
        entry = PER_HISTOGRAM[name]
        return getattr(self, name).expand((*self.scan_shape, *entry)).reshape(-1, *entry)

    def replace(self, **changes: Any) -> "Capture":
        """Return a copy with some fields changed."""
        changed = dataclasses.replace(self, **changes)
        same_scan = changed.scan_shape == self.scan_shape and not {"laser", "sensor"} & {*changes}
        if same_scan and changed.bin_length == self.bin_length and "layout" in vars(self):
            vars(changed)["layout"] = self.layout
        return changed

    def select(self, index: Any) -> "Capture":
        """Return the histograms that `index` picks from the scan's axes, with their geometry."""
        fields = {
            name: getattr(self, name).expand((*self.scan_shape, *entry))[index]
            for name, entry in PER_HISTOGRAM.items()
            if getattr(self, name) is not None
        }
        return self.replace(transients=self.transients[index], **fields)

    def flatten(self) -> "Capture":
        """Return the same capture with one scan axis."""
        fields = {name: self.per_histogram(name) for name in PER_HISTOGRAM}
        return self.replace(transients=self.histograms, **fields)

    def to(self, *args: Any, **kwargs: Any) -> "Capture":
        """Move or convert the transients, like `torch.Tensor.to`."""
        return self.replace(transients=self.transients.to(*args, **kwargs))

    def __repr__(self) -> str:
        bins = f"{self.n_bins} bins of {self.bin_length * 1e3:.3g} mm"
        return f"Capture({self.layout.describe()}; {bins})"


def grid_points(
    shape: tuple[int, int], wall_size: float | Sequence[float], center: Sequence[float] = (0.0, 0.0)
) -> Tensor:
    """Return ``(x, y, 3)`` ascending scan points that span `wall_size` metres, ends included."""
    sizes = as_real(wall_size, "wall_size", torch.float64).flatten().tolist()
    if len(sizes) not in (1, 2) or not all(0 < size < math.inf for size in sizes):
        raise InputError(f"wall_size must be one or two positive lengths in metres; got {sizes}.")
    x, y = (
        middle + torch.linspace(-size / 2, size / 2, n, dtype=torch.float64)
        for n, size, middle in zip(shape, (sizes[0], sizes[-1]), center, strict=True)
    )
    return wall_points(x, y)
