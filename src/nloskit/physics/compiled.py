"""Run Numba kernels on as many threads as torch uses."""

from typing import Any

import numba
import torch


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def launch(serial: Any, threaded: Any, n_threads: int, *arguments: Any) -> None:
    """Call ``threaded(n_threads, ...)``, or on one thread ``serial(0, 1, ...)``."""
    if n_threads == 1:  # As in a forked data loader, where OpenMP must not be touched.
        serial(0, 1, *arguments)
        return
    torch_threads = torch.get_num_threads()
    numba.set_num_threads(n_threads)
    threaded(n_threads, *arguments)
    if torch.get_num_threads() != torch_threads:  # Numba's start-up resets a shared OpenMP.
        torch.set_num_threads(torch_threads)
