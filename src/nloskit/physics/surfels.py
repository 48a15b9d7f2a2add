"""The differentiable renderer from surface elements to histograms.

Each surfel sends each pair its share of light, spread evenly over the range of paths that its
area covers. Such a box is written as a step up and a step down, and one running sum along time
turns the steps into a histogram, so the cost does not depend on how many bins a surfel covers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nloskit.core.errors import InputError
from nloskit.physics.reflectance import DIFFUSE, Reflectance
from nloskit.physics.scan import Scan
from nloskit.physics.visibility import Visibility

GRAZING = 1e-6  #: A cosine below this counts as facing away.
NEAREST = 1e-6  #: Metres; keeps a surfel that lies on a spot finite.
ROUNDING = 1e-11  #: What a running sum leaves in empty bins, relative to the highest bin.
_NARROWEST = 1e-3  # Bins: the box that stands for a point.
WORTH_COMPILING = 3e7  #: Surfels times pairs that the plain form does while Numba would load.
_BLOCK = {"cpu": 1 << 16, "cuda": 1 << 23}  # Surfels times pairs handled at once.


@dataclass(frozen=True, kw_only=True, eq=False)
class Surfels:
    """Small flat pieces of a hidden surface, each seen from one side."""

    position: Tensor  #: ``(surfels, 3)``, in metres.
    normal: Tensor  #: ``(surfels, 3)``, unit, pointing out of the lit side.
    weight: Tensor  #: ``(surfels,)``: albedo times area.
    size: Tensor | float = 0.0  #: Side of a square of that area, in metres; 0 is a point.

    def __post_init__(self) -> None:
        shapes = [tuple(torch.as_tensor(values).shape) for values in vars(self).values()]
        n = shapes[2][:1]
        if shapes[:3] != [(*n, 3), (*n, 3), n] or not n or shapes[3] not in ((), n):
            raise InputError(
                "Surfels need position (n, 3), normal (n, 3), weight (n,) and size (n,) or a "
                f"number; got {', '.join(map(str, shapes))}."
            )

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, index: Tensor | slice) -> "Surfels":
        return self._map(lambda values: values[index])

    def to(self, *args: Any, **kwargs: Any) -> "Surfels":
        """Move or convert the tensors, like `torch.Tensor.to`."""
        return self._map(lambda values: values.to(*args, **kwargs))

    def columns(self) -> Tensor:
        """Return ``(8, surfels)``: position, normal, weight and size."""
        size = torch.as_tensor(self.size, dtype=self.position.dtype, device=self.position.device)
        return torch.cat(
            [self.position.T, self.normal.T, self.weight[None], size.expand(1, len(self))]
        )

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Surfels":
        fields: dict[str, Any] = {
            name: change(values) if torch.is_tensor(values) and values.ndim else values
            for name, values in vars(self).items()
        }
        return Surfels(**fields)


@dataclass(frozen=True, eq=False)
class Job:
    """All of a rendering but the surfels: what the plain and the compiled form both take."""

    scan: Scan
    reflectance: Reflectance
    narrowest: float  #: Bins.
    visibility: Visibility | None


def render(
    surfels: Surfels,
    scan: Scan,
    *,
    reflectance: Reflectance = DIFFUSE,
    min_spread: float = 0.0,
    visibility: Visibility | None = None,
    compiled: bool | None = None,
) -> Tensor:
    """Return the three-bounce histograms ``(pairs, bins)``, on the surfels' device.

    Gradients reach every tensor of `surfels`. Light outside the time axis is dropped, and the
    constant factors of pi are left out.

    Parameters
    ----------
    min_spread
        No surfel is spread over fewer bins than this. At 1 a point is shared linearly between
        two bins, which gives its position a useful gradient.
    visibility
        Shadows, from `find_visibility` for these surfels and pairs. Without it there are none.
    compiled
        Whether to use the Numba form where there is one: in float32 on the CPU. By default it
        is used for large jobs and whenever gradients are wanted.
    """
    columns = surfels.columns()
    if not 0 <= min_spread <= scan.n_bins:
        raise InputError(f"min_spread must be from 0 to {scan.n_bins} bins; got {min_spread}.")
    if visibility is not None:
        shape = (len(visibility.views), visibility.seen.shape[1])
        if shape != (len(scan), len(surfels)):
            raise InputError(
                f"The visibility is for {shape[0]} pairs and {shape[1]} surfels, not {len(scan)} "
                f"and {len(surfels)}. Index it like the scan, or find it again."
            )
        visibility = Visibility(*(part.to(columns.device) for part in vars(visibility).values()))
    if compiled is None:
        compiled = columns.requires_grad or len(scan) * len(surfels) > WORTH_COMPILING
    # The two edges of a box must differ in float32 even in the last bin.
    narrowest = max(min_spread, _NARROWEST, scan.n_bins * 1e-6)
    job = Job(scan.to(columns), reflectance, narrowest, visibility)
    if compiled and columns.device.type == "cpu" and columns.dtype == torch.float32:
        from nloskit.physics import surfels_compiled

        return _Render.apply(columns, job, surfels_compiled.forward, surfels_compiled.backward)
    return _Render.apply(columns, job, _forward, _backward)


class _Render(torch.autograd.Function):
    """Keeps only the surfels for the backward pass, which works the rest out again."""

    @staticmethod
    def forward(ctx: Any, columns: Tensor, job: Job, forward: Any, backward: Any) -> Tensor:
        ctx.save_for_backward(columns)
        ctx.job, ctx.pull_back = job, backward
        return forward(columns.detach(), job)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.pull_back(ctx.saved_tensors[0].detach(), ctx.job, gradient), None, None, None


def _forward(columns: Tensor, job: Job) -> Tensor:
    histograms = columns.new_zeros(len(job.scan), job.scan.n_bins)
    for pairs, some in _blocks(columns, job):
        block = _splat(*_boxes(columns[:, some], job, pairs, some), job.scan.n_bins)
        level = block.abs()
        histograms[pairs] += block.masked_fill_(level < ROUNDING * level.amax(1, True), 0)
    return histograms


@torch.enable_grad()
def _backward(columns: Tensor, job: Job, gradient: Tensor) -> Tensor:
    total = torch.zeros_like(columns)
    for pairs, some in _blocks(columns, job):
        part = columns[:, some].requires_grad_()
        block = _splat(*_boxes(part, job, pairs, some), job.scan.n_bins)
        total[:, some] += torch.autograd.grad(block, part, gradient[pairs].double())[0]
    return total


def _blocks(columns: Tensor, job: Job) -> Iterator[tuple[slice, slice]]:
    most = _BLOCK.get(columns.device.type, _BLOCK["cuda"])
    n_surfels = columns.shape[1]
    step = max(1, most // max(n_surfels, job.scan.n_bins))
    for pair in range(0, len(job.scan), step):
        for surfel in range(0, n_surfels, most):
            yield slice(pair, pair + step), slice(surfel, surfel + most)


def _leg(columns: Tensor, spots: Tensor, wall_normals: Tensor) -> tuple[Tensor, ...]:
    """Return the distance, the cosines at the surfel and the wall, and the unit vector's parts."""
    offset = [spots[:, axis, None] - columns[axis] for axis in range(3)]
    distance = (_dot(offset, offset) + NEAREST**2).sqrt()
    unit = [part / distance for part in offset]
    return distance, _dot(unit, columns[3:6]), _dot(unit, -wall_normals.T[..., None]), *unit


