"""Turn any scan that has a midpoint grid into the confocal cube that the FFT methods need."""

import torch
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.layout import Lattice
from nloskit.core.memory import require_memory
from nloskit.physics.cone import LightCone
from nloskit.physics.timing import Retime

SMALLER_JOB = "Use --rebin or --window to shorten the time axis, or --stride to thin the scan."
_NEIGHBOURS = 4


class Regrid(nn.Module):
    """Map histograms ``(..., n, t)`` to a cube ``(..., x, y, t)`` described by `cone`.

    Pairs that are not confocal get normal moveout and move to their midpoint. Histograms that
    share a cell are averaged, and an empty cell takes the mean of the nearest filled ones.
    """

    kept: Tensor
    cell: Tensor
    share: Tensor
    holes: Tensor
    neighbours: Tensor
    neighbour_share: Tensor

    def __init__(self, capture: Capture, *, n_tables: int = 1) -> None:
        super().__init__()
        layout, grid = capture.layout, capture.layout.midpoint_grid
        if grid is None:
            raise InputError(f"A regular grid on a flat wall is needed; got {layout.describe()}.")
        start, n_bins, self.moveout = capture.start, capture.n_bins, None
        if not layout.is_confocal:
            offset = layout.offsets
            self.moveout = Retime(
                start=start,
                n_bins=n_bins,
                bin_length=capture.bin_length,
                delay=0 * offset,
                offset=offset,
            )
            start, n_bins = self.moveout.start, self.moveout.n_bins
        self.cone = LightCone(
            shape=(*grid.shape, n_bins),
            pitch=grid.pitch,
            start=start,
            bin_length=capture.bin_length,
        )
        self.axes = grid.x, grid.y, grid.z + torch.from_numpy(self.cone.ranges)
        require_memory(
            self.cone.bytes_needed(n_tables) * capture.transients.element_size() / 4,
            "A volume of {} x {} x {} voxels".format(*self.cone.shape),
            SMALLER_JOB,
            capture.transients.device,
        )
        valid = capture.per_histogram("valid")
        kept = torch.arange(layout.n_pairs) if valid is None else valid.nonzero()[:, 0]
        self.n_cells = len(grid.x) * len(grid.y)
        self.in_order = len(kept) == layout.n_pairs and grid.cell.equal(torch.arange(self.n_cells))
        if not self.in_order:
            for name, table in _tables(grid, kept).items():
                self.register_buffer(name, table, persistent=False)

    def forward(self, histograms: Tensor) -> Tensor:
        if self.moveout is not None:
            histograms = self.moveout(histograms)
        if not self.in_order:
            shares = histograms.index_select(-2, self.kept) * self.share.to(histograms)
            cells = histograms.new_zeros((*histograms.shape[:-2], self.n_cells, shares.shape[-1]))
            cells.index_add_(-2, self.cell, shares)
            filling = (cells[..., self.neighbours, :] * self.neighbour_share.to(cells)).sum(-2)
            histograms = cells.index_copy_(-2, self.holes, filling)
        return histograms.unflatten(-2, self.cone.shape[:2])


def _tables(grid: Lattice, kept: Tensor) -> dict[str, Tensor]:
    cell, points = grid.cell[kept], grid.points().flatten(0, 1).numpy()
    count = cell.bincount(minlength=len(points))
    filled, holes = count.nonzero()[:, 0], (count == 0).nonzero()[:, 0]
    neighbours, near = torch.zeros((0, 1), dtype=torch.long), torch.zeros((0, 1))
    if len(holes):
        from scipy.spatial import KDTree

        ranks = list(range(1, min(_NEIGHBOURS, len(filled)) + 1))
        distance, index = KDTree(points[filled.numpy()]).query(points[holes.numpy()], ranks)
        neighbours = filled[torch.from_numpy(index)]
        near = torch.from_numpy(distance < 1.01 * distance[:, :1]).double()
    return {
        "kept": kept,
        "cell": cell,
        "share": 1 / count[cell, None].double(),
        "holes": holes,
        "neighbours": neighbours,
        "neighbour_share": (near / near.sum(1, keepdim=True))[..., None],
    }
