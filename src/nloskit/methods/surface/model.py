"""A fitted scene together with the way that it is seen."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.surface.instrument import Instrument
from nloskit.methods.surface.sheets import Maps
from nloskit.physics.reflectance import DIFFUSE, Reflectance
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import render
from nloskit.physics.visibility import Visibility, find_visibility
from nloskit.prepare.counts import Counts, poisson_deviance

_MOST_PAIRS = 128


@dataclass(frozen=True, eq=False)
class Model:
    """A scene, and how it is seen."""

    maps: Maps
    instrument: Instrument
    law: Reflectance = DIFFUSE
    dispersion: float = 1.0  #: How many times worse than counting noise it fits.
    shadows: bool = False  #: Worth finding only once the outlines have settled.
    dropped: tuple["Model", ...] = ()  #: Faint parts that are no longer fitted, but still shine.

    def light(self, counts: Counts) -> Tensor:
        """Return how much of the light in `counts` comes from each cell of the maps."""
        albedo = self.maps.albedo.clone().requires_grad_()
        with torch.enable_grad():
            scene = self._render(
                dataclasses.replace(self.maps, albedo=albedo), counts.thinned(_MOST_PAIRS).capture
            )
            return torch.autograd.grad(scene.sum(), albedo)[0].clamp(min=0) * self.maps.albedo

    def shaded_share(self, counts: Counts) -> float:
        """Return the share of the light that shadows would take away."""
        capture = counts.thinned(_MOST_PAIRS).capture
        shaded, bare = (
            dataclasses.replace(self, shadows=on).scene(capture).sum() for on in (True, False)
        )
        return 1 - float(shaded / bare.clamp(min=1e-30))

    def _render(self, maps: Maps, capture: Capture) -> Tensor:
        cells = (maps.albedo > 1e-3 * maps.albedo.max()).flatten().nonzero()[:, 0]
        scan = Scan.of(capture).to(maps.depth)
        shadows = shadows_of(self.maps, cells, scan) if self.shadows else None
        seen: dict[str, Any] = {"min_spread": 1, "visibility": shadows, "compiled": True}
        return render(maps.surfels(cells), scan, reflectance=self.law, **seen)

    @torch.no_grad()
    def scene(self, capture: Capture) -> Tensor:
        """Return the scene's histograms ``(n, t)`` at unit gain, for an aligned capture."""
        return self.instrument.blur(self._render(self.maps, capture), capture.bin_length).clamp_(
            min=0
        )

    @torch.no_grad()
    def predict(self, capture: Capture) -> Tensor:
        """Return the photons ``(n, t)`` expected from the scene and as stray light."""
        return self._lit(capture) + self.stray(capture)

    def _lit(self, capture: Capture) -> Tensor:
        return self.scene(capture) * self.instrument.smooth_gain(self.instrument.features(capture))

    def leftovers(self, capture: Capture) -> Tensor | int:
        return sum(part._lit(capture) for part in self.dropped)

    def stray(self, capture: Capture) -> Tensor:
        tool = self.instrument
        return tool.stray_light(tool.features(capture), tool.spreading(capture)) + self.leftovers(
            capture
        )

    @torch.no_grad()
    def matched(self, counts: Counts) -> tuple[Tensor, Tensor]:
        """Return the photons from the sheets, at each histogram's own gain, and all the others."""
        tool, recorded = self.instrument, counts.recorded
        floor = (counts.background + self.stray(counts.capture)) * recorded
        scene, measured = self.scene(counts.capture) * recorded, counts.histograms * recorded
        gains = tool.own_gains(
            tool.features(counts.capture), *totals_of(scene, measured, floor, self.dispersion)
        )
        return scene * gains, floor

    def misfit(self, counts: Counts) -> Tensor:
        """Return each histogram's deviance."""
        scene, floor = self.matched(counts)
        return poisson_deviance(counts.histograms * counts.recorded, scene + floor).sum(-1)


def totals_of(
    scene: Tensor, measured: Tensor, floor: Tensor, dispersion: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return for each histogram the rendered total, the measured one, and its variance."""
    rendered, total, dark = (
        values.detach().sum(-1, keepdim=True) for values in (scene, measured, floor)
    )
    return rendered, (total - dark).clamp(min=0.1), (total + 1) * dispersion


def shadows_of(maps: Maps, cells: Tensor, scan: Scan) -> Visibility:
    """Find the shadows among the bright surfels; the faint ones neither cast nor catch any."""
    solid = (maps.albedo >= 0.6 * maps.levels.clamp(max=maps.albedo.max())).flatten()[cells]
    surfels = maps.surfels(cells[solid])
    found = find_visibility(surfels.position, surfels.normal, maps.pitch, scan, n_views=36)
    seen = found.seen.new_ones((len(found.seen), len(cells)))
    seen[:, solid] = found.seen
    return Visibility(seen, found.views)
