"""Back-projection, plain and filtered."""

from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.direct.focus import Projection
from nloskit.methods.direct.plan import Plan
from nloskit.physics.laplacian import Laplacian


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
        self.focus = Projection(power=falloff, bounds=bounds, voxels=voxels).plan(capture)
        return self.focus.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.focus(histograms).relu_()


class Fbp(Plan):
    """`Bp`, sharpened by a negated Laplacian of Gaussian whose deviation is `sigma` voxels."""

    def build(
        self,
        capture: Capture,
        *,
        falloff: float = 4.0,
        sigma: float = 1.0,
        bounds: tuple[float, ...] | None = None,
        voxels: tuple[int, ...] | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.options = {"falloff": falloff, "sigma": sigma, "bounds": bounds, "voxels": voxels}
        job = Projection(power=falloff, sigma=sigma, bounds=bounds, voxels=voxels)
        self.focus, self.sharpen = job.plan(capture), Laplacian()
        return self.focus.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.sharpen(self.focus(histograms)).relu_()
