"""What kind of scan a set of laser and sensor spots forms. Always derived, never declared."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_SAME_SPOT = 1e-4  # Metres.
_OFF_LATTICE = 0.1  # Share of the pitch: allows for coordinates rounded to millimetres.
_MOST_CELLS_PER_POINT = 256
_DENSE_FILL = 0.5


@dataclass(frozen=True, eq=False)
class Lattice:
    """A flat, axis-aligned, evenly spaced grid, and the cell of each point that lies on it."""

    x: Tensor  #: Ascending, in metres.
    y: Tensor
    z: float  #: Where the plane stands.
    cell: Tensor  #: For each point, ``ix * len(y) + iy``.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def pitch(self) -> tuple[float, float]:
        return float(self.x[1] - self.x[0]), float(self.y[1] - self.y[0])

    @cached_property
    def fill(self) -> float:
        """Share of the cells that hold a point."""
        return len(self.cell.unique()) / (len(self.x) * len(self.y))

    def points(self) -> Tensor:
        """Return every cell's position, ``(x, y, 3)``."""
        return wall_points(self.x, self.y, self.z)


def wall_points(x: Tensor, y: Tensor, z: float = 0.0) -> Tensor:
    """Return the ``(x, y, 3)`` points of a flat wall."""
    xs, ys = torch.meshgrid(x, y, indexing="ij")
    return torch.stack([xs, ys, torch.full_like(xs, z)], dim=-1)


def find_lattice(points: Tensor, flatness: float) -> Lattice | None:
    """Return the lattice that `points` ``(n, 3)`` lie on, in any order and with any gaps."""
    if float(points[:, 2].max() - points[:, 2].min()) > flatness:
        return None
    along_x, along_y = _find_axis(points[:, 0]), _find_axis(points[:, 1])
    if along_x is None or along_y is None:
        return None
    (x, ix), (y, iy) = along_x, along_y
    if len(x) * len(y) > _MOST_CELLS_PER_POINT * len(points):
        return None
    return Lattice(x, y, float(points[:, 2].mean()), ix * len(y) + iy)


