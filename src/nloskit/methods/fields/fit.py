"""Fit a field to the counts: the part that `neus` and `netf` share.

Rays leave a few scan points in each step. What they find is also sent to the scan points nearby,
each by its own distances and cosines, which costs far less than casting rays from those too.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.memory import require_memory
from nloskit.methods.clock import Clock
from nloskit.methods.fields.field import Field, Glow, Groups
from nloskit.methods.fields.grids import Box
from nloskit.methods.fields.rays import fan, march
from nloskit.methods.fitted import Fitted
from nloskit.methods.surface.instrument import Instrument
from nloskit.methods.surface.model import totals_of
from nloskit.physics.banded import Banded, smoothing
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.prepare.counts import Counts, poisson_deviance
from nloskit.solvers.adam import Adam

_REFRESH = 10  # Steps between surveys of the empty space.
_ROUGH = 0.4  # Share of the steps that is taken before the field is refined.
_NEARBY = 0.1  # How far apart scan points may be and share rays, over their range to the scene.
_FLOOR = 0.1  # Share of the mean signal that is added to each bin, to damp sampling noise.
_PUBLISHED_RAYS = 64
_HAZE = 3.0  # Voxels of path: the finest detail that stray light may have.


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How much is rendered."""

    steps: int
    views: int  #: Scan points that cast rays in a step.
    shared: int  #: Most histograms that are made from the rays of one.
    across: int  #: Rays along each side of a fan.
    published: bool = False  #: Constant step sizes, and no blur at the start.

    @classmethod
    def fast(cls, counts: Counts, box: Box, steps: int | None, effort: float = 1.0) -> "Schedule":
        """Scale the work to the scan and to the voxels."""
        steps = steps or round(effort * min(max(14 * math.sqrt(len(counts.histograms)), 160), 1200))
        across = max(16, round(0.6 * max(box.grid.shape[:2])))
        return cls(steps=steps, views=6, shared=12, across=across)

    @classmethod
    def paper(cls, counts: Counts, box: Box, steps: int | None, bytes_a_sample: int) -> "Schedule":
        """Return five passes over the scan, a point at a time, if such a step fits in memory."""
        across = _PUBLISHED_RAYS
        n_samples = across**2 * 2 * box.extent / counts.capture.bin_length
        mend = "Use --preset fast, or --rebin."
        require_memory(bytes_a_sample * n_samples, "The paper's preset", mend, box.low.device)
        steps = steps or 5 * len(counts.histograms)
        return cls(steps=steps, views=1, shared=1, across=across, published=True)


