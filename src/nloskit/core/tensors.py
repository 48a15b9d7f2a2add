"""Normalise arrays and devices on entry."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nloskit.core.errors import InputError

_EXACT_IN_FLOAT32 = 2**24


def as_real(values: Any, name: str, dtype: torch.dtype | None = None) -> Tensor:
    """Return `values` as a floating-point tensor, whatever their byte order, strides or type.

    Without `dtype` nothing is rounded: the result is float32 if that holds them, else float64.
    """
    if not isinstance(values, Tensor):
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} must hold real numbers; got {array.dtype}.")
        if array.dtype.kind == "f":
            wide = array.itemsize > 4
        else:
            wide = array.itemsize > 2 and bool(np.abs(array).max(initial=0) > _EXACT_IN_FLOAT32)
        array = np.require(array, np.float64 if wide else np.float32, ["C", "W", "A"])
        # NumPy calls an array contiguous even if an axis of length one runs backwards.
        values = torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)
    elif values.is_complex():
        raise InputError(f"{name} must hold real numbers; got {values.dtype}.")
    elif not values.is_floating_point():
        values = as_real(values.cpu().numpy(), name).to(values.device)
    elif values.dtype != torch.float64:
        values = values.float()
    return values if dtype is None else values.to(dtype)


def choose_device(
    device: str | torch.device | None, home: torch.device | None = None
) -> torch.device:
    """Return the device asked for; without one, `home` if it is a GPU, else the best at hand."""
    if device is None or device == "auto":
        if home is not None and home.type == "cuda":
            return home
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise InputError(f"--device must be cpu, cuda or cuda:N; got {str(device)!r}.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no GPU {str(device)!r} here. Use --device cpu.")
    return torch.device(device)
