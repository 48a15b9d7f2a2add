"""What every metric does to its input."""

from typing import Any

import numpy as np
import torch

from nloskit.core.errors import InputError
from nloskit.core.tensors import as_real


def floats(values: Any) -> np.ndarray:
    """Return an array or a tensor as float64, so that no integer difference wraps round."""
    return as_real(values, "An array to score", torch.float64).detach().cpu().numpy()


def pair(estimate: Any, truth: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return both as float64. Shapes must agree: broadcasting would hide a mistake."""
    estimate, truth = floats(estimate), floats(truth)
    if estimate.shape != truth.shape or not truth.size:
        raise InputError(
            f"The estimate and the truth need one shape, not empty; got {estimate.shape} and "
            f"{truth.shape}. For results on different grids, use metrics.score."
        )
    return estimate, truth
