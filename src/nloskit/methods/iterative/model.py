"""The forward model of the iterative methods: voxels to photons, blurs included."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.core.grid import VoxelGrid
from nloskit.core.memory import available_bytes
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.physics.banded import Banded, convolution, scaling
from nloskit.physics.operator import LinearOperator
from nloskit.physics.response import gaussian_response, measured_response
from nloskit.physics.transport import Cells, Transport
from nloskit.physics.transport_cone import ConeTransport, SharedLattice
from nloskit.prepare.counts import Counts
from nloskit.solvers import Operator

_CONE_COST = 5  # Of one padded element of the cone, in pairs times cells of the direct sum.
_FOOTPRINT = 0.7  # Width of a voxel's return in path, as a share of its size.
_UNKNOWN_RESPONSE = 0.2  # Its width, as a share of the finest period in the data.
_SPOT_REACH = 2.5  # Deviations.


@dataclass(frozen=True, kw_only=True, eq=False)
class Optics:
    """What the model takes from a capture, other than where and when it looked."""

    falloff: float
    response: Tensor  #: One value for each `step`.
    step: float  #: Metres of path.
    spot_size: float

    @classmethod
    def of(cls, counts: Counts, falloff: float | None) -> "Optics":
        capture = counts.capture
        response = capture.response
        if response is None:
            response = gaussian_response(_UNKNOWN_RESPONSE * counts.period / capture.bin_length)
        return cls(
            falloff=counts.falloff if falloff is None else falloff,
            response=response,
            step=capture.bin_length,
            spot_size=capture.spot_size or 0.0,
        )

    @property
    def slant(self) -> int:
        """The power of each leg's cosine: a diffuse surface adds its own to the wall's."""
        return 2 if self.falloff > 2.5 else 1

    def taps(self, grid: VoxelGrid, bin_length: float) -> np.ndarray:
        """Return the centred blur in time of a voxel's return: the detector's and its own size."""
        response = measured_response(self.response, self.step / bin_length).numpy()
        lead = len(response) - 1 - 2 * int(response.argmax())
        centred = np.pad(response, (max(lead, 0), max(-lead, 0)))
        size = _FOOTPRINT * max(*grid.pitch[:2], 2 * grid.pitch[2]) / bin_length
        return np.convolve(centred, gaussian_response(size).numpy())


class Model(LinearOperator):
    """Map albedo ``(channels, cells)`` to the return ``(n, t)`` at an aligned capture's pairs.

    It goes through the light cone or sums directly, whichever is less work.
    """

    channels: Tensor

    def __init__(
        self, capture: Capture, cells: Cells, optics: Optics, *, directional: bool = False
    ) -> None:
        super().__init__()
        like, layout, step = capture.transients, capture.layout, capture.bin_length
        self.spot = Spot(cells, optics.spot_size) if optics.spot_size else None
        lit = cells if self.spot is None else self.spot.wide
        # Light from beyond either end of the time axis is blurred into it.
        taps = optics.taps(cells.grid, step)
        margin = len(taps) // 2
        start, n_bins = capture.start - margin * step, capture.n_bins + 2 * margin
        ranges = (start + (np.arange(n_bins) + 0.5) * step).clip(step / 2) / 2
        blur = sparse.csr_array(convolution(taps, n_bins))[margin : n_bins - margin]
        self.timing = Banded(blur @ scaling(ranges ** (4 - optics.falloff)))
        axis = {"start": start, "n_bins": n_bins, "bin_length": step}
        law = axis | {"slant": optics.slant, "directional": directional}
        lattice, work = cone_route(capture, lit.grid)
        self.transport: LinearOperator
        if lattice is not None and work * (2.5 if directional else 1) < layout.n_pairs * len(lit):
            self.transport = ConeTransport(lattice, lit, like=like, **law)  # type: ignore[arg-type]
        else:
            sensor = layout.laser if layout.is_confocal else layout.sensor
            self.transport = Transport(layout.laser, sensor, lit, **law)  # type: ignore[arg-type]
        # Each leg has the surface's cosine, so a diffuse return changes twice as fast with tilt.
        tilt = [optics.slant] * 2 if directional else []
        self.keep("channels", like.new_tensor([*tilt, 1])[:, None])
        self.to(like)

    @property
    def route(self) -> str:
        return "the light cone" if isinstance(self.transport, ConeTransport) else "a direct sum"

    def _forward(self, values: Tensor) -> Tensor:
        values = values * self.channels
        return self.timing(self.transport(values if self.spot is None else self.spot(values)))

    def _adjoint(self, values: Tensor) -> Tensor:
        values = self.transport.adjoint(self.timing.adjoint(values))
        return (values if self.spot is None else self.spot.adjoint(values)) * self.channels


def cone_route(capture: Capture, grid: VoxelGrid) -> tuple[SharedLattice | None, float]:
    """Return the lattice on which the cone can serve `grid`, and its work in pairs times cells."""
    scan = capture.layout.lattice if capture.is_confocal else None
    lattice = None if scan is None else SharedLattice.of(scan, grid)
    if lattice is None:
        return None, math.inf
    cone = lattice.cone(grid, capture.end, capture.bin_length)
    size = 6 * math.prod(cone.shape)
    if 8 * size > available_bytes(capture.transients.device):
        return None, math.inf
    return lattice, _CONE_COST * size


class Spot(LinearOperator):
    """Blur over the wall, as the equal blur of the scene: from `cells` to the cells `wide`."""

    def __init__(self, cells: Cells, fwhm: float) -> None:
        super().__init__()
        grid, self.cells = cells.grid, cells
        sigmas = [fwhm / FWHM_PER_SIGMA / pitch for pitch in grid.pitch[:2]]
        reach = [math.ceil(_SPOT_REACH * sigma) for sigma in sigmas]
        self.blurs = nn.ModuleList()
        for dim, n, sigma, radius in zip((-3, -2), grid.shape, sigmas, reach, strict=False):
            taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            matrix = sparse.csr_array(convolution(taps / taps.sum(), n + 2 * radius))
            self.blurs.append(Banded(matrix[:, radius:-radius], dim=dim))
        shape = tuple(n + 2 * r for n, r in zip(grid.shape, (*reach, 0), strict=True))
        size = tuple(n * pitch for n, pitch in zip(shape, grid.pitch, strict=True))
        reached = self.blurs[1](self.blurs[0](cells.mask.float())) > 0
        self.wide = Cells(VoxelGrid(shape=shape, size=size, center=grid.center), reached)

    def _forward(self, values: Tensor) -> Tensor:
        return self.wide.pick(self.blurs[1](self.blurs[0](self.cells.volume(values))))

    def _adjoint(self, values: Tensor) -> Tensor:
        volume = self.wide.volume(values)
        for blur in self.blurs:
            volume = blur.adjoint(volume)  # type: ignore[operator]
        return self.cells.pick(volume)


@dataclass(frozen=True, eq=False)
class Weighted:
    """An operator with a factor on each input and each output."""

    rows: Tensor
    operator: Operator
    columns: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return self.operator(values * self.columns).mul_(self.rows)

    def adjoint(self, values: Tensor) -> Tensor:
        return self.operator.adjoint(values * self.rows) * self.columns
