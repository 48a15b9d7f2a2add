"""Digests of everything that a score depends on, so that a stale run is never reused."""

import dataclasses
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

_PACKAGE = Path(__file__).parents[2]
_NO_BEARING_ON_SCORES = {"cli", "view", "__pycache__"}


def fingerprint(*values: Any) -> str:
    """Return a digest of the contents of records, arrays, files and plain values."""
    digest = hashlib.sha256()

    def add(value: Any) -> None:
        if dataclasses.is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, dict):
            value = sorted(value.items())
        if isinstance(value, torch.Tensor):
            value = value.numpy(force=True)
        if isinstance(value, list | tuple):
            for item in (len(value), *value):
                add(item)
        elif isinstance(value, np.ndarray):
            add((value.shape, value.dtype))
            digest.update(np.ascontiguousarray(value).data)
        elif isinstance(value, Path) and value.is_file():
            add(np.fromfile(value, np.uint8))
        else:
            digest.update(f"{value!r};".encode())

    add(values)
    return digest.hexdigest()[:24]


@cache
def package_fingerprint() -> str:
    """Return a digest of this package's code and weights, which change within a version."""
    files = [
        path
        for path in sorted(_PACKAGE.rglob("*.*"))
        if not _NO_BEARING_ON_SCORES.intersection(path.relative_to(_PACKAGE).parts)
    ]
    return fingerprint(files, torch.__version__, np.__version__)
