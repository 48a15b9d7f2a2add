"""What a reader knows about a capture, before any histogram is read."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Variable


@dataclass(kw_only=True)
class Draft:
    """Histograms as the file lays them out, with their geometry in the same order."""

    source: Variable
    time_axis: int
    #: Keywords of `Capture`; those with an entry per histogram broadcast to `scan_shape`.
    fields: dict[str, Any] = field(default_factory=dict)
    summed: tuple[int, ...] = ()  #: Axes of `source` to add up, such as colour.
    bin_ps: float | None = None  #: In place of the field `bin_length`.
    bin_is_assumed: bool = False  #: Whether the bin width is the format's and not the file's.
    delay: tuple[np.ndarray, str] | None = None  #: The wall return's time, and its unit.
    includes_legs: bool = False  #: Whether time includes the paths between devices and wall.
    jitter_ps: float | None = None  #: Full width at half maximum of a Gaussian response.
    is_serpentine: bool = False
    is_own: bool = False  #: Whether nloskit wrote it, so that it is taken exactly as it is.

    def __post_init__(self) -> None:
        if len(self.source.shape) - len(self.summed) < 2 or self.source.size == 0:
            raise InputError(f"{self.source} must have a time axis and at least one scan axis.")
        self.time_axis %= len(self.source.shape)

    @property
    def scan_axes(self) -> list[int]:
        axes = range(len(self.source.shape))
        return [axis for axis in axes if axis != self.time_axis and axis not in self.summed]

    @property
    def scan_shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape[axis] for axis in self.scan_axes)

    @property
    def n_bins(self) -> int:
        return self.source.shape[self.time_axis]

    def histograms(self) -> np.ndarray:
        """Read everything, as ``(..., t)``."""
        values = self.source.read().transpose(*self.summed, *self.scan_axes, self.time_axis)
        return values.sum(tuple(range(len(self.summed)))) if self.summed else values

    def set_histograms(self, values: np.ndarray) -> None:
        """Replace the source by ``(..., t)`` values in memory."""
        self.source = Variable.of(self.source.name, values)
        self.time_axis, self.summed = values.ndim - 1, ()


def fit_vectors(
    values: np.ndarray, shape: tuple[int, ...], name: str, *, components_first: bool = False
) -> np.ndarray:
    """Return 3D vectors as ``(*shape, 3)``, or ``(3,)`` if there is one for all.

    The components may come first or last, and a flat list is taken in C order.
    `components_first` settles the case of a scan that is three points wide.
    """
    if values.size == 3:
        return values.reshape(3)
    values = values.squeeze()
    wanted = [tuple(n for n in shape if n != 1), (math.prod(shape),)]
    candidates = (values, np.moveaxis(values, 0, -1) if values.ndim else values)
    for candidate in candidates[:: -1 if components_first else 1]:
        if candidate.shape[-1:] == (3,) and candidate.shape[:-1] in wanted:
            return candidate.reshape(*shape, 3)
    raise InputError(f"{name} has shape {values.shape}, which does not fit a scan of {shape}.")
