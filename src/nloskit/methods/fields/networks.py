"""The published networks of NeTF and NLOS-NeuS."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def waves(values: Tensor, octaves: int) -> Tensor:
    """Return the sines and cosines of `values` ``(..., k)`` times 1, 2, 4 and so on."""
    angles = torch.cat([values * 2**octave for octave in range(octaves)], -1)
    return torch.cat([angles.sin(), angles.cos()], -1)


def encoded(values: Tensor, octaves: int) -> Tensor:
    return torch.cat([values, waves(values, octaves)], -1)


class Layer(nn.Module):
    """A linear map that starts from `generator`, with weight normalisation if `normalised`."""

    def __init__(
        self, n_in: int, n_out: int, generator: torch.Generator, *, normalised: bool = False
    ) -> None:
        super().__init__()
        values = (2 * torch.rand(n_out, n_in + 1, generator=generator) - 1) / math.sqrt(n_in)
        self.weight, self.bias = (nn.Parameter(v.clone()) for v in (values[:, 1:], values[:, 0]))
        self.length = nn.Parameter(self.weight.detach().norm(dim=1)) if normalised else None

    @torch.no_grad()
    def restart(self, weight: Tensor, bias: float) -> None:
        self.weight.copy_(weight)
        self.bias.fill_(bias)
        if self.length is not None:
            self.length.copy_(weight.norm(dim=1))

    def forward(self, values: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.length is not None:
            weight = functional.normalize(weight) * self.length[:, None]
        return functional.linear(values, weight, self.bias)


def perceptron(
    widths: tuple[int, ...], generator: torch.Generator, *, normalised: bool = False
) -> nn.Sequential:
    """Return layers of these `widths`, with a ReLU between each two."""
    layers = (Layer(*pair, generator, normalised=normalised) for pair in pairwise(widths))
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])


class DistanceNetwork(nn.Module):
    """From positions ``(n, 3)`` to a signed distance and 256 features; at first a sphere of 0.5."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        inputs, outputs = (39, *[256] * 8), (256, 256, 256, 217, 256, 256, 256, 256, 257)
        for k, (n_in, n_out) in enumerate(zip(inputs, outputs, strict=True)):
            layer = Layer(n_in, n_out, generator, normalised=True)
            weight = torch.randn(n_out, n_in, generator=generator)
            if k in (0, 4):
                weight[:, -36:] = 0  # The sinusoids.
            if k < 8:
                layer.restart(weight * math.sqrt(2 / n_out), 0.0)
            else:
                layer.restart(math.sqrt(math.pi / n_in) + 1e-4 * weight, -0.5)
            self.layers.append(layer)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        values = code = encoded(points, 6)
        for k, layer in enumerate(self.layers):
            values = layer(torch.cat([values, code], 1) / math.sqrt(2) if k == 4 else values)
            values = functional.softplus(values, 100) if k < 8 else values
        return values[:, 0], values[:, 1:]


class BackgroundNetwork(nn.Module):
    """The shape in time of the light that comes from outside the box."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = perceptron((21, 16, 16, 16, 1), generator)

    def forward(self, spots: Tensor, n_bins: int) -> Tensor:
        """Return ``(n, t)``, each row summing to 1, for wall coordinates ``(n, 2)``."""
        time = torch.linspace(0, 1, n_bins).to(spots).expand(len(spots), -1)
        inputs = torch.cat([spots[:, None].expand(-1, n_bins, -1), time[..., None]], -1)
        light = functional.softplus(self.layers(encoded(inputs, 3)))[..., 0]
        return light / light.sum(1, keepdim=True)


class TransientNetwork(nn.Module):
    """NeTF's density and reflectance, from a position and two angles, all from 0 to 1."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.early = perceptron((30, *[64] * 5), generator)
        self.late = perceptron((94, *[64] * 3), generator)
        self.density, self.features = Layer(64, 1, generator), Layer(64, 64, generator)
        self.reflectance = perceptron((84, 32, 1), generator)

    def forward(self, points: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
        code = waves(math.pi * points, 5)
        hidden = self.late(torch.cat([code, self.early(code).relu()], 1)).relu()
        seen = torch.cat([self.features(hidden), waves(math.pi * angles, 5)], 1)
        return self.density(hidden)[:, 0].abs(), self.reflectance(seen)[:, 0].abs()
