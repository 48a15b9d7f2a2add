"""A signed distance and a reflectance at every point: on voxels, or in the published networks."""

import math

import torch
from scipy import ndimage, spatial
from torch import Tensor, nn
from torch.nn import functional

from nloskit.methods.fields.field import Groups
from nloskit.methods.fields.grids import Box, Pyramid
from nloskit.methods.fields.networks import DistanceNetwork, encoded, perceptron
from nloskit.methods.fields.start import Start

_GRAZING = 0.15  # Smaller cosines are raised to this before dividing by them.
_MOST_GLOSS = 4.0  # Powers of the cosine beyond Lambert's.
_SKIN, _WIDTH = 2.0, 0.4  # In voxels: the radius of the first balls, and the surface's first width.


class VoxelShape:
    """Grids that start as a thick skin behind the first guess."""

    sharpening = 0.005  #: Step size for the logarithm of `width`.

    def __init__(
        self, box: Box, distance: Tensor, albedo: Tensor, width: float, gloss: float = 0.0
    ) -> None:
        self.box, self.width = box, width
        self.distances, self.albedos = Pyramid(distance, (1, 2, 4, 8)), Pyramid(albedo, (1.5, 6))
        self.gloss = nn.Parameter(box.low.new_tensor(gloss))
        self.groups: Groups = [
            (list(self.distances.levels), 0.018 * box.pitch),
            (list(self.albedos.levels), 0.02),
            ([self.gloss], 0.02),
        ]

    @classmethod
    def starting(cls, start: Start) -> "VoxelShape":
        distance = _skin(start)
        return cls(start.box, distance, torch.zeros_like(distance), _WIDTH * start.box.pitch)

    @torch.no_grad()
    def moved(self, box: Box, width: float) -> "VoxelShape":
        """Return the same shape on other voxels."""
        distance, albedo = self.box.read(torch.cat([self.volume, self.looks[3:]]), box.centres)
        distance += (box.centres - box.centres.clamp(self.box.low, self.box.high)).norm(dim=1)
        shape = box.grid.shape
        return VoxelShape(box, distance.view(shape), albedo.view(shape), width, float(self.gloss))

    def update(self) -> None:
        self.gloss.data.clamp_(0, _MOST_GLOSS)
        self.volume = self.distances()[None]
        slopes = _slopes(self.volume, self.box)
        self.looks = torch.cat([slopes, self.albedos()[None]])

    def distance(self, points: Tensor) -> Tensor:
        return self.box.read(self.volume, points)[0]

    def gradient(self, points: Tensor) -> Tensor:
        return self.box.read(self.looks, points)[:3].T

    def surface(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient ``(n, 3)`` of the distance, and the albedo ``(n,)``."""
        found = self.box.read(self.looks, points)
        return found[:3].T, 2 * torch.sigmoid(2 * found[3])

    def shade(self, points: Tensor, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the normal, the albedo, and the factor on it for rays along `direction`."""
        gradient, albedo = self.surface(points)
        normal = gradient * (gradient.square().sum(1, keepdim=True) + 1e-6).rsqrt()
        cosine = -(normal * direction).sum(1)
        # A ray's share of a surface is already foreshortened, which the renderer would do again.
        return normal, albedo, cosine.clamp(min=_GRAZING) ** (self.gloss - 1)

    def targets(self, reach: float) -> Tensor:
        return self.box.among(self.volume < reach + self.box.pitch)


class NetworkShape:
    """The published networks, which start as a sphere. The reflectance learns all the shading."""

    rate, sharpening = 1e-4, 1e-3

    def __init__(self, box: Box) -> None:
        # The networks were designed for scenes about a metre wide, so the box is their unit.
        self.box, self.width = box, math.exp(-3) * box.extent
        generator = torch.Generator().manual_seed(0)
        self.distances = DistanceNetwork(generator).to(box.low)
        self.reflectance = perceptron((286, *[256] * 4, 1), generator, normalised=True).to(box.low)
        self.groups: Groups = [
            ([*self.distances.parameters(), *self.reflectance.parameters()], self.rate)
        ]

    def update(self) -> None:
        """Nothing is kept between steps."""

    def distance(self, points: Tensor) -> Tensor:
        return self.distances(self._scaled(points))[0] * self.box.extent

    def gradient(self, points: Tensor) -> Tensor:
        fitting, points = torch.is_grad_enabled(), points.detach().requires_grad_()
        with torch.enable_grad():
            return torch.autograd.grad(self.distance(points).sum(), points, create_graph=fitting)[0]

    def shade(self, points: Tensor, direction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As in `VoxelShape`; the samples face their rays, so that the renderer adds no cosine."""
        points = self._scaled(points)
        inputs = torch.cat([points, encoded(-direction, 4), self.distances(points)[1]], 1)
        # Lifted, so that the reflectance does not start on the flat side of the softplus.
        albedo = functional.softplus(self.reflectance(inputs)[:, 0] + 0.1, 100)
        return -direction, albedo, torch.ones_like(albedo)

    def targets(self, reach: float) -> Tensor:
        return self.box.corners

    def _scaled(self, points: Tensor) -> Tensor:
        return (points - self.box.middle) / self.box.extent


Shape = VoxelShape | NetworkShape


def _slopes(volume: Tensor, box: Box) -> Tensor:
    """Return the derivatives ``(3, x, y, z)`` of ``(1, x, y, z)``; a product is the fastest way."""
    along_x, along_y, along_z = (
        torch.gradient(torch.eye(n).to(volume), spacing=pitch, dim=0)[0]
        for n, pitch in zip(box.grid.shape, box.grid.pitch, strict=True)
    )
    first = (along_x @ volume[0].flatten(1)).view_as(volume)
    return torch.cat([first, along_y @ volume, volume @ along_z.T])


def _skin(start: Start) -> Tensor:
    """Return the signed distance from a union of balls whose fronts touch the start's points."""
    box, points = start.box, start.points.cpu().numpy()
    radius = _SKIN * box.pitch
    centres = points + (0, 0, radius)  # noqa: RUF005
    for _ in range(3):  # On a slope, a ball swallows the points beside its own.
        centres[:, 2] += radius - spatial.KDTree(centres).query(points)[0].clip(max=radius)
    distance = spatial.KDTree(centres).query(box.centres.cpu().numpy(), eps=0.05)[0] - radius
    smooth = ndimage.gaussian_filter(distance.reshape(box.grid.shape), 1.0, mode="nearest")
    # Smoothing shrinks the balls a little.
    return torch.from_numpy(smooth - 0.2 * box.pitch).to(box.low)
