"""Back-projection, plain and filtered."""

from typing import Any

from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.direct.focus import focus
from nloskit.methods.direct.plan import Plan
from nloskit.physics.laplacian import LaplacianOfGaussian


class Bp(Plan):
    """Each voxel sums all histograms at its own path, with range to the power `falloff` undone.

    `bounds` (``x0, x1, y0, y1, z0, z1`` in metres) and `voxels` set the box.
    """

    def build(
        self,
        capture: Capture,
        *,
        falloff: float = 4.0,
        bounds: tuple[float, ...] | None = None,
        voxels: tuple[int, ...] | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.options = {"falloff": falloff, "bounds": bounds, "voxels": voxels}
        self.focus = focus(capture, power=falloff, bounds=bounds, voxels=voxels)
        return self.focus.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.focus(histograms).relu_()


class Fbp(Bp):
    """`Bp`, sharpened by a negated Laplacian of Gaussian that is `sigma` voxels wide."""

    def build(
        self, capture: Capture, *, sigma: float = 1.0, **options: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        axes = super().build(capture, **options)
        self.options["sigma"] = sigma
        self.sharpen = LaplacianOfGaussian(tuple(len(axis) for axis in axes), sigma=sigma)
        return axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.sharpen(self.focus(histograms)).relu_()
