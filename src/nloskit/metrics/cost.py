"""The time and the peak memory of a piece of work."""

import ctypes
import math
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch

_SAMPLE_SECONDS = 0.002


@dataclass
class Cost:
    """Filled in when its `measure` block ends."""

    seconds: float = math.nan
    memory_mb: float = math.nan  #: The peak, above what was in use at the start.


@contextmanager
def measure(device: torch.device | str = "cpu") -> Iterator[Cost]:
    """Measure the block. Memory is the process's resident size, or torch's share of a GPU."""
    cost, device = Cost(), torch.device(device)
    with _gpu_memory(cost, device) if device.type == "cuda" else _resident_memory(cost):
        start = time.perf_counter()
        yield cost
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        cost.seconds = time.perf_counter() - start


@contextmanager
def _gpu_memory(cost: Cost, device: torch.device) -> Iterator[None]:
    torch.cuda.synchronize(device)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    yield
    cost.memory_mb = (torch.cuda.max_memory_allocated(device) - before) / 1e6


@contextmanager
def _resident_memory(cost: Cost) -> Iterator[None]:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Or what earlier work freed is reused, and not seen.
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    cost.memory_mb = (max(peak, process.memory_info().rss) - before) / 1e6
