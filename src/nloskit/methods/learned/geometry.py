"""The scans that a model is trained for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import Lattice
from nloskit.registry.learned import SCANNED_GRID
from nloskit.simulate.rigs import make_rig

BIN_MULTIPLE = 32


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """A dense grid centred on the origin, of which every `strides`-th point is measured."""

    points: tuple[int, ...]  #: Along x and y.
    wall_size: tuple[float, ...]  #: First to last dense point along x and y, in metres.
    bins: int
    bin_length: float
    strides: tuple[int, ...]  #: Ascending. Stride s keeps the points s / 2, s / 2 + s, ...
    start: float = 0.0
    scan: str = "confocal"  #: Or ``single``: one spot is held, anywhere on the wall.

    def __post_init__(self) -> None:
        for name in ("points", "wall_size"):
            values = getattr(self, name)
            object.__setattr__(self, name, (values[0], values[-1]))
        object.__setattr__(self, "strides", tuple(sorted({*self.strides})))
        for stride in self.strides:
            if stride % 2 or any(n % stride or n < 2 * stride for n in self.points):
                raise InputError(
                    "Each of --strides must be even, and go into --points twice or more without "
                    "remainder; got {} and {} x {}.".format(stride, *self.points)
                )
        if self.bins % BIN_MULTIPLE:
            raise InputError(f"--bins must be a multiple of {BIN_MULTIPLE}; got {self.bins}.")

    @property
    def pitch(self) -> tuple[float, ...]:
        return tuple(size / (n - 1) for size, n in zip(self.wall_size, self.points, strict=True))

    def counts(self, stride: int) -> tuple[int, ...]:
        """Return the measured points along x and y."""
        return tuple(n // stride for n in self.points)

    def rig(self, coarser: int = 1, laser_spot: tuple[float, ...] | None = None) -> Capture:
        """Return an empty dense capture, with cells and bins merged `coarser` at a time."""
        return make_rig(
            points=self.counts(coarser),
            wall_size=[
                w - (coarser - 1) * p for w, p in zip(self.wall_size, self.pitch, strict=True)
            ],
            bins=self.bins // coarser,
            bin_length=self.bin_length * coarser,
            start=self.start,
            laser_spot=laser_spot,
        )

    def pixels(self, zoom: int) -> list[Tensor]:
        """Return the x and y of a picture that has `zoom` pixels across each dense cell."""
        return [
            (torch.arange(n * zoom, dtype=torch.float64) + 0.5 - n * zoom / 2) * pitch / zoom
            for n, pitch in zip(self.points, self.pitch, strict=True)
        ]

    def flags(self) -> str:
        """Return the options of ``nlos train`` that give this geometry."""

        def listed(values: tuple[float, ...]) -> str:
            return ",".join(dict.fromkeys(f"{value:.4g}" for value in values))

        flags = (
            f"--points {listed(self.points)} --strides {listed(self.strides)} --wall-size "
            f"{listed(self.wall_size)} --bins {self.bins} --bin-length {self.bin_length:.4g}"
        )
        flags += f" --start {self.start:.4g}" * (self.start > 0)
        return flags + f" --scan {self.scan}" * (self.scan != "confocal")

    def suiting(
        self, signal: Capture, stride: int | None, *, keep_grid: bool = False
    ) -> "Geometry":
        """Return a geometry of about this size for a grid scan; `stride` if only one will do."""
        grid = grid_of(signal)
        points, strides = self.points, self.strides
        # A dense scan keeps the usual grid, unless it is oblong and only its pitch will be matched.
        own_grid = min(grid.shape) <= max(points) // 2 or (stride and len({*grid.shape}) > 1)
        if own_grid and not keep_grid:
            wanted = 2 ** max(1, round(math.log2(max(points) / max(grid.shape))))
            strides = (wanted,) if stride is None else (stride,)
            points = tuple(n * strides[0] for n in grid.shape)
        cells = zip(grid.shape, grid.pitch, points, strict=True)
        wall_size = tuple(n * pitch * (1 - 1 / dense) for n, pitch, dense in cells)
        # No shorter than the usual window, so that the model serves other scenes of the rig too.
        first, last = signal_span(signal)
        usual = self.bins * self.bin_length * max(wall_size) / max(self.wall_size)
        length = max(usual, 1.5 * (last - first))
        # Training scenes stand from a fifth to a half of the way through the window.
        start = 0.0 if first < length / 2 and last < length else max(0.0, first - length / 4)
        return Geometry(
            points=points,
            wall_size=wall_size,
            bins=self.bins,
            bin_length=length / self.bins,
            strides=strides,
            start=start,
            scan=scan_of(signal),
        )


def grid_of(capture: Capture) -> Lattice:
    if not SCANNED_GRID.test(capture) or capture.layout.grid is None:
        raise InputError(f"Networks need {SCANNED_GRID.text}; got {capture.layout.describe()}.")
    return capture.layout.grid


def scan_of(capture: Capture) -> str:
    return "confocal" if capture.is_confocal else "single"


def signal_span(signal: Capture) -> tuple[float, float]:
    """Return the paths between which nearly all of the light arrives."""
    light = signal.histograms.detach().sum(0).clamp(min=0).double().cumsum(0).cpu()
    first, last = torch.searchsorted(light, light[-1] * light.new_tensor([0.005, 0.995])).tolist()
    return signal.start + first * signal.bin_length, signal.start + (last + 1) * signal.bin_length


def thinned(stride: int) -> slice:
    """Return the dense points along one axis that are measured."""
    return slice(stride // 2, None, stride)