def _dot(a: Any, b: Any) -> Tensor:
    return (a[0] * b[0]).addcmul_(a[1], b[1]).addcmul_(a[2], b[2])


def _boxes(columns: Tensor, job: Job, pairs: slice, some: slice) -> tuple[Tensor, Tensor, Tensor]:
    """Return each box's light, middle and width in bins, all ``(pairs, surfels)``."""
    scan, law = job.scan[pairs], job.reflectance
    out = _leg(columns, scan.laser, scan.laser_normal)
    back = out if scan.is_confocal else _leg(columns, scan.sensor, scan.sensor_normal)
    # The sum of the two unit vectors is how fast the path changes as a point moves.
    rate_squared = 4.0 if scan.is_confocal else (2 + 2 * _dot(out[3:], back[3:])).clamp_min(GRAZING)
    rate_along_normal = out[1] + back[1]

    lit = torch.minimum(out[1], out[2]) > GRAZING
    if not scan.is_confocal:
        lit &= torch.minimum(back[1], back[2]) > GRAZING
    if job.visibility is not None:
        for views in job.visibility.views[pairs].unbind(1):
            lit &= job.visibility.seen[views, some]
    light = (out[1] * back[1]).clamp_min(GRAZING**2) ** law.surfel_power * columns[6]
    light = light * (out[2] * back[2]).clamp_min(GRAZING**2) ** law.wall_power
    light = light / (out[0] * back[0]) ** (law.range_power / 2)
    if law.gloss:
        alignment = (rate_along_normal.square() / rate_squared).clamp_min(GRAZING**2)
        light = light * (1 - law.gloss + law.lobe_peak * alignment ** (law.shininess / 2))
    if law.retro_power and not scan.is_confocal:
        light = light * (rate_squared / 4) ** (law.retro_power / 2)

    middle = (out[0] + back[0] - scan.start[:, None]) / scan.bin_length
    spread = (rate_squared - rate_along_normal.square()) * (columns[7] / scan.bin_length).square()
    return torch.where(lit, light, 0), middle, spread.clamp_min(job.narrowest**2).sqrt()


def _splat(light: Tensor, middle: Tensor, width: Tensor, n_bins: int) -> Tensor:
    """Return the boxes integrated over each bin, in float64 so that their steps cancel."""
    low, high = middle.sub(width, alpha=0.5), middle.add(width, alpha=0.5)
    height = (light / (high - low).clamp_min(_NARROWEST / 2)).double()
    low, high = (edge.nan_to_num().clamp(0, n_bins) for edge in (low, high))
    height = height * (high > low)
    steps, missed = (height.new_zeros(len(light), n_bins + 1) for _ in range(2))
    for edge, step in ((low, height), (high, -height)):
        index = edge.detach().long()
        steps = steps.scatter_add(1, index, step)
        missed = missed.scatter_add(1, index, step * edge.frac())
    return (steps.cumsum(1) - missed)[:, :n_bins]
