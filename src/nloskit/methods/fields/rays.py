"""Samples of a field along rays, with empty space skipped."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.methods.fields.grids import Box

#: Gives at ``(n, 3)`` points the distance that is surely empty, and the density that casts shadow.
Probe = Callable[[Tensor], tuple[Tensor, Tensor]]

_OPAQUE = 4.5  # Optical depth at which a ray ends.


@dataclass(frozen=True, eq=False)
class Rays:
    """Half-lines, grouped by the viewpoint that they leave."""

    origin: Tensor  #: ``(n, 3)``, metres.
    direction: Tensor  #: ``(n, 3)``, unit.
    solid_angle: Tensor  #: ``(n,)``
    view: Tensor  #: ``(n,)``, ascending.


@dataclass(frozen=True, eq=False)
class Samples:
    """Points on rays, ray after ray and outwards along each."""

    rays: Rays
    ray: Tensor  #: ``(n,)``: index into `rays`.
    radius: Tensor  #: ``(n,)``: metres from the ray's origin.
    position: Tensor  #: ``(n, 3)``
    step: float  #: Length of ray that each stands for, in metres.

    def __getitem__(self, index: Tensor) -> "Samples":
        picked = (part.index_select(0, index) for part in (self.ray, self.radius, self.position))
        ray, radius, position = picked
        return Samples(self.rays, ray, radius, position, self.step)

    @property
    def direction(self) -> Tensor:
        return self.rays.direction.index_select(0, self.ray)

    @property
    def view(self) -> Tensor:
        return self.rays.view.index_select(0, self.ray)

    @property
    def area(self) -> Tensor:
        """Cross-section of each sample's ray, in square metres."""
        return self.rays.solid_angle.index_select(0, self.ray) * self.radius.square()

    def per_ray(self, values: Tensor) -> Tensor:
        """Sum ``(n, ...)`` along each ray."""
        return values.new_zeros(len(self.rays.view), *values.shape[1:]).index_add(
            0, self.ray, values
        )

    def weights(self, density: Tensor) -> Tensor:
        """Return the share of its ray that each sample stops, for a `density` in 1/m."""
        # One running sum serves all the rays, so it needs float64.
        depth = (density * self.step).double()
        totals = self.per_ray(depth)
        before = depth.cumsum(0) - depth - (totals.cumsum(0) - totals).index_select(0, self.ray)
        return torch.exp(-before.to(density)) * -torch.expm1(-density * self.step)


def fan(viewpoints: Tensor, targets: Tensor, across: int, shift: Tensor) -> Rays:
    """Return `across` x `across` rays from each viewpoint, even in angle, that cover `targets`.

    The pole lies in the wall, along y. `shift` ``(views, 2)`` places the rays in their cells.
    """
    x, y, z = (targets - viewpoints[:, None]).unbind(-1)
    angles = torch.stack([torch.atan2(torch.hypot(x, z), y), torch.atan2(z.clamp(min=0), x)], 1)
    low, high = angles.aminmax(dim=2, keepdim=True)
    cell = (high - low) / across
    places = low + cell * (torch.arange(across).to(low) + shift.to(low)[..., None])
    polar, azimuth = torch.broadcast_tensors(places[:, 0, :, None], places[:, 1, None])
    sine = polar.sin()
    direction = torch.stack([sine * azimuth.cos(), polar.cos(), sine * azimuth.sin()], -1)
    view = torch.arange(len(viewpoints), device=low.device).repeat_interleave(across**2)
    solid_angle = sine * cell.prod(1, keepdim=True)
    return Rays(viewpoints[view], direction.view(-1, 3), solid_angle.flatten(), view)


@torch.no_grad()
def march(rays: Rays, box: Box, probe: Probe, step: float, jitter: Tensor) -> Samples:
    """Walk each ray through `box`, keeping a sample at each `step` where it is not empty.

    `jitter` ``(rays,)``, from 0 to 1, keeps the samples from lining up with the surface.
    """
    inverse = 1 / rays.direction.where(rays.direction != 0, 1e-12)
    low, high = ((side - rays.origin) * inverse for side in (box.low, box.high))
    near, far = torch.minimum(low, high).amax(1).clamp(min=0), torch.maximum(low, high).amin(1)
    ray = (near < far).nonzero()[:, 0]
    columns = [rays.origin, rays.direction, near + step * jitter.to(near), far, 0 * far]
    state = torch.column_stack(columns)[ray]
    found = [(ray[:0], near[:0])]
    while len(ray):
        radius, end, depth = state[:, 6:].unbind(1)
        clear, density = probe(torch.addcmul(state[:, :3], state[:, 3:6], radius[:, None]))
        inside = (clear <= 0).nonzero()[:, 0]
        found.append((ray.index_select(0, inside), radius.index_select(0, inside)))
        depth.add_(density, alpha=step)
        radius.add_((clear / step).ceil_().clamp_(min=1), alpha=step)
        going = ((radius < end) & (depth < _OPAQUE)).nonzero()[:, 0]
        ray, state = ray.index_select(0, going), state.index_select(0, going)
    ray, radius = (torch.cat(part) for part in zip(*found, strict=True))
    ray, order = ray.sort(stable=True)
    radius = radius.index_select(0, order)
    origin, direction = (part.index_select(0, ray) for part in (rays.origin, rays.direction))
    return Samples(rays, ray, radius, origin.addcmul_(direction, radius[:, None]), step)
