"""Back-projection of filtered histograms, by the fastest route that the geometry allows."""

from dataclasses import dataclass

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.methods.direct.regrid import Regrid
from nloskit.methods.direct.voxels import choose_voxels
from nloskit.physics.banded import Banded, convolution, gaussian, scaling, smoothing
from nloskit.physics.cone import ConeFilter, blur_wall
from nloskit.physics.shells import Shells


@dataclass(frozen=True, kw_only=True, eq=False)
class Projection:
    """What to back-project, and where."""

    power: float  #: Histograms are weighted by range to this power,
    pulse: NDArray | None = None  #: and convolved with these complex taps, to give an envelope.
    sigma: float = 0.0  #: Deviation in voxels of the Gaussian that smooths the volume.
    bounds: tuple[float, ...] | None = None
    voxels: tuple[int, ...] | None = None

    def plan(self, capture: Capture) -> "Focus":
        """Return the module that maps `capture`'s histograms ``(..., n, t)`` to volumes."""
        if capture.is_confocal and capture.layout.grid and not (self.bounds or self.voxels):
            return _ConeFocus(capture, self)
        return _ShellFocus(capture, self)


class Focus(nn.Module):
    """A map from histograms to volumes whose voxel centres are `axes`."""

    axes: tuple[Tensor, Tensor, Tensor]


class _ConeFocus(Focus):
    """For a confocal grid: the adjoint of the light cone."""

    def __init__(self, capture: Capture, job: Projection) -> None:
        super().__init__()
        self.regrid = Regrid(capture)
        self.axes, cone = self.regrid.axes, self.regrid.cone
        spectrum = cone.spectrum(like=capture.transients).conj_physical_()
        before, after = scaling(cone.ranges**job.power), cone.from_squared()
        if job.sigma:
            blur_wall(spectrum, gaussian(job.sigma), gaussian(job.sigma))
            after = smoothing(job.sigma, capture.n_bins) @ after
        self.after = None
        if job.pulse is not None:
            before = convolution(job.pulse.real, capture.n_bins) @ before
            self.after, after = Banded(after), None
        before = cone.to_squared() @ before
        self.filter = ConeFilter(cone, spectrum, before=before, after=after, analytic=after is None)

    def forward(self, histograms: Tensor) -> Tensor:
        volume = self.filter(self.regrid(histograms))
        return volume if self.after is None else self.after(volume.abs())


class _ShellFocus(Focus):
    """For any pairs and any box of voxels: a direct sum."""

    kept: Tensor
    gain: Tensor

    def __init__(self, capture: Capture, job: Projection) -> None:
        super().__init__()
        self.axes = choose_voxels(capture, job.bounds, job.voxels).axes()
        layout, valid = capture.layout, capture.per_histogram("valid")
        kept = torch.arange(layout.n_pairs) if valid is None else valid.nonzero()[:, 0]
        self.register_buffer("kept", kept, persistent=False)
        # Each leg of a wave is weakened by its slant, depth over range. Without that, grazing
        # rays from a thin scan cross near the wall and outshine the scene.
        slant = 0 if job.pulse is None else 2
        depths = (self.axes[2] - layout.midpoints[:, 2].mean()).clamp(min=0)
        self.register_buffer("gain", depths**slant, persistent=False)
        weights = scaling((capture.paths.numpy() / 2) ** (job.power - slant) / len(kept))
        parts = [] if job.pulse is None else [job.pulse.real, job.pulse.imag]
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
        dims = (-3, -2, -1) if job.sigma else ()
        self.smooth = nn.Sequential(
            *(Banded(smoothing(job.sigma, len(self.axes[dim])), dim=dim) for dim in dims)
        )

    def forward(self, histograms: Tensor) -> Tensor:
        histograms = histograms.index_select(-2, self.kept)
        parts = [part(histograms) for part in self.filters]
        if len(parts) == 1:
            return self.smooth(self.shells(parts[0]))
        return self.smooth(self.shells(torch.complex(*parts)).abs() * self.gain.to(histograms))
