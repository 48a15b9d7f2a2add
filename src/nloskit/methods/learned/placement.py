"""Bring a capture onto the grid and the time axis of a model.

Scaling every length alike only changes the brightness, so a model serves a wall of any size once
the bins are scaled with it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import wall_points
from nloskit.methods.learned.geometry import BIN_MULTIPLE, Geometry, grid_of, scan_of, thinned
from nloskit.prepare.fill import fill
from nloskit.prepare.preparation import Preparation

_SAME_SHAPE = 0.03  # How far the scales along x and y may differ.
_LIGHT_KEPT = 0.8


def signal_of(calibrated: Capture, preparation: Preparation) -> Capture:
    """Return the scene's return alone. Noise and timing blur are left to the network."""
    return preparation.changed(blur=0.0, rebin=1).clean(calibrated.replace(response=None))


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a model's dense grid lies in the frame of one capture."""

    signal: Capture
    stride: int
    scale: float  #: The capture's metres in one of the model's.
    x: Tensor  #: The dense grid, in the capture's frame.
    y: Tensor
    start: float
    bins: int
    bin_length: float

    @classmethod
    def whole(cls, signal: Capture, geometry: Geometry) -> "Placement":
        """Match the scanned area with the model's. Raises `InputError` with the cause alone."""
        grid, finest = grid_of(signal), geometry.strides[0]
        served = {geometry.counts(stride): stride for stride in geometry.strides}
        denser = all(n >= m for n, m in zip(grid.shape, geometry.counts(finest), strict=True))
        if grid.shape not in served and not denser:
            sizes = ", ".join("{} x {}".format(*counts) for counts in served)
            raise InputError("it takes scans of {}, not {} x {}".format(sizes, *grid.shape))
        stride, axes = served.get(grid.shape, finest), []
        for axis, pitch, n in zip((grid.x, grid.y), grid.pitch, geometry.points, strict=True):
            step = pitch * len(axis) / n
            lead = step * (stride // 2) if grid.shape in served else (pitch - step) / 2
            axes.append(axis[0] - lead + step * torch.arange(n, dtype=torch.float64))
        scale = _scale(signal, geometry, [float(axis[1] - axis[0]) for axis in axes])
        start, bin_length = scale * geometry.start, scale * geometry.bin_length
        end = start + geometry.bins * bin_length
        light = signal.histograms.detach().sum(0).cpu()
        if light[(signal.paths > start) & (signal.paths < end)].sum() < _LIGHT_KEPT * light.sum():
            raise InputError(
                f"on this wall it sees paths of {start:.3g} to {end:.3g} m, and much of the light "
                "is outside them"
            )
        return cls(signal, stride, scale, axes[0], axes[1], start, geometry.bins, bin_length)

    @classmethod
    def by_pitch(cls, signal: Capture, geometry: Geometry) -> "Placement":
        """Match only the pitch, for a network that takes any grid and any stretch of time."""
        grid, (stride,) = grid_of(signal), geometry.strides
        steps = [pitch / stride for pitch in grid.pitch]
        x, y = (
            axis[0] + step * (torch.arange(len(axis) * stride, dtype=torch.float64) - stride // 2)
            for axis, step in zip((grid.x, grid.y), steps, strict=True)
        )
        scale = _scale(signal, geometry, steps)
        bin_length = scale * geometry.bin_length
        # Between the scan points, light may come sooner than at any of them.
        start = max(0.0, signal.start - max(grid.pitch))
        bins = BIN_MULTIPLE * math.ceil((signal.end - start) / bin_length / BIN_MULTIPLE)
        return cls(signal, stride, scale, x, y, start, bins, bin_length)

    def sparse(self) -> Tensor:
        """Return the network's input ``(x, y, t)``, in the capture's units."""
        kept = thinned(self.stride)
        return self.resampled(self.x[kept], self.y[kept])

    def resampled(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the signal at these scan points, on the model's bins."""
        like = self.capture(torch.zeros(()).expand(len(x), len(y), self.bins), x, y)
        same = (len(x), len(y)) == grid_of(self.signal).shape
        return fill(self.signal, like, "nearest" if same else "cubic").transients

    def capture(self, transients: Tensor, x: Tensor, y: Tensor) -> Capture:
        """Return a cube on the model's bins as a capture whose scanned end visits `x` and `y`."""
        layout = self.signal.layout
        scanned = wall_points(x, y, grid_of(self.signal).z)
        held = scanned if layout.is_confocal else layout.held[0][0]
        laser, sensor = (held, scanned) if layout.scanned is layout.sensor else (scanned, held)
        return Capture(
            transients=transients,
            laser=laser,
            sensor=sensor,
            bin_length=self.bin_length,
            start=self.start,
            speed=self.signal.speed,
        )

    def describe(self) -> str:
        counts = len(self.x) // self.stride, len(self.y) // self.stride
        return (
            "input: {} x {} points, ".format(*counts)
            + f"bins of {self.bin_length * 1e3:.3g} mm, at {self.scale:.3g} times the model's size"
        )


def _scale(signal: Capture, geometry: Geometry, steps: list[float]) -> float:
    if scan_of(signal) != geometry.scan:
        raise InputError(f"it was trained for --scan {geometry.scan}")
    along_x, along_y = (step / pitch for step, pitch in zip(steps, geometry.pitch, strict=True))
    if abs(along_x / along_y - 1) > _SAME_SHAPE:
        raise InputError("its grid has other proportions")
    return math.sqrt(along_x * along_y)