class Fit:
    """A field, and the instrument through which it is seen."""

    def __init__(self, field: Field, counts: Counts, schedule: Schedule) -> None:
        self.field, self.counts, self.schedule = field, counts, schedule
        self.tool, self.generator = Instrument(counts), torch.Generator().manual_seed(0)
        self.scan = Scan.of(counts.capture).to(counts.histograms)
        self.features = self.tool.features(counts.capture)
        self.spreading = self.tool.spreading(counts.capture)
        self.photons = max(counts.photons, 1e-3)
        self.misfit = 0.0  #: Running mean of the deviance for each photon.
        self.totals: deque[tuple[Tensor, ...]] = deque(maxlen=2 * _REFRESH)

    def run(
        self, clock: Clock, threshold: float | None, steps: tuple[str, ...], options: dict[str, Any]
    ) -> Fitted:
        """Descend until `clock` ends or is interrupted, and return the scene as it then is.

        `steps` and `options` are recorded in the result.
        """
        clock.n_steps = self.schedule.steps
        with clock:
            self._descend(clock)
        with torch.no_grad():
            self.field.update(survey=True)
            result = self.field.picture(threshold)
        options = options | {"iterations": self.schedule.steps, "threshold": threshold}
        result = result.replace(
            options={name: value for name, value in options.items() if value is not None},
            steps=(*steps, *result.steps, *self.tool.describe(), *clock.steps),
        )
        return Fitted(result, self.predict)

    def _descend(self, clock: Clock) -> None:
        optimiser, rough = self._optimiser(), not self.schedule.published
        for step, done in enumerate(clock.stage(self.schedule.steps)):
            survey = step % _REFRESH == 0
            if survey and rough and done > _ROUGH:
                self.field, rough = self.field.refined(), False
                optimiser = self._optimiser()
            self.field.update(survey=survey)
            if survey:
                self._anneal(done)
            pace = min((optimiser.n_steps + 1) / 10, 1, 0.03 + 1.6 * (1 - done))
            optimiser.step(self._cost(step), 1 if self.schedule.published else pace)

    def _optimiser(self) -> Adam:
        # A response that widened any faster would stand in for surface that has yet to grow.
        rates: Groups = [([self.tool.timing], 0.008), ([self.tool.clutter], 0.05)]
        decays = (0.9, 0.999) if self.schedule.published else (0.85, 0.98)
        return Adam([*self.field.groups, *rates], decays=decays)

    @torch.no_grad()
    def predict(self, capture: Capture) -> Tensor:
        """Return the photons ``(n, t)`` expected at the pairs of an aligned capture."""
        scan, features = Scan.of(capture).to(self.features), self.tool.features(capture)
        scene = features.new_zeros(len(scan), scan.n_bins)
        left, generator = torch.arange(len(scan)).to(scene.device), torch.Generator().manual_seed(0)
        while len(left):
            near = self._near(scan[left], left.new_zeros(1))[0]
            rows, left = left[near], left[~near]
            scene[rows] = self._render(scan, [rows], 2 * self.schedule.across, generator)[0]
        scene = self.tool.blur(scene, scan.bin_length).clamp_(min=0)
        scene *= self.tool.smooth_gain(features)
        if self.field.background is not None:
            return scene
        return scene + self.tool.stray_light(features, self.tool.spreading(capture))

    def _near(self, scan: Scan, rows: Tensor) -> Tensor:
        """Return ``(rows, pairs)``: which pairs may share the rays of each of `rows`."""
        near = [
            (spots - spots[rows, None]).norm(dim=2)
            <= _NEARBY * (spots[rows] - self.field.box.middle).norm(dim=1, keepdim=True)
            for spots in (scan.laser, scan.sensor)
        ]
        return near[0] & near[1]

    def _draw(self) -> list[Tensor]:
        """Return groups of rows; the first of each casts the rays."""
        order = torch.randperm(len(self.scan), generator=self.generator).to(self.features.device)
        leaders, others = order[: self.schedule.views], order[self.schedule.views :]
        return [
            torch.cat([leader[None], others[near[others]][: self.schedule.shared - 1]])
            for leader, near in zip(leaders, self._near(self.scan, leaders), strict=True)
        ]

    def _render(
        self, scan: Scan, groups: list[Tensor], across: int, generator: torch.Generator
    ) -> tuple[Tensor, Glow]:
        field, leaders = self.field, scan[torch.stack([rows[0] for rows in groups])]
        shift = torch.rand(len(groups), 2, generator=generator)
        rays = fan((leaders.laser + leaders.sensor) / 2, field.targets, across, shift)
        jitter = torch.rand(len(rays.view), generator=generator)
        glow = field.shine(march(rays, field.box, field.probe, field.step, jitter))
        ends = glow.samples.view.bincount(minlength=len(groups)).cumsum(0).tolist()
        spread = min(max(1.0, 2 * field.step / scan.bin_length), scan.n_bins)
        parts = [
            render(glow.surfels[first:last], scan[rows], min_spread=spread)
            if last > first
            else scan.table.new_zeros(len(rows), scan.n_bins)
            for rows, first, last in zip(groups, [0, *ends], ends, strict=False)
        ]
        return torch.cat(parts), glow

    def _anneal(self, done: float) -> None:
        """Compare blurred histograms at first, which widens the valleys."""
        voxel = self.field.box.pitch / self.scan.bin_length
        self.soften, self.broaden = (
            Banded(smoothing(sigma, self.scan.n_bins)).to(self.features)
            for sigma in (max(voxel * (1 - done / 0.7), 0.7), _HAZE * voxel)
        )

    def _cost(self, step: int) -> Tensor:
        groups, counts, tool = self._draw(), self.counts, self.tool
        rows = torch.cat(groups)
        scene, glow = self._render(self.scan, groups, self.schedule.across, self.generator)
        features, recorded = self.features[rows], counts.recorded[rows]
        measured, floor = counts.histograms[rows] * recorded, counts.background[rows] * recorded
        scene = tool.blur(scene, self.scan.bin_length) * recorded
        if self.field.background is None:
            stray = tool.stray_light(features, self.spreading) * recorded
            scene = scene * self._gains(step, features, scene, measured, floor + stray)
        else:
            # The background takes up the difference of the totals, so the gain is set only once.
            if step == 0:
                self._gains(step, features, scene, measured, floor)
            scene = scene * tool.smooth_gain(features)
            rest = (measured - floor - scene).sum(1, keepdim=True).clamp(min=0)
            shares = self.field.background(self.scan.sensor[rows, :2], self.scan.n_bins)
            stray = rest * shares * recorded
        misfit = self._misfit(measured, scene + floor, stray)
        self.misfit += max(0.05, 1 / (step + 1)) * (float(misfit.detach()) - self.misfit)
        leaders = torch.stack([group[0] for group in groups])
        clutter = 2 * tool.stray_cost() / (len(self.scan) * self.photons)
        return misfit + clutter + self.field.penalty(glow, leaders, self.misfit)

    def _misfit(self, measured: Tensor, direct: Tensor, stray: Tensor) -> Tensor:
        """Return the deviance for each photon of the signal."""
        expected, lift = direct + stray, _FLOOR * self.photons / self.scan.n_bins
        if not self.schedule.published:
            # Where much light is stray, slow changes in time say little about the scene.
            doubt = min(0.9, 3 * float(stray.detach().sum(1).mean()) / self.photons)
            found, wanted = (self.broaden(h.detach()) + 3 * lift for h in (expected, measured))
            expected = expected * (wanted / found) ** doubt
            measured, expected = self.soften(measured), self.soften(expected)
        return poisson_deviance(measured, expected, lift).sum(1).mean() / self.photons

    def _gains(
        self, step: int, features: Tensor, scene: Tensor, measured: Tensor, floor: Tensor
    ) -> Tensor:
        """Return each histogram's gain. One step sees too little of the wall to calibrate it."""
        totals = totals_of(scene, measured, floor, 1.0)
        self.totals.append((features, *totals))
        if step % (_REFRESH // 2) == 0 and totals[0].any():
            self.tool.calibrate(*(torch.cat(part) for part in zip(*self.totals, strict=True)))
        return self.tool.own_gains(features, *totals)
