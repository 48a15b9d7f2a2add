"""Neural transient fields (Shen et al., IEEE TPAMI 2021)."""

import math
from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.clock import Clock
from nloskit.methods.fields.field import Field, Glow
from nloskit.methods.fields.fit import Fit, Schedule
from nloskit.methods.fields.grids import Box, Pyramid
from nloskit.methods.fields.networks import TransientNetwork, perceptron
from nloskit.methods.fields.picture import fog_view
from nloskit.methods.fields.rays import Samples
from nloskit.methods.fields.start import Start, find_start
from nloskit.methods.fitted import Fitted, Progress
from nloskit.physics.surfels import Surfels
from nloskit.prepare.counts import Counts

_EMPTY = 0.04  # Share of the typical density below which a voxel is skipped.
_EFFORT = 0.5  # Of the steps of `neus`: there is no surface to grow.
_BYTES_A_SAMPLE = 6000  # In the published network.


@torch.inference_mode(False)
@torch.enable_grad()
def netf(
    counts: Counts,
    *,
    progress: Progress | None = None,
    budget: float | None = None,
    iterations: int | None = None,
    bounds: tuple[float, ...] | None = None,
    preset: str = "fast",
    threshold: float | None = None,
) -> Fitted:
    """Fit a density and a reflectance that depends on direction, to a scan of any kind.

    The options are those of `neus`.
    """
    clock = Clock(1, progress, budget)
    start = find_start(counts, bounds)
    field: Fog
    if preset == "paper":
        schedule = Schedule.paper(counts, start.box, iterations, _BYTES_A_SAMPLE)
        field = NetworkFog(start.box, counts.capture.bin_length / 2)
    else:
        schedule, field = Schedule.fast(counts, start.box, iterations, _EFFORT), VoxelFog(start)
    options = {"preset": preset, "bounds": bounds}
    return Fit(field, counts, schedule).run(clock, threshold, start.steps, options)


class Fog(Field):
    """A medium that returns its density times its reflectance, and casts no shadow."""

    @abstractmethod
    def brightness(self, points: Tensor, direction: Tensor) -> Tensor:
        """Return density times reflectance at `points` ``(n, 3)``, for rays along `direction`."""

    def shine(self, samples: Samples) -> Glow:
        direction = samples.direction
        light = self.brightness(samples.position, direction) * samples.step
        surfels = Surfels(position=samples.position, normal=-direction, weight=light * samples.area)
        return Glow(samples, surfels, light.detach())

    def picture(self, threshold: float | None) -> Reconstruction:
        def head_on(points: Tensor) -> Tensor:
            filled, values = self.probe(points)[0] <= 0, points.new_zeros(len(points))
            ahead = points.new_tensor([0, 0, 1]).expand(int(filled.sum()), 3)
            values[filled] = self.brightness(points[filled], ahead)
            return values

        return fog_view(self.box, head_on, threshold)


class VoxelFog(Fog):
    """Density on a grid; reflectance from a small network that reads coarser grids."""

    def __init__(self, start: Start) -> None:
        self.box = start.box
        box, generator = self.box, torch.Generator().manual_seed(0)
        near = box.distance_to(box.holding(start.points)) / box.pitch
        self.step = 0.8 * box.pitch
        self.densities = Pyramid((1 - near * 0.8).clamp(min=-5), (1.3, 4))
        self.features = box.low.new_zeros(3, *(n // 4 + 2 for n in box.grid.shape)).requires_grad_()
        self.network = perceptron((6, 16, 1), generator).to(box.low)
        self.groups = [
            (list(self.densities.levels), 0.12),
            ([self.features], 0.02),
            (list(self.network.parameters()), 0.005),
        ]

    def update(self, *, survey: bool) -> None:
        self.volume = self.densities()[None]
        if survey:
            density = functional.softplus(self.volume.detach()[0])
            lit = density >= _EMPTY * density.square().sum() / density.sum()
            self.room = (self.box.distance_to(lit) - 0.9 * self.box.pitch)[None]
            self.targets = self.box.among(self.room < self.box.pitch)

    def probe(self, points: Tensor) -> tuple[Tensor, Tensor]:
        room = self.box.read(self.room, points)[0]
        return room, torch.zeros_like(room)

    def brightness(self, points: Tensor, direction: Tensor) -> Tensor:
        density = functional.softplus(self.box.read(self.volume, points)[0])
        inputs = torch.cat([self.box.read(self.features, points).T, direction], 1)
        return density * self.network(inputs)[:, 0].sigmoid()


class NetworkFog(Fog):
    """The published network, sampled once a bin through the whole box."""

    def __init__(self, box: Box, step: float) -> None:
        self.box, self.targets, self.step = box, box.corners, step
        self.network = TransientNetwork(torch.Generator().manual_seed(0)).to(self.box.low)
        self.groups = [(list(self.network.parameters()), 1e-3)]

    def update(self, *, survey: bool) -> None:
        """Nothing is kept between steps."""

    def probe(self, points: Tensor) -> tuple[Tensor, Tensor]:
        nothing = points.new_zeros(len(points))
        return nothing, nothing

    def brightness(self, points: Tensor, direction: Tensor) -> Tensor:
        x, y, z = direction.T
        angles = torch.stack([y.clamp(-1, 1).acos(), torch.atan2(z, x)], 1) / math.pi
        inside = (points - self.box.low) / (self.box.high - self.box.low)
        density, reflectance = self.network(inside, angles)
        return density * reflectance
