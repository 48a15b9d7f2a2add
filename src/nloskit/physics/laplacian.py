"""The Laplacian that sharpens a smoothed back-projection."""

import torch
from torch import Tensor

from nloskit.physics.blocks import each_block, empty
from nloskit.physics.operator import LinearOperator


class Laplacian(LinearOperator):
    """Filter volumes ``(..., x, y, z)`` by the negated 7-point Laplacian: surfaces are peaks.

    Edge voxels are repeated, so the border of the box makes no ridge.
    """

    def _forward(self, values: Tensor) -> Tensor:
        out, n_x = empty(values.shape, values), values.shape[-3]

        def work(run: slice) -> None:
            centre, total = values[..., run, :, :], out[..., run, :, :]
            rows = torch.arange(run.start, run.stop, device=values.device)
            torch.mul(centre, 6, out=total)
            for step in (-1, 1):
                if run.start + step >= 0 and run.stop + step <= n_x:
                    total -= values[..., run.start + step : run.stop + step, :, :]
                else:
                    total -= values.index_select(-3, (rows + step).clamp(0, n_x - 1))
            for dim in (-2, -1):
                n = values.shape[dim]
                for to, source, length in (
                    (1, 0, n - 1),
                    (0, 1, n - 1),
                    (0, 0, 1),
                    (n - 1, n - 1, 1),
                ):
                    total.narrow(dim, to, length).sub_(centre.narrow(dim, source, length))

        each_block(n_x, values[..., 0, :, :].numel() // 2, values.device, work)
        return out

    _adjoint = _forward
