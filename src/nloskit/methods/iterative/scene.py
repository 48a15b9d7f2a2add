"""A volume being fitted, with all that is needed to render it again."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.surface import surface_of
from nloskit.methods.fitted import Fitted
from nloskit.methods.iterative.gain import WallGain
from nloskit.methods.iterative.model import Model, Optics
from nloskit.physics.banded import Banded, convolution
from nloskit.physics.response import gaussian_response
from nloskit.physics.transport import Cells
from nloskit.prepare.counts import Counts

_DIMMEST = 0.4  # Share of a typical lit pixel that counts as a surface.
_SHEET = 5.0  # Voxels: the width to which a surface is smoothed before it is read.


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """Albedo on some voxels, and the light that coarser grids found outside them."""

    cells: Cells
    albedo: Tensor  #: ``(1, cells)``, or ``(3, cells)`` if directional.
    optics: Optics
    gain: WallGain
    outside: tuple[tuple[Cells, Tensor], ...] = ()

    def replace(self, **changes: Any) -> "Scene":
        return dataclasses.replace(self, **changes)

    def model(self, capture: Capture) -> Model:
        return Model(capture, self.cells, self.optics, directional=len(self.albedo) > 1)

    def stray(self, capture: Capture) -> Tensor:
        """Return the light ``(n, t)`` from outside the voxels, before the gain."""
        parts = (Model(capture, cells, self.optics)(albedo) for cells, albedo in self.outside)
        return sum(parts, torch.zeros_like(capture.histograms)).clamp_(min=0)

    def predict(self, capture: Capture) -> Tensor:
        """Return the photons ``(n, t)`` that the scene sends to an aligned capture's bins."""
        like = capture.transients
        capture = capture.replace(transients=self.albedo.new_zeros(()).expand(like.shape))
        light = self.model(capture)(self.albedo).clamp_(min=0) + self.stray(capture)
        return (light * self.gain.at(capture.layout, light)).to(like.device)

    def fitted(
        self, counts: Counts, steps: list[str], threshold: float | None, **options: Any
    ) -> Fitted:
        """Derive the surface, and report the method's own `steps` and `options` with the rest."""
        grid = self.cells.grid
        # A thin surface between two planes would be half as bright as one that lies on a plane.
        sharp = self.cells.volume(self.albedo[-1])
        volume = _smoothed(sharp, _SHEET, (-1,))
        vectors = _across_sheets(volume, grid.pitch)
        if threshold is None:
            # The priors leave no haze, so the cut can be lower than for a direct method.
            image = volume.amax(-1)
            threshold = round(_DIMMEST * typical(image) / max(float(image.max()), 1e-30), 3)
        result = surface_of(volume, grid.axes(), threshold=threshold, vectors=vectors)
        bounds = tuple(round(edge, 6) for edge in grid.bounds)
        options |= {"falloff": self.optics.falloff, "bounds": bounds, "voxels": grid.shape}
        options["threshold"] = threshold
        steps = [steps[0], *self._describe(counts.capture), *steps[1:]]
        steps.append(f"threshold: {threshold:g} of the peak")
        result = result.replace(volume=sharp, options=options, steps=steps)
        return Fitted(result, self.predict)

    def _describe(self, capture: Capture) -> list[str]:
        grid, optics = self.cells.grid, self.optics
        gain = self.gain.at(capture.layout, self.albedo)
        blur = "a Gaussian chosen from the data" if capture.response is None else "the response"
        spot = f", and over the wall by {optics.spot_size:.3g} m" if optics.spot_size else ""
        return [
            f"falloff: {optics.falloff:g}, with each leg's cosine to the power {optics.slant}",
            f"blur: in time by {blur}{spot}",
            f"gain: varies {float(gain.max() / gain.min()):.2g} to 1 over the wall, from the data",
            "bounds: " + ",".join(f"{edge:.3g}" for edge in grid.bounds),
            "voxels: {} x {} x {}".format(*grid.shape)
            + " of {:.1f} x {:.1f} x {:.1f} mm".format(*(1e3 * pitch for pitch in grid.pitch))
            + f", of which the {len(self.cells)} near a surface are fitted",
        ]


def _smoothed(volume: Tensor, width: float, dims: tuple[int, ...]) -> Tensor:
    taps = gaussian_response(width).numpy()
    for dim in dims:
        volume = Banded(convolution(taps, volume.shape[dim]), dim=dim)(volume)
    return volume


def _across_sheets(volume: Tensor, pitch: tuple[float, ...]) -> Tensor:
    """Return vectors ``(x, y, z, 3)`` that cross the sheets in `volume`, towards the wall."""
    # The gradient turns round in the middle of a sheet; its product with the z part does not.
    gradient = torch.stack(torch.gradient(volume / volume.max().clamp(min=1e-30), spacing=pitch))
    return -_smoothed(gradient * gradient[2], _SHEET, (-3, -2, -1)).movedim(0, -1)


def plane_scale(cells: Cells, sensitivity: Tensor) -> Tensor:
    """Return, for each cell, one over the greatest `sensitivity` at its depth.

    Unknowns in these units weigh near and far surfaces alike, in the solver and in the priors.
    """
    planes = cells.volume(sensitivity).flatten(0, -2).amax(0)
    return 1 / planes.clamp(min=max(1e-6 * float(planes.max()), 1e-30))[cells.index[:, 2]]


def mean_under(weights: Tensor, values: Tensor) -> float:
    """Return the weighted mean of `values`; their plain mean if there is no weight at all."""
    total = weights.sum()
    return float((weights / total * values).sum() if total > 0 else values.mean())


def typical(values: Tensor) -> float:
    """Return how bright the lit part of `values` is, however much of the rest is dark."""
    return mean_under(values.clamp(min=0), values)
