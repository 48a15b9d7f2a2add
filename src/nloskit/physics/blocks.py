"""Work in blocks that stay in cache, on memory that is cheap to obtain."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

_CPU_BLOCK = 2**18  # Elements: a few such arrays stay in cache.
_GPU_BLOCK = 2**24
_HUGE = 2**22  # Bytes.

# glibc returns freed blocks to the system, to be faulted in again, until it has once freed a
# larger one. Doing that now makes the blocked loops a third faster. No page is touched.
torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


def blocks(count: int, size: int, device: torch.device) -> Iterator[slice]:
    """Split `count` items of `size` elements each into runs that suit the device's cache."""
    if device.type == "cpu":
        budget = _CPU_BLOCK * max(1, torch.get_num_threads() // 2)
    else:
        budget = _GPU_BLOCK
    step = max(1, budget // max(size, 1))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return an unfilled tensor on the device of `like`."""
    dtype = dtype or like.dtype
    n_bytes = math.prod(shape) * dtype.itemsize
    if like.device.type != "cpu" or n_bytes < _HUGE:
        return like.new_empty(shape, dtype=dtype)
    # NumPy asks the system for huge pages, which are many times faster to touch for the first time.
    return torch.from_numpy(np.empty(shape, str(dtype).removeprefix("torch.")))


def skewed(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Like `empty`, with a gap after each entry of axis 0, so that they share no cache set."""
    inner = math.prod(shape[1:])
    gap = 8 if like.device.type == "cpu" else 0
    return empty((shape[0], inner + gap), like, dtype)[:, :inner].view(*shape)
