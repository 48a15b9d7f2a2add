"""Gradient descent on sheets and instrument, against the Poisson likelihood of the counts."""

import copy
import dataclasses
import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from nloskit.methods.clock import Clock
from nloskit.methods.surface.model import Model, shadows_of, totals_of
from nloskit.methods.surface.prior import roughness
from nloskit.methods.surface.sheets import Maps, Sheets, grow, spread
from nloskit.physics.banded import Banded, smoothing
from nloskit.physics.reflectance import Reflectance
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.physics.visibility import Visibility
from nloskit.prepare.counts import Counts, poisson_deviance
from nloskit.solvers.adam import Adam

_REFRESH = 25  # Steps between updates of the active cells.
_BATCH = 128
_POWERS = {"range_power": (2.0, 4.0), "surfel_power": (0.0, 2.0), "wall_power": (0.0, 2.0)}
_NUDGE = 0.02
_STRAY_COST = 0.04  # For each photon, so that a faint scene is not explained away.


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One run of the optimiser."""

    steps: int
    weight: float  #: Of the prior.
    detail: float  #: Size of the features that the prior expects, in metres.
    anneal: float = 0.0  #: Extra blur in time at the start, in metres; it widens the valleys.
    reach: int = 3  #: Cells that the outline may grow between refreshes.
    learn_law: bool = False


def descend(model: Model, counts: Counts, stage: Stage, clock: Clock) -> Model:
    """Return `model` improved to fit `counts`, as far as `clock` allows."""
    descent = _Descent(model, counts, stage)
    with clock:
        for step, done in enumerate(clock.stage(stage.steps)):
            descent.advance(step, done)
    with torch.no_grad():
        maps = descent.sheets()
    return dataclasses.replace(
        model, maps=maps, instrument=descent.tool, law=descent.law, dispersion=descent.dispersion
    )


class _Descent:
    """The state of Adam's steps on one model."""

    def __init__(self, model: Model, counts: Counts, stage: Stage) -> None:
        self.counts, self.stage, self.law, self.dispersion = (
            counts,
            stage,
            model.law,
            model.dispersion,
        )
        self.sheets, self.tool = (
            Sheets(model.maps, stage.detail / 2),
            copy.deepcopy(model.instrument),
        )
        self.scan = Scan.of(counts.capture).to(model.maps.depth)
        self.features = self.tool.features(counts.capture)
        self.spreading = self.tool.spreading(counts.capture)
        self.background = counts.background + model.leftovers(counts.capture)
        # Shadows have no gradient, and an outline that could move them would wander off.
        everywhere = torch.arange(model.maps.albedo.numel(), device=self.features.device)
        self.all_shadows = shadows_of(model.maps, everywhere, self.scan) if model.shadows else None
        self.powers = self._powers_of_law().requires_grad_()
        self.brightening = self.features.new_zeros(3)  # Of the whole scene, by each power.
        self.log_gain: float | None = None
        groups = (
            ([self.sheets.albedo], 0.06),
            (list(self.sheets.corrections), 0.04 * model.maps.pitch),
            ([self.tool.timing, self.powers], 0.03),
            ([self.tool.clutter], 0.1),
        )
        self.optimiser = Adam(groups)
        self.generator = torch.Generator().manual_seed(0)

    def advance(self, step: int, done: float) -> None:
        stage, maps = self.stage, self.sheets()
        if step % _REFRESH == 0:
            self._refresh(maps, done)
        rows: slice | Tensor = slice(None)
        if len(self.scan) > _BATCH:
            rows = torch.randperm(len(self.scan), generator=self.generator)[:_BATCH].to(
                maps.depth.device
            )
        cost = self._misfit(self._render(maps, rows, step), rows, step) + self.tool.stray_cost()
        cost = cost + roughness(maps, stage.detail, self.presence, stage.weight)
        self.optimiser.step(cost, min((step + 1) / 8, 1, 0.05 + 2 * (1 - done)))
        self._constrain()

    @torch.no_grad()
    def _refresh(self, maps: Maps, done: float) -> None:
        nearby = spread(maps.albedo, 1)
        self.active = grow(nearby >= 0.05 * nearby.max().clamp(max=1), self.stage.reach)
        self.cells = self.active.flatten().nonzero()[:, 0]
        self.presence = 0.1 + 0.9 * (2 * nearby).clamp(max=1)
        self.shadows = self.all_shadows and Visibility(
            self.all_shadows.seen[:, self.cells], self.all_shadows.views
        )
        sigma = self.stage.anneal * max(0, 1 - done / 0.7) / self.scan.bin_length
        self.soften = Banded(smoothing(sigma, self.scan.n_bins)).to(nearby) if sigma > 0.3 else None

    def _render(self, maps: Maps, rows: slice | Tensor, step: int) -> Tensor:
        draw = partial(
            render,
            maps.surfels(self.cells),
            self.scan[rows],
            min_spread=1,
            compiled=True,
            visibility=self.shadows and self.shadows[rows],
        )
        scene = draw(reflectance=self.law)
        if not self.stage.learn_law:
            return scene
        # The renderer has no gradient for its powers; difference one of them at each step.
        k, name = step % 3, list(_POWERS)[step % 3]
        with torch.no_grad():
            nudged = dataclasses.replace(self.law, **{name: getattr(self.law, name) + _NUDGE})
            slope = (draw(reflectance=nudged) - scene) / _NUDGE
            self.brightening[k] = slope.sum() / scene.sum().clamp(min=1e-30)
            slope -= self.brightening[k] * scene
        return scene + (self.powers[k] - self.powers[k].detach()) * slope

    def _misfit(self, scene: Tensor, rows: slice | Tensor, step: int) -> Tensor:
        """Return the negative log-likelihood of all the counts, estimated from `rows`."""
        tool, features, recorded = self.tool, self.features[rows], self.counts.recorded[rows]
        measured = self.counts.histograms[rows] * recorded
        stray = tool.stray_light(features, self.spreading)
        scene, floor = (
            tool.blur(scene, self.scan.bin_length) * recorded,
            (self.background[rows] + stray) * recorded,
        )
        gains = tool.calibrate(features, *totals_of(scene, measured, floor, self.dispersion))
        # The mean gain stays as it was at first, or the albedo would shrink to escape its prior.
        log_gain = float(self.features.mean(0) @ tool.gain)
        self.log_gain = log_gain if self.log_gain is None else self.log_gain
        scene = scene * (gains * math.exp(self.log_gain - log_gain))
        expected = scene + floor
        if step % 5 == 0 and (lit := scene.detach() > 0.3 * floor.detach() + 0.5).any():
            misfit = float(poisson_deviance(measured, expected.detach())[lit].mean())
            self.dispersion += (0.3 if step else 1) * (max(misfit, 1.0) - self.dispersion)
        if self.soften is not None:
            measured, expected = self.soften(measured), self.soften(expected)
        cost = poisson_deviance(measured, expected).sum() / 2 + _STRAY_COST * stray.sum()
        return cost * len(self.scan) / len(measured) / self.dispersion

    @torch.no_grad()
    def _constrain(self) -> None:
        self.sheets.albedo.clamp_(min=1e-5).mul_(self.active)
        self.tool.timing[0].clamp_(max=math.log(max(self.counts.period / 3, self.scan.bin_length)))
        if self.stage.learn_law and self.log_gain is not None:
            self.powers.clamp_(*self.powers.new_tensor(list(_POWERS.values())).T)
            self.log_gain -= float(self.brightening @ (self.powers - self._powers_of_law()))
            self.law = Reflectance(**dict(zip(_POWERS, self.powers.tolist(), strict=True)))

    def _powers_of_law(self) -> Tensor:
        return self.features.new_tensor([getattr(self.law, name) for name in _POWERS])
