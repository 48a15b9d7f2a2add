"""The Laplacian-of-Gaussian filter that sharpens a back-projection."""

import math

import numpy as np
from torch import Tensor

from nloskit.physics.banded import Banded, convolution
from nloskit.physics.blocks import blocks
from nloskit.physics.operator import LinearOperator


class LaplacianOfGaussian(LinearOperator):
    """Filter volumes ``(..., x, y, z)`` by the negated Laplacian of Gaussian: surfaces are peaks.

    `sigma` is in voxels. Edge voxels are repeated, so the border of the box makes no ridge.
    """

    def __init__(self, shape: tuple[int, ...], *, sigma: float) -> None:
        super().__init__()
        offsets = np.arange(-math.ceil(2 * sigma), math.ceil(2 * sigma) + 1)
        smooth = np.exp(-0.5 * (offsets / sigma) ** 2)
        smooth /= smooth.sum()
        curve = smooth * ((smooth * offsets**2).sum() - offsets**2) / sigma**4  # Sums to zero.
        self.smooth_x, self.smooth_y, self.smooth_z, self.curve_x, self.curve_y, self.curve_z = (
            Banded(convolution(taps, shape[dim], repeat_edges=True), dim=dim, rows=16)
            for taps in (smooth, curve)
            for dim in (-3, -2, -1)
        )

    def _forward(self, values: Tensor) -> Tensor:
        return self._filter(values, False)

    def _adjoint(self, values: Tensor) -> Tensor:
        return self._filter(values, True)

    def _filter(self, values: Tensor, transpose: bool) -> Tensor:
        smooth = self.smooth_x.multiply(values, transpose=transpose).view(-1, *values.shape[-2:])
        out = self.curve_x.multiply(values, transpose=transpose).view_as(smooth)
        for run in blocks(len(out), out[0].numel() // 2, values.device):
            flat = self.smooth_y.multiply(smooth[run], transpose=transpose)
            lateral = self.smooth_y.multiply(out[run], transpose=transpose)
            lateral += self.curve_y.multiply(smooth[run], transpose=transpose)
            self.smooth_z.multiply(lateral, transpose=transpose, out=out[run])
            out[run] += self.curve_z.multiply(flat, transpose=transpose)
        return out.view(values.shape)
