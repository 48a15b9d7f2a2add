"""Refuse a job that cannot fit, before anything is allocated."""

import math
import os
from pathlib import Path

from nloskit.core.errors import InputError
from nloskit.core.options import Option

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_LIMIT = Option("NLOSKIT_MEMORY_GB", float, "Memory that one step may use.", positive=True)


def available_bytes(device: object = "cpu") -> float:
    """Return the memory free on `device`; NLOSKIT_MEMORY_GB replaces the figure for the CPU."""
    if str(device).startswith("cuda"):
        import torch

        name = str(device)
        cached = torch.cuda.memory_reserved(name) - torch.cuda.memory_allocated(name)
        return torch.cuda.mem_get_info(name)[0] + cached
    if setting := os.environ.get(_LIMIT.name):
        try:
            return _LIMIT.convert(setting) * 1e9
        except InputError:
            raise InputError(f"{_LIMIT.name} must be a number above 0; got {setting!r}.") from None
    import psutil

    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return min(psutil.virtual_memory().available, math.inf if limit == "max" else int(limit))


def require_memory(n_bytes: float, job: str, mend: str, device: object = "cpu") -> None:
    """Raise `InputError` if `job` needs more than is free; `mend` says what would make it fit."""
    free = available_bytes(device)
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {_gigabytes(n_bytes)} GB of memory, but {_gigabytes(free)} GB "
            f"is free. {mend}"
        )


def _gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.0f}" if n_bytes >= 1e11 else f"{n_bytes / 1e9:.3g}"
