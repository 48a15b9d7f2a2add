"""Timing shared by the benchmarks. Figures are ratios to a yardstick from the same run."""

import time

import torch


def best_time(function, repeats=5):
    """Return the shortest of several runs, in seconds, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def yardstick(device="cpu"):
    """Return Y: the seconds for one rfftn and irfftn of a 256 x 256 x 1024 float32 array."""
    cube = torch.rand(256, 256, 1024, device=device)
    return best_time(lambda: torch.fft.irfftn(torch.fft.rfftn(cube)), repeats=3)
