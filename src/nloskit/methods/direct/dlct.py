"""The directional light-cone transform (Young, Lindell, Girod, Taubman and Wetzstein, 2020)."""

from typing import Any

import torch
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import surface_of
from nloskit.methods.direct.plan import Plan
from nloskit.methods.direct.regrid import Regrid
from nloskit.physics.banded import scaling
from nloskit.physics.cone import ConeFilter, wiener


class Dlct(Plan):
    """Albedo times the normal; the volume is its component towards the wall.

    Options are those of `Lct`.
    """

    def build(
        self, capture: Capture, *, falloff: float = 4.0, snr: float = 0.1
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.options = {"falloff": falloff, "snr": snr}
        self.regrid = Regrid(capture, n_tables=3)
        cone = self.regrid.cone
        # Depths are in units of a typical one, so that the result does not depend on the scale.
        depth = float(cone.ranges.mean())
        spectra = [cone.spectrum(kind, like=capture.transients) for kind in "xyz"]
        for lateral in spectra[:2]:
            lateral /= depth
        before = cone.to_squared() @ scaling(cone.ranges ** (falloff + 1))
        after = cone.from_squared()
        # These scales make the least-norm solution point along the ray that was reflected.
        sideways = scaling(depth / cone.ranges**2) @ after
        afters = sideways, sideways, scaling(1 / cone.ranges) @ after
        self.filters = nn.ModuleList(
            ConeFilter(cone, inverse, before=before, after=matrix, kind=kind)
            for kind, inverse, matrix in zip("xyz", wiener(spectra, snr), afters, strict=True)
        )
        return self.regrid.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.filters[2](self.regrid(histograms)).relu_()

    def vectors(self, transients: Any) -> Tensor:
        """Return albedo times the normal that faces the wall, ``(..., x, y, z, 3)``."""
        cube = self.regrid(self.histograms(transients))
        return torch.stack([component(cube) for component in self.filters], -1).neg_()

    def result(self, transients: Any) -> Reconstruction:
        vectors = self.vectors(transients)
        volume, axes = (-vectors[..., 2]).relu_(), (self.x, self.y, self.z)
        return surface_of(volume, axes, threshold=self.threshold, vectors=vectors)
