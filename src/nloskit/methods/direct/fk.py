"""f-k migration (Lindell, Wetzstein and O'Toole, SIGGRAPH, 2019)."""

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.direct.plan import Plan
from nloskit.methods.direct.regrid import Regrid
from nloskit.physics.stolt import Stolt


class Fk(Plan):
    """Squared magnitude of the wave whose amplitude on the wall is the root of the counts.

    `falloff` is the power of range in the counts; a spherical wave accounts for 2 of it.
    """

    def build(self, capture: Capture, *, falloff: float = 4.0) -> tuple[Tensor, Tensor, Tensor]:
        self.options = {"falloff": falloff}
        self.regrid = Regrid(capture, n_tables=4)
        self.stolt = Stolt(self.regrid.cone, self.regrid.cone.ranges ** (falloff / 2 - 1))
        return self.regrid.axes

    def solve(self, histograms: Tensor) -> Tensor:
        # relu passes no gradient at zero, where that of the root is infinite.
        field = self.stolt(self.regrid(histograms).relu().sqrt())
        return torch.addcmul(field.real.square(), field.imag, field.imag)
