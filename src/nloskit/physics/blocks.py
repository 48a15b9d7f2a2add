"""Work in blocks that stay in cache, on memory that is cheap to obtain."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

_CPU_BLOCK = 2**18  # Elements: a few such arrays stay in cache.
_MOST_WORKERS = 8  # More would queue for the interpreter.
_GPU_BLOCK = 2**24
_HUGE = 2**22  # Bytes.
_worker = threading.local()

# glibc returns freed blocks to the system, to be faulted in again, until it has once freed a
# larger one. Doing that now makes the blocked loops a third faster. No page is touched.
torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")


def blocks(count: int, size: int, device: torch.device) -> Iterator[slice]:
    """Split `count` items of `size` elements each into runs that suit the device's cache."""
    if device.type == "cpu":
        budget = _CPU_BLOCK * max(1, torch.get_num_threads() // 2)
    else:
        budget = _GPU_BLOCK
    return _runs(count, budget // max(size, 1))


def each_block(
    count: int, size: int, device: torch.device, work: Callable[[slice], object]
) -> None:
    """Call `work`, outside autograd, on runs as from `blocks`; runs must not depend on each other.

    On the CPU every core takes whole runs. Splitting each operation between cores, as torch does,
    would pass every intermediate array from one core's cache to another's.
    """
    n_threads = torch.get_num_threads()
    if device.type != "cpu" or getattr(_worker, "active", False) or count * size <= 2 * _CPU_BLOCK:
        with torch.no_grad():
            for run in blocks(count, size, device):
                work(run)
        return
    n_workers = min(n_threads, _MOST_WORKERS)
    runs = iter(list(_runs(count, _CPU_BLOCK * (n_threads // n_workers) // max(size, 1))))

    def drain(_: int) -> None:
        with torch.inference_mode():
            for run in runs:
                work(run)

    if n_workers == 1:
        drain(0)
    else:
        list(_pool(os.getpid(), n_workers, n_threads).map(drain, range(n_workers)))


def _runs(count: int, step: int) -> Iterator[slice]:
    step = max(1, step)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


@lru_cache(maxsize=1)
def _pool(process: int, n_workers: int, n_threads: int) -> ThreadPoolExecutor:
    """Start the workers; a forked `process` has none of its parent's."""
    all_started = threading.Barrier(n_workers)

    def start(_: int) -> None:
        _worker.active = True
        torch.get_num_threads()  # The first call in a thread would undo the next line.
        torch.set_num_threads(n_threads // n_workers)
        all_started.wait()

    pool = ThreadPoolExecutor(n_workers, "nloskit")
    list(pool.map(start, range(n_workers)))
    torch.set_num_threads(n_threads)  # The workers also changed the default for new threads.
    return pool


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