def _find_axis(values: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return evenly spaced coordinates through `values`, and the index of each value."""
    ordered = values.unique()
    if float(ordered[-1] - ordered[0]) < _SAME_SPOT:
        return None
    gaps = ordered.diff()
    # Gaps within a scan line are noise; try ever smaller guesses at what separates lines.
    for share in (0.3, 0.1, 0.03, 0.01):
        between = gaps > share * gaps.max()
        smallest = gaps[between].min()
        pitch = gaps[between & (gaps < 1.5 * smallest)].mean()
        steps = torch.where(between, (gaps / pitch).round(), 0)
        index = torch.cat([steps.new_zeros(1), steps.cumsum(0)])
        centred = index - index.mean()
        pitch = (centred * ordered).sum() / centred.square().sum()
        first = ordered.mean() - pitch * index.mean()
        if (first + pitch * index - ordered).abs().max() <= _OFF_LATTICE * pitch:
            axis = first + pitch * torch.arange(int(index[-1]) + 1, dtype=values.dtype)
            return axis, ((values - first) / pitch).round().long()
    return None


@dataclass(frozen=True, eq=False)
class Layout:
    """The scan as a flat list of pairs, in the order of ``transients.reshape(-1, n_bins)``."""

    laser: Tensor  #: ``(n, 3)``, metres.
    sensor: Tensor  #: ``(n, 3)``, metres.
    flatness: float  #: Relief in metres that is too small to show in the timing.

    @property
    def n_pairs(self) -> int:
        return len(self.laser)

    @cached_property
    def offsets(self) -> Tensor:
        """Distance between each histogram's laser and sensor spots, in metres."""
        return (self.laser - self.sensor).norm(dim=-1)

    @cached_property
    def max_spot_offset(self) -> float:
        return float(self.offsets.max())

    @property
    def is_confocal(self) -> bool:
        return self.max_spot_offset < _SAME_SPOT

    @cached_property
    def midpoints(self) -> Tensor:
        return (self.laser + self.sensor) / 2

    @cached_property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """Lowest and highest corner of the box round all spots."""
        spots = torch.cat([self.laser, self.sensor])
        return spots.amin(0), spots.amax(0)

    @property
    def wall_size(self) -> tuple[float, float]:
        """Full distance from the first to the last spot along x and y, in metres."""
        low, high = self.bounds
        return float(high[0] - low[0]), float(high[1] - low[1])

    @property
    def relief(self) -> float:
        """Spread of the spots along z, in metres."""
        low, high = self.bounds
        return float(high[2] - low[2])

    @property
    def is_flat(self) -> bool:
        return self.relief <= self.flatness

    @cached_property
    def spots(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """For lasers, then sensors: the distinct spots ``(m, 3)`` and which each pair uses."""
        lasers = _distinct(self.laser)
        return lasers, lasers if self.is_confocal else _distinct(self.sensor)

    @cached_property
    def kind(self) -> str:
        """One of ``confocal``, ``single spot``, ``exhaustive`` and ``pairs``."""
        if self.is_confocal:
            return "confocal"
        n_lasers, n_sensors = (len(points) for points, _ in self.spots)
        if min(n_lasers, n_sensors) == 1:
            return "single spot"
        return "exhaustive" if self.n_pairs > _DENSE_FILL * n_lasers * n_sensors else "pairs"

    @cached_property
    def _sensor_is_scanned(self) -> bool:
        return self.is_confocal or len(self.spots[1][0]) >= len(self.spots[0][0])

    @property
    def scanned(self) -> Tensor:
        """Each pair's spot at the end that visits more places, ``(n, 3)``."""
        return self.sensor if self._sensor_is_scanned else self.laser

    @property
    def held(self) -> tuple[Tensor, Tensor]:
        """The entry of `spots` for the other end."""
        return self.spots[0 if self._sensor_is_scanned else 1]

    @cached_property
    def n_points(self) -> int:
        """How many places the scanned end visits."""
        return len(self.spots[1 if self._sensor_is_scanned else 0][0])

    @cached_property
    def lattice(self) -> Lattice | None:
        """The lattice under the scanned end, however thinly it is filled."""
        return find_lattice(self.scanned, self.flatness)

    @property
    def grid(self) -> Lattice | None:
        """The lattice, if it is full enough for the FFT methods."""
        return _if_dense(self.lattice)

    @cached_property
    def midpoint_grid(self) -> Lattice | None:
        """The well-filled lattice under the points halfway between laser and sensor spots."""
        if self.is_confocal or not self.is_flat:
            return self.grid if self.is_flat else None
        return _if_dense(find_lattice(self.midpoints, self.flatness))

    @cached_property
    def spacing(self) -> float:
        """Typical distance between neighbouring places of the scanned end, in metres."""
        if self.grid:
            return max(self.grid.pitch)
        points = self.spots[1 if self._sensor_is_scanned else 0][0]
        if len(points) < 3:
            return max(self.wall_size)
        sample = points[:: len(points) // 256 + 1]
        return float(torch.cdist(sample, points).topk(3, largest=False).values[:, 2].median())

    def describe(self) -> str:
        """Return a phrase such as ``confocal, 64 x 64 grid, flat wall``."""
        if self.grid:
            pattern = "{} x {} grid".format(*self.grid.shape)
        else:
            pattern = f"{self.n_points} points off any full grid"
        if self.kind == "exhaustive":
            pattern += f" by {len(self.held[0])} spots"
        wall = "flat wall" if self.is_flat else f"wall with {self.relief:.3g} m of relief"
        return f"{self.kind}, {pattern}, {wall}"


def _if_dense(lattice: Lattice | None) -> Lattice | None:
    return lattice if lattice and lattice.fill > _DENSE_FILL else None


def _distinct(points: Tensor) -> tuple[Tensor, Tensor]:
    # Ranking one axis at a time is far faster than a unique over rows.
    which = torch.zeros(len(points), dtype=torch.long)
    for column in (points / _SAME_SPOT).round().long().unbind(-1):
        levels, rank = column.unique(return_inverse=True)
        which = (which * len(levels) + rank).unique(return_inverse=True)[1]
    first = torch.zeros(int(which.max()) + 1, dtype=torch.long)
    first.scatter_reduce_(0, which, torch.arange(len(points)), "amin", include_self=False)
    return points[first], which
