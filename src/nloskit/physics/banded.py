"""Resampling and short filters along one axis, as banded matrices."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from nloskit.physics.blocks import empty
from nloskit.physics.operator import LinearOperator

_ROWS = 32


class Banded(LinearOperator):
    """Multiply axis `dim` (negative) by a real matrix whose entries lie near a curve.

    The band is cut into small dense blocks, which run at the speed of a matrix product.
    """

    table: Tensor

    def __init__(self, matrix: sparse.sparray, *, dim: int = -1) -> None:
        super().__init__()
        self.dim, self.shape = dim, matrix.shape
        self.spans: tuple[list[tuple[slice, slice, int]], ...] = ([], [])
        pieces, offset = [], 0
        for spans, band in zip(self.spans, (matrix.tocsr(), matrix.T.tocsr()), strict=True):
            owner = np.repeat(np.arange(band.shape[0]), np.diff(band.indptr))
            for first in range(0, band.shape[0], _ROWS):
                last = min(first + _ROWS, band.shape[0])
                entries = slice(band.indptr[first], band.indptr[last])
                columns = band.indices[entries]
                low, high = (int(columns.min()), int(columns.max()) + 1) if len(columns) else (0, 1)
                piece = np.zeros((last - first, high - low))
                np.add.at(piece, (owner[entries] - first, columns - low), band.data[entries])
                spans.append((slice(first, last), slice(low, high), offset))
                pieces.append(piece.ravel())
                offset += piece.size
        self.keep("table", torch.from_numpy(np.concatenate(pieces)))

    def _forward(self, values: Tensor) -> Tensor:
        return self.multiply(values)

    def _adjoint(self, values: Tensor) -> Tensor:
        return self.multiply(values, transpose=True)

    def multiply(
        self, values: Tensor, *, transpose: bool = False, out: Tensor | None = None
    ) -> Tensor:
        """Apply the matrix or its transpose outside autograd, into the start of `out` if given."""
        if values.is_complex():
            parts = (self.multiply(p, transpose=transpose) for p in (values.real, values.imag))
            product = torch.complex(*parts)
            return product if out is None else out[..., : product.shape[-1]].copy_(product)
        table, shape = self.table.to(values), list(values.shape)
        outer, inner = math.prod(shape[: self.dim]), math.prod(shape[self.dim :][1:])
        source = values.reshape(outer, shape[self.dim], inner).contiguous()
        shape[self.dim] = self.shape[transpose]
        out = empty(shape, values) if out is None else out
        target = out.view(outer, out.shape[self.dim], inner)
        for rows, columns, offset in self.spans[transpose]:
            size = rows.stop - rows.start, columns.stop - columns.start
            piece = table[offset : offset + math.prod(size)].view(size)
            if inner == 1:
                torch.mm(source[:, columns, 0], piece.T, out=target[:, rows, 0])
            else:
                torch.bmm(piece.expand(outer, *size), source[:, columns], out=target[:, rows])
        return out


def rebinning(new_edges: NDArray, old_edges: NDArray) -> sparse.sparray:
    """Return the matrix that shares out each old cell among the new cells that it overlaps."""
    cuts = np.union1d(new_edges, old_edges)
    cuts = cuts[
        (cuts >= max(new_edges[0], old_edges[0])) & (cuts <= min(new_edges[-1], old_edges[-1]))
    ]
    new, old = (np.searchsorted(edges, cuts[:-1], "right") - 1 for edges in (new_edges, old_edges))
    shares = np.diff(cuts) / np.diff(old_edges)[old]
    return sparse.coo_array((shares, (new, old)), (len(new_edges) - 1, len(old_edges) - 1))


def convolution(taps: NDArray, length: int, *, repeat_edges: bool = False) -> sparse.sparray:
    """Return the matrix that convolves with an odd number of centred `taps`."""
    rows = np.repeat(np.arange(length), len(taps))
    columns = rows - np.tile(np.arange(len(taps)) - len(taps) // 2, length)
    inside = columns.clip(0, length - 1)
    weights = np.tile(taps, length) * (repeat_edges | (inside == columns))
    return sparse.coo_array((weights, (rows, inside)), (length, length))


def gaussian(sigma: float) -> NDArray:
    """Return the taps, summing to 1, of a Gaussian of `sigma` samples."""
    reach = math.ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return taps / taps.sum()


def smoothing(sigma: float, length: int) -> sparse.sparray:
    """Return the matrix that blurs by a Gaussian of `sigma` samples, repeating the ends."""
    return convolution(gaussian(sigma), length, repeat_edges=True)


def scaling(weights: NDArray) -> sparse.sparray:
    """Return the diagonal matrix of `weights`."""
    return sparse.diags_array(weights)
