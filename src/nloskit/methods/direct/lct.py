"""The light-cone transform (O'Toole, Lindell and Wetzstein, Nature, 2018)."""

from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.direct.plan import Plan
from nloskit.methods.direct.regrid import Regrid
from nloskit.physics.banded import scaling
from nloskit.physics.cone import ConeFilter, wiener


class Lct(Plan):
    """Relative albedo, by Wiener deconvolution of the light cone.

    `falloff` is the power of range that is undone. `snr` is the signal-to-noise power ratio for
    a cone of unit norm; lower is smoother.
    """

    def build(
        self, capture: Capture, *, falloff: float = 4.0, snr: float = 0.1
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.options = {"falloff": falloff, "snr": snr}
        self.regrid = Regrid(capture)
        cone = self.regrid.cone
        (inverse,) = wiener([cone.spectrum(like=capture.transients)], snr)
        before = cone.to_squared() @ scaling(cone.ranges**falloff)
        self.filter = ConeFilter(cone, inverse, before=before, after=cone.from_squared())
        return self.regrid.axes

    def solve(self, histograms: Tensor) -> Tensor:
        return self.filter(self.regrid(histograms)).relu_()
