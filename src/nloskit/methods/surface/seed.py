"""A first guess at where the surfaces are: non-negative voxels, refined where light remains."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.methods.direct.voxels import choose_voxels
from nloskit.physics.banded import Banded, smoothing
from nloskit.physics.reflectance import Reflectance
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import Surfels, render
from nloskit.prepare.counts import Counts

_ACROSS = 28  # Voxels across the wall at first.
_MOST_PLANES = 48
_MOST_PAIRS = 192
_MOST_VOXELS = 9000
_ROUNDS = (8, 24, 24)  # Updates at each size of voxel.
_OVER_RELAXATION = 1.7
_LAW = Reflectance(surfel_power=0.5)  # A voxel's normal is not known.


@dataclass(frozen=True, eq=False)
class Cloud:
    """Voxels of one size that explain the counts."""

    position: Tensor  #: ``(n, 3)``, metres.
    light: Tensor  #: ``(n,)``: the share of the photons that each accounts for.
    pitch: Tensor  #: ``(3,)``, metres.


def find_cloud(counts: Counts, bounds: tuple[float, ...] | None) -> Cloud:
    """Fit voxels by expectation-maximisation, halving them and dropping the dark ones."""
    histograms = counts.histograms
    if bounds is None:
        margin = counts.capture.layout.spacing / 2
        low_x, high_x, low_y, high_y, *depths = choose_voxels(counts.capture, None, None).bounds
        bounds = (low_x - margin, high_x + margin, low_y - margin, high_y + margin, *depths)
    low, high = histograms.new_tensor(bounds).view(3, 2).T
    lateral = float((high - low)[:2].max()) / _ACROSS
    shape = (
        ((high - low) / low.new_tensor([lateral, lateral, lateral / 2]))
        .ceil()
        .clamp(2, _MOST_PLANES)
    )
    pitch = low.new_tensor([lateral, lateral, float((high - low)[2] / shape[2])])
    low = (low + high - shape * pitch) / 2
    cells = torch.cartesian_prod(*(torch.arange(int(n), device=low.device) for n in shape))
    position = low + (cells + 0.5) * pitch
    weight = torch.ones_like(position[:, 0])
    corners = torch.cartesian_prod(*[low.new_tensor([-0.25, 0.25])] * 3)
    counts = counts.thinned(_MOST_PAIRS)
    for level, rounds in enumerate(_ROUNDS):
        weight, light = _explain(counts, position, weight, pitch, rounds)
        if level < len(_ROUNDS) - 1:
            kept = _brightest(light, _MOST_VOXELS // (4 if level == 0 else 6))
            position = (position[kept, None] + corners * pitch).flatten(0, 1)
            weight, pitch = weight[kept].repeat_interleave(8) / 8, pitch / 2
    return Cloud(position, light, pitch)


def _brightest(light: Tensor, most: int) -> Tensor:
    order = light.argsort(descending=True)[:most]
    return order[light[order].cumsum(0) - light[order] < 0.995]


def _explain(
    counts: Counts, position: Tensor, weight: Tensor, pitch: Tensor, rounds: int
) -> tuple[Tensor, Tensor]:
    scan, recorded = Scan.of(counts.capture).to(position), counts.recorded
    thickness = 2 * float(pitch[2]) / scan.bin_length
    detector = max(0.3, counts.period / (2 * math.pi) / scan.bin_length)
    blur_data = Banded(smoothing(max(0.3, thickness / 3), scan.n_bins)).to(position)
    blur_scene = Banded(smoothing(detector, scan.n_bins)).to(position)
    measured = blur_data(counts.histograms * recorded)
    signal = ((counts.histograms - counts.background) * recorded).sum(-1, keepdim=True).clamp(min=1)
    # A little of everything is put down to clutter, so that no voxel has to chase stray light.
    floor = blur_data((counts.background + 0.02 * signal / scan.n_bins) * recorded) + 1e-6
    normal = position.new_tensor([0, 0, -1]).expand_as(position)
    size, spread = float(pitch[:2].mean()), min(max(1.0, thickness), scan.n_bins)
    sensitivity = None
    for turn in range(rounds):
        weight = weight.detach().requires_grad_()
        surfels = Surfels(position=position, normal=normal, weight=weight, size=size)
        scene = blur_data(
            blur_scene(render(surfels, scan, reflectance=_LAW, min_spread=spread)) * recorded
        )
        # Only the shape of each histogram is trusted: the gain over the wall is not known yet.
        totals = scene.detach().sum(-1, keepdim=True)
        scene = scene * (signal / totals.clamp(min=1e-6 * float(totals.max()) + 1e-30))
        if turn % 4 == 0 or sensitivity is None:
            (sensitivity,) = torch.autograd.grad(scene.sum(), weight, retain_graph=True)
        (wanted,) = torch.autograd.grad(scene, weight, measured / (scene.detach() + floor))
        ratio = wanted.clamp(min=0) / (sensitivity + 1e-4 * sensitivity.mean() + 1e-30)
        ratio *= (weight * sensitivity).sum().item() / max((weight * wanted).sum().item(), 1e-30)
        weight = weight.detach() * ratio.clamp(max=3) ** _OVER_RELAXATION
        weight = (weight / weight.max().clamp(min=1e-30)).clamp(min=1e-8)
    assert sensitivity is not None
    light = weight * sensitivity.clamp(min=0)
    return weight, light / light.sum().clamp(min=1e-30)
