"""Fit a scene's albedo and gain to photon counts, under total variation."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.methods.fitted import Progress
from nloskit.methods.iterative.model import Weighted
from nloskit.methods.iterative.scene import Scene, mean_under, plane_scale
from nloskit.prepare.counts import Counts
from nloskit.solvers import Priors, TotalVariation, mlem

_TV_PER_NOISE = 1.5
_TV_FLOOR = 0.003  # Stands for what the model gets wrong however many photons there are.
_ALONG_DEPTH = 0.3  # Surfaces are thin, so steps along z cost less.
_L1 = 0.04  # Share of the typical sensitivity; empties voxels that the scan barely sees.
_MISSED = 0.005  # Share of the mean count that may come from anywhere at all.
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Fit:
    scene: Scene
    photons: Tensor  #: ``(1, cells)``: how many each voxel sent.
    tv: float  #: The weight used, in photons of cost per photon of step.
    iterations: int
    route: str


def fit(
    scene: Scene, counts: Counts, runs: Sequence[int], weight: float, progress: Progress
) -> Fit:
    """Take as many steps as each of `runs` says, and refine the gain between them."""
    capture, cells, gain = counts.capture, scene.cells, scene.gain
    model, stray = scene.model(capture), scene.stray(capture)
    data, floor = counts.histograms * counts.recorded, floor_of(counts)
    rows = gain.at(capture.layout, data) * counts.recorded
    sensitivity = model.adjoint(rows).clamp(min=0)
    scale = plane_scale(cells, sensitivity)
    x, signal = scene.albedo / scale, model(scene.albedo).clamp_(min=0)

    mass = scene.albedo * sensitivity
    variance = (data + (signal + stray) * rows) / 2 + floor
    noise = gradient_noise(Weighted(rows * variance.rsqrt(), model, scale), mass)
    tv = weight * (_TV_FLOOR + _TV_PER_NOISE * noise)
    priors = Priors(
        l1=weight * _L1 * scale / mean_under(mass, scale),
        # Zeros round the box make its faces cost as much as any other edge.
        tv=TotalVariation(functional.pad(cells.mask, (1,) * 6), (tv, tv, _ALONG_DEPTH * tv)),
    )
    done = 0
    for number, run in enumerate(runs):
        if number:
            gain = gain.refined(capture.layout, *_derivatives((signal + stray) * rows, data, floor))
            rows = gain.at(capture.layout, data) * counts.recorded
        solution = mlem(
            Weighted(rows, model, scale),
            data,
            priors,
            background=floor + stray * rows,
            start=x,
            iterations=run,
            tolerance=_TOLERANCE,
            progress=part(progress, sum(runs[:number]), run, sum(runs)),
        )
        x, done = solution.x, done + solution.iterations
        signal = model(x * scale).clamp_(min=0)
    albedo = x * scale * level(signal * rows, data, floor + stray * rows)
    return Fit(scene.replace(albedo=albedo, gain=gain), albedo * sensitivity, tv, done, model.route)


def floor_of(counts: Counts) -> Tensor:
    """Return the background, raised so that a photon that no voxel explains is no disaster."""
    mean = float((counts.histograms * counts.recorded).mean())
    return counts.background + (_MISSED * mean or 1.0)


def gradient_noise(whitened: Weighted, mass: Tensor) -> float:
    """Return the deviation that noise of unit variance gives the gradient, where `mass` is."""
    draws = torch.randn(whitened.rows.shape, generator=torch.Generator().manual_seed(0)).to(mass)
    return mean_under(mass, whitened.adjoint(draws)[-1].square()) ** 0.5


def level(light: Tensor, data: Tensor, background: Tensor) -> float:
    """Return the factor that gives back to `light` what the priors took from it."""
    slope, bend = (float(rows.sum()) for rows in _derivatives(light, data, background))
    return min(max(1 + slope / bend, 0.5), 2.0) if bend > 0 else 1.0


def _derivatives(light: Tensor, data: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-likelihood's slope and expected bend by a factor on each row of `light`."""
    share = light / (light + background)
    return (share * data - light).sum(1), (share * light).sum(1)


def part(progress: Progress, before: float, length: float, total: float = 1.0) -> Progress:
    """Return the callback for a stretch of the work, `length` long and after `before`."""
    return lambda share: progress((before + share * length) / total)
