"""Back-projection of filtered histograms, by the fastest route that the geometry allows."""

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.methods.direct.regrid import Regrid
from nloskit.methods.direct.voxels import choose_voxels
from nloskit.physics.banded import Banded, convolution, scaling
from nloskit.physics.cone import ConeFilter
from nloskit.physics.shells import Shells


class ConeFocus(nn.Module):
    """For a confocal grid: the adjoint of the light cone.

    Histograms are weighted by range to the given `power` and convolved with `pulse`, if there
    is one. A complex pulse gives the envelope.
    """

    def __init__(self, capture: Capture, *, power: float, pulse: NDArray | None = None) -> None:
        super().__init__()
        self.regrid = Regrid(capture)
        self.axes, cone = self.regrid.axes, self.regrid.cone
        before = scaling(cone.ranges**power)
        if pulse is not None:
            before = convolution(pulse.real, capture.n_bins) @ before
        spectrum = cone.spectrum(like=capture.transients).conj_physical_()
        self.after = None if pulse is None else Banded(cone.from_squared())
        self.filter = ConeFilter(
            cone,
            spectrum,
            before=cone.to_squared() @ before,
            after=cone.from_squared() if pulse is None else None,
            analytic=pulse is not None,
        )

    def forward(self, histograms: Tensor) -> Tensor:
        volume = self.filter(self.regrid(histograms))
        return volume if self.after is None else self.after(magnitude(volume))


class ShellFocus(nn.Module):
    """Like `ConeFocus`, for any pairs and any box of voxels: a direct sum."""

    kept: Tensor
    gain: Tensor

    def __init__(
        self,
        capture: Capture,
        *,
        power: float,
        bounds: tuple[float, ...] | None,
        voxels: tuple[int, ...] | None,
        pulse: NDArray | None = None,
    ) -> None:
        super().__init__()
        self.axes = choose_voxels(capture, bounds, voxels).axes()
        layout, valid = capture.layout, capture.per_histogram("valid")
        kept = torch.arange(layout.n_pairs) if valid is None else valid.nonzero()[:, 0]
        self.register_buffer("kept", kept, persistent=False)
        # Each leg of a wave is weakened by its slant, depth over range. Without that, grazing
        # rays from a thin scan cross near the wall and outshine the scene.
        slant = 0 if pulse is None else 2
        depths = (self.axes[2] - layout.midpoints[:, 2].mean()).clamp(min=0)
        self.register_buffer("gain", depths**slant, persistent=False)
        weights = scaling((capture.paths.numpy() / 2) ** (power - slant) / len(kept))
        parts = [] if pulse is None else [pulse.real, pulse.imag]
        matrices = [convolution(part, capture.n_bins) @ weights for part in parts] or [weights]
        self.filters = nn.ModuleList(Banded(matrix) for matrix in matrices)
        self.shells = Shells(
            layout.laser[kept],
            (layout.laser if layout.is_confocal else layout.sensor)[kept],
            self.axes,
            start=capture.start,
            n_bins=capture.n_bins,
            bin_length=capture.bin_length,
        )

    def forward(self, histograms: Tensor) -> Tensor:
        histograms = histograms.index_select(-2, self.kept)
        parts = [part(histograms) for part in self.filters]
        if len(parts) == 1:
            return self.shells(parts[0])
        return magnitude(self.shells(torch.complex(*parts))) * self.gain.to(histograms)


def focus(
    capture: Capture,
    *,
    power: float,
    bounds: tuple[float, ...] | None,
    voxels: tuple[int, ...] | None,
    pulse: NDArray | None = None,
) -> ConeFocus | ShellFocus:
    """Return the module that back-projects `capture`'s histograms."""
    if capture.is_confocal and capture.layout.grid and bounds is None and voxels is None:
        return ConeFocus(capture, power=power, pulse=pulse)
    return ShellFocus(capture, power=power, bounds=bounds, voxels=voxels, pulse=pulse)


def magnitude(field: Tensor) -> Tensor:
    """Return the absolute value; its gradient is zero, not NaN, where the field is zero."""
    return field.abs()
