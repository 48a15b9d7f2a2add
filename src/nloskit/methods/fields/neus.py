"""NLOS-NeuS (Fujimura, Kushida, Funatomi and Mukaigawa, ICCV 2023)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.clock import Clock
from nloskit.methods.fields.carving import carve, lit_bins
from nloskit.methods.fields.field import Field, Glow
from nloskit.methods.fields.fit import Fit, Schedule
from nloskit.methods.fields.networks import BackgroundNetwork
from nloskit.methods.fields.picture import surface_view
from nloskit.methods.fields.rays import Samples
from nloskit.methods.fields.shapes import NetworkShape, Shape, VoxelShape
from nloskit.methods.fields.start import Start, box_around, find_start
from nloskit.methods.fitted import Fitted, Progress
from nloskit.physics.surfels import Surfels
from nloskit.prepare.counts import Counts

# In widths of the surface: how far its density reaches, and how far apart the samples are.
_BAND, _STEP = 4.0, 1.4
_SHARPEST = 0.12  # The least width, in voxels.
_FAINT = 0.02  # Rendering weight for each width of ray, below which a sample is not shaded.
_POINTS = 4096  # For each constraint that is taken at random points.
_EIKONAL, _ZERO_LEVEL, _ENTROPY, _FREE_SPACE = 0.1, 0.01, 0.01, 0.01
_BEND, _TEXTURE, _EVEN, _AREA = 0.018, 0.035, 0.07, 0.025  # The priors that only voxels need.
_CLEAN = 0.04  # Misfit up to which the priors keep their least strength.
_BYTES_A_SAMPLE = 30_000  # In the published networks.


@torch.inference_mode(False)
@torch.enable_grad()
def neus(
    counts: Counts,
    *,
    progress: Progress | None = None,
    budget: float | None = None,
    iterations: int | None = None,
    bounds: tuple[float, ...] | None = None,
    preset: str = "fast",
    without: str | None = None,
    weight: float = 1.0,
    threshold: float | None = None,
) -> Fitted:
    """Fit a signed distance field and a reflectance field to a confocal scan.

    Parameters
    ----------
    budget
        Seconds that the fit may take.
    iterations
        Steps of the optimiser.
    bounds
        ``x0, x1, y0, y1, z0, z1`` in metres: the box that the fields fill.
    preset
        ``fast`` for voxels that start from D-LCT, or ``paper`` for the published networks.
    without
        Leaves out the ``zero`` level set loss, the ``entropy`` loss, or ``both``.
    weight
        Multiplies the priors of the ``fast`` preset.
    threshold
        Share of the typical brightness below which there is no surface.
    """
    clock = Clock(1, progress, budget)
    start = find_start(counts, bounds)
    shape: Shape
    if preset == "paper":
        schedule = Schedule.paper(counts, start.box, iterations, _BYTES_A_SAMPLE)
        shape = NetworkShape(start.box)
    else:
        schedule, shape = Schedule.fast(counts, start.box, iterations), VoxelShape.starting(start)
    field = SignedField(shape, counts, start, without=without, weight=weight)
    options = {"preset": preset, "without": without, "weight": weight, "bounds": bounds}
    return Fit(field, counts, schedule).run(clock, threshold, start.steps, options)


@dataclass(frozen=True, eq=False)
class _Glow(Glow):
    distance: Tensor  #: Signed, of each sample.
    weights: Tensor  #: The share of its ray that each sample stops.
    opacity: Tensor  #: Of each ray.


class SignedField(Field):
    """A shape that is rendered as a thin fog round its zero level set."""

    def __init__(
        self,
        shape: Shape,
        counts: Counts,
        start: Start,
        *,
        without: str | None = None,
        weight: float = 1.0,
    ) -> None:
        self.shape, self.counts, self.start = shape, counts, start
        self.box = box = shape.box
        self.without, self.weight = without, weight
        self.generator = torch.Generator().manual_seed(1)
        self.lit, self.clearance = lit_bins(counts), carve(counts, box, start.points).flatten()
        self.free = self.clearance.nonzero()[:, 0]
        # 0 within the first guess's outline, and 1 beside it.
        beside = box.distance_to(box.holding(start.points).any(2, keepdim=True))
        self.doubt = (beside[None] / box.pitch - 1).clamp(0, 1)
        self.log_width = nn.Parameter(box.low.new_tensor(math.log(shape.width)))
        self.groups = [*shape.groups, ([self.log_width], shape.sharpening)]
        if isinstance(shape, NetworkShape):
            self.background = BackgroundNetwork(self.generator).to(box.low)
            self.groups.append((list(self.background.parameters()), shape.rate))

    @torch.no_grad()
    def refined(self) -> "SignedField":
        """Crop the room that was left to grow into, which makes the voxels finer."""
        if not isinstance(self.shape, VoxelShape) or self.start.bounded:
            return self
        seen = surface_view(self.shape, None)
        i, j = seen.mask.nonzero().T
        if not len(i):
            return self
        points = torch.stack([seen.x[i], seen.y[j], seen.depth[i, j]], 1).to(self.box.low)
        shape = self.shape.moved(box_around(self.counts, points, 0.1), self.width)
        return SignedField(shape, self.counts, self.start, without=self.without, weight=self.weight)

    def update(self, *, survey: bool) -> None:
        self.shape.update()
        self.log_width.data.clamp_(min=math.log(_SHARPEST * self.box.pitch))
        self.width = float(self.log_width.detach().exp())
        self.step = _STEP * self.width
        if isinstance(self.shape, NetworkShape):
            self.step = min(self.step, self.counts.capture.bin_length / 2)
        if survey:
            self.targets = self.shape.targets(_BAND * self.width)

    def probe(self, points: Tensor) -> tuple[Tensor, Tensor]:
        distance = self.shape.distance(points)
        return distance - _BAND * self.width, _density(distance, self.width)

    def shine(self, samples: Samples) -> _Glow:
        distance = self.shape.distance(samples.position)
        weights = samples.weights(_density(distance, self.log_width.exp()))
        opacity = samples.per_ray(weights)
        kept = (weights > _FAINT * self.step / self.width).nonzero()[:, 0]
        weights, distance = weights.index_select(0, kept), distance.index_select(0, kept)
        samples = samples[kept]
        direction, area = samples.direction, samples.area
        normal, albedo, factor = self.shape.shade(samples.position, direction)
        facing = -(normal.detach() * direction).sum(1)
        surfels = Surfels(
            position=samples.position,
            normal=normal,
            weight=weights * albedo * factor * area,
            size=(area / facing.clamp(min=0.3)).sqrt(),
        )
        light = (weights * albedo).detach()
        return _Glow(samples, surfels, light, distance, weights, opacity)

    def penalty(self, glow: _Glow, rows: Tensor, misfit: float) -> Tensor:
        box, shape = self.box, self.shape
        near = glow.samples.position[:: len(glow.light) // _POINTS + 1]
        points = torch.cat([box.scatter(_POINTS, self.generator), self._beside(near)])
        cost = _EIKONAL * (shape.gradient(points).norm(dim=1) - 1).square().mean()
        if len(self.free):
            picks = torch.randint(len(self.free), (_POINTS,), generator=self.generator)
            voxels = self.free[picks.to(self.free)]
            short = self.clearance[voxels] - shape.distance(box.centres[voxels])
            cost = cost + _FREE_SPACE * short.relu().mean() / box.pitch
        if self.without not in ("zero", "both"):
            cost = cost + _ZERO_LEVEL * self._off_surface(glow, rows) / box.pitch
        if self.without not in ("entropy", "both"):
            opacity = glow.opacity.clamp(1e-4, 1 - 1e-4)
            entropy = torch.special.entr(opacity) + torch.special.entr(1 - opacity)
            cost = cost + _ENTROPY * entropy.mean() / math.log(2)
        if isinstance(shape, VoxelShape) and len(near):
            cost = cost + self.weight * self._prior(shape, glow, near, max(1.0, misfit / _CLEAN))
        return cost

    def _prior(self, shape: VoxelShape, glow: _Glow, near: Tensor, noise: float) -> Tensor:
        """Stand in for a network's smoothness, and keep unlit surface from spreading."""
        (slope, albedo), (next_slope, next_albedo) = map(shape.surface, (near, self._beside(near)))
        bend = (functional.normalize(slope) - functional.normalize(next_slope)).square().sum(1)
        texture = ((albedo - next_albedo) / albedo.mean()).square()
        # The roots leave creases and edges sharp.
        rough = _BEND * (bend + 0.2**2).sqrt().mean() + _TEXTURE * (texture + 0.05**2).sqrt().mean()
        uneven = _EVEN * math.sqrt(noise) * (albedo - 1).square().mean()
        price = 0.3 + 0.7 * noise * self.box.read(self.doubt, glow.samples.position)[0]
        return rough + uneven + _AREA * (glow.weights * price).sum() / glow.weights.detach().sum()

    def _beside(self, points: Tensor) -> Tensor:
        offsets = torch.randn(points.shape, generator=self.generator).to(points)
        return points + self.box.pitch * offsets

    def _off_surface(self, glow: _Glow, rows: Tensor) -> Tensor:
        """Return the mean over lit bins of how far from the zero level set their light comes.

        This is the expected value of the paper's draws of directions.
        """
        capture, samples = self.counts.capture, glow.samples
        bins = ((2 * samples.radius - capture.start) / capture.bin_length).floor().long()
        inside = (bins >= 0) & (bins < capture.n_bins)
        bins = samples.view * capture.n_bins + bins.clamp(0, capture.n_bins - 1)
        lit = self.lit[rows].flatten()
        light = glow.light * (inside & lit[bins])
        totals = light.new_zeros(len(lit)).index_add_(0, bins, light)
        share = light / totals[bins].clamp(min=1e-12)
        return (share * glow.distance.abs()).sum() / share.sum().clamp(min=1)

    def picture(self, threshold: float | None) -> Reconstruction:
        step = f"surface: {1e3 * self.width:.2g} mm wide"
        return surface_view(self.shape, threshold).replace(steps=(step,))


def _density(distance: Tensor, width: Tensor | float) -> Tensor:
    return torch.sigmoid(-distance / width) / width
