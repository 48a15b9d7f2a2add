"""The two signals that SOCR estimates beside the object: the measured one and a virtual one."""

import dataclasses
import math

from torch import Tensor

from nloskit.core.capture import Capture, grid_points
from nloskit.methods.iterative.denoise import denoise_cube, wiener
from nloskit.methods.iterative.model import Model, Weighted
from nloskit.methods.iterative.poisson import floor_of, gradient_noise, level
from nloskit.methods.iterative.scene import Scene, plane_scale, typical
from nloskit.prepare.counts import Counts
from nloskit.solvers.iteration import dot

VIRTUAL_POINTS = 24  #: Along each axis.
_EVEN = 0.1  # Share of a typical lit bin's variance that every bin is given, for model error.
_VIRTUAL_CUT = 0.5  # Share of a typical lit bin.
# From the paper: the share of its peak below which a signal is zero, and the weights on the Wiener
# estimate, on its tie to the signal, and on the dictionary's estimate.
_FAINT, _WIENER, _TIE, _DICTIONARY = 0.01, 16, 0.25, 4


class MeasuredSignal:
    """The measured signal and its running estimate; the fit sees both in units of the noise."""

    def __init__(self, counts: Counts, scene: Scene) -> None:
        capture, self.counts = counts.capture, counts
        self.model = scene.model(capture)
        rows = scene.gain.at(capture.layout, counts.histograms) * counts.recorded
        stray = scene.stray(capture) * rows
        light, self.floor = self.model(scene.albedo).clamp_(min=0) * rows, floor_of(counts) + stray
        self.measured = (counts.histograms - counts.background - stray) * counts.recorded
        self.variance = light + self.floor + _EVEN * typical(light)
        self.whitening = self.variance.rsqrt()
        sensitivity = self.model.adjoint(rows)[-1].clamp(min=0)
        scale = plane_scale(scene.cells, sensitivity)
        self.operator = Weighted(rows * self.whitening, self.model, scale)
        self.mass = scene.albedo[-1] * sensitivity
        self.noise = gradient_noise(self.operator, self.mass)
        self.estimate = self.measured

    @property
    def target(self) -> Tensor:
        return self.estimate * self.whitening

    def update(self, u: Tensor) -> float:
        """Estimate the signal anew from the object; return the squared misfit that is left."""
        returned = self.operator(u) / self.whitening
        blend = (self.measured + _TIE * self.estimate) / (1 + _TIE)
        smooth = wiener(blend, returned, self.variance / (1 + _TIE))
        total = 2 + _WIENER * _TIE
        mean = (returned + self.measured + _WIENER * _TIE * smooth) / total
        self.estimate = _without_faint(mean, _FAINT / math.sqrt(total)) * self.counts.recorded
        residual = (returned - self.estimate) * self.whitening
        return dot(residual, residual)

    def level(self, u: Tensor) -> float:
        """Return the factor that gives back to the object what the priors took from it."""
        light = (self.operator(u) / self.whitening).clamp_(min=0)
        return level(light, self.counts.histograms * self.counts.recorded, self.floor)


class VirtualSignal:
    """The signal of a confocal grid in front of the voxels, without falloff."""

    def __init__(self, capture: Capture, scene: Scene, scale: Tensor) -> None:
        grid, wall = scene.cells.grid, float(capture.layout.midpoints[:, 2].mean())
        points = grid_points((VIRTUAL_POINTS,) * 2, grid.size[:2], grid.center[:2])
        points[..., 2] = wall
        near, far = (max(edge - wall, 0.0) for edge in grid.bounds[4:])
        step = 2 * grid.pitch[2]
        n_bins = math.ceil(2 * (math.hypot(far, max(grid.size[:2])) - near) / step) + 2
        self.shape = (*points.shape[:2], n_bins)
        scan = Capture(
            transients=scale.new_zeros(()).expand(self.shape),
            laser=points,
            sensor=points,
            start=2 * near,
            bin_length=step,
        )
        optics = dataclasses.replace(scene.optics, spot_size=0.0)
        ranges = (scan.paths / 2).to(scale)
        model = Model(scan, scene.cells, optics, directional=True)
        self.operator = Weighted((ranges / ranges.mean()) ** optics.falloff, model, scale)
        self.sparse: Tensor | None = None

    def update(self, u: Tensor) -> Tensor:
        """Estimate the virtual signal anew; return what the object's own is drawn towards."""
        returned = self.operator(u)
        blend = returned
        if self.sparse is not None:
            blend = (returned + _DICTIONARY * self.sparse) / (1 + _DICTIONARY)
        estimate = _without_faint(blend, _FAINT)
        cut = _VIRTUAL_CUT * typical(estimate)
        self.sparse = denoise_cube(((estimate + returned) / 2).view(self.shape), cut).flatten(0, 1)
        return (estimate + _DICTIONARY * self.sparse) / (1 + _DICTIONARY)


def _without_faint(signal: Tensor, share: float) -> Tensor:
    return signal * (signal.abs() >= share * signal.max())
