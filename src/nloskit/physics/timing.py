"""Give each histogram a new time axis of its own."""

import math

import torch
from torch import Tensor

from nloskit.physics.blocks import blocks, empty
from nloskit.physics.operator import LinearOperator


class Retime(LinearOperator):
    """Remove each histogram's delay and normal moveout from ``(..., n, t)``.

    New path p is read from old path ``sqrt(p^2 + offset^2) + delay`` by linear interpolation.
    Nothing wraps round: outside the record the value is zero. The new axis, `start` and `n_bins`,
    holds all that any histogram recorded after time zero.
    """

    delay: Tensor
    offset: Tensor

    def __init__(
        self, *, start: float, n_bins: int, bin_length: float, delay: Tensor, offset: Tensor
    ) -> None:
        super().__init__()
        self.old_start, self.old_n_bins, self.bin_length = start, n_bins, bin_length
        first, last = (
            ((edge - delay).clamp(min=0) ** 2 - offset**2).clamp(min=0).sqrt() / bin_length
            for edge in (start, start + n_bins * bin_length)
        )
        # Keep the phase of the old bins, so that a delay of whole bins blurs nothing.
        phase = float((start - delay[0]) / bin_length + 1e-6) % 1 - 1e-6
        first_bin = max(0, math.floor(float(first.min()) - phase + 1e-6)) + phase * (phase > 1e-6)
        self.start = first_bin * bin_length
        self.n_bins = math.ceil(float(last.max()) - first_bin - 1e-6)
        self.keep("delay", delay.clone())
        self.keep("offset", offset.clone())

    def _forward(self, values: Tensor) -> Tensor:
        out = empty((*values.shape[:-1], self.n_bins), values)
        for run in blocks(len(self.delay), out[..., 0, :].numel(), values.device):
            padded = torch.nn.functional.pad(values[..., run, :], (1, 2))
            index, late = self._sources(run, out[..., run, :])
            early_part, late_part = padded.gather(-1, index), padded[..., 1:].gather(-1, index)
            out[..., run, :] = early_part.lerp_(late_part, late)
        return out

    def _adjoint(self, values: Tensor) -> Tensor:
        out = values.new_zeros((*values.shape[:-1], self.old_n_bins + 3))
        for run in blocks(len(self.delay), values[..., 0, :].numel(), values.device):
            block = values[..., run, :]
            index, late = self._sources(run, block)
            out[..., run, :].scatter_add_(-1, index, block * (1 - late))
            out[..., run, 1:].scatter_add_(-1, index, block * late)
        return out[..., 1:-2].contiguous()

    def _sources(self, run: slice, like: Tensor) -> tuple[Tensor, Tensor]:
        bins = torch.arange(self.n_bins, dtype=torch.float64, device=like.device)
        paths = self.start + (bins + 0.5) * self.bin_length
        delay, offset = (table[run, None].to(paths) for table in (self.delay, self.offset))
        place = (paths**2 + offset**2).sqrt_().add_(delay - self.old_start).div_(self.bin_length)
        place.add_(0.5).clamp_(0, self.old_n_bins + 1)
        index = place.long()
        return index.expand(like.shape), place.frac_().to(like.dtype)
