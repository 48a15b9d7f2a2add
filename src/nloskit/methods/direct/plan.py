"""What every direct method shares."""

from typing import Any

from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import surface_of
from nloskit.core.tensors import as_real
from nloskit.prepare.align import aligned_geometry, alignment


class Plan(nn.Module):
    """A direct method, planned for one geometry: batched and differentiable.

    Call it on histograms shaped like the capture's, with any leading axes, to get volumes
    ``(..., x, y, z)``. `x`, `y` and `z` are the voxel centres in metres, and `options` holds the
    settings in force.
    """

    x: Tensor
    y: Tensor
    z: Tensor

    def __init__(self, capture: Capture, *, threshold: float | None = None, **options: Any) -> None:
        super().__init__()
        self.input_shape = tuple(capture.transients.shape)
        self.threshold = threshold
        self.options: dict[str, Any] = {}
        self.align = alignment(capture)
        axes = self.build(aligned_geometry(capture, self.align), **options)
        self.to(capture.transients.device)
        for name, axis in zip("xyz", axes, strict=True):
            self.register_buffer(name, axis.to(capture.transients.device), persistent=False)

    def build(self, capture: Capture, *args: Any, **options: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Make the tables for an aligned capture, and return the voxel centres."""
        raise NotImplementedError

    def solve(self, histograms: Tensor) -> Tensor:
        """Map aligned histograms ``(..., n, t)`` to volumes."""
        raise NotImplementedError

    def forward(self, transients: Any) -> Tensor:
        return self.solve(self.histograms(transients))

    def result(self, transients: Any) -> Reconstruction:
        """Reconstruct one cube, with its image and depth map."""
        return surface_of(self(transients), (self.x, self.y, self.z), threshold=self.threshold)

    def histograms(self, transients: Any) -> Tensor:
        """Check the shape of `transients`, and return them aligned, as ``(..., n, t)``."""
        transients = as_real(transients, "transients").to(self.x.device)
        n_axes = len(self.input_shape)
        if transients.shape[-n_axes:] != self.input_shape:
            raise InputError(
                f"This plan takes histograms that end in shape {self.input_shape}; got "
                f"{tuple(transients.shape)}. Make a new plan for another geometry."
            )
        histograms = transients.flatten(-n_axes, -2)
        return histograms if self.align is None else self.align(histograms)
