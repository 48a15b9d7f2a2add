"""TIFF stacks."""

import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tifffile

from nloskit.io.containers.base import Container, Variable, damaged


def _refuse(record: logging.LogRecord) -> bool:
    # tifffile only logs a broken chain of pages, and would return the stack without its end.
    if record.levelno >= logging.ERROR:
        raise damaged(record.getMessage())
    return False


def open_file(path: Path, cleanup: ExitStack) -> Container:
    tifffile.logger().addFilter(_refuse)
    cleanup.callback(tifffile.logger().removeFilter, _refuse)
    file = cleanup.enter_context(tifffile.TiffFile(path))
    series = file.series
    if len(series) > 1 and len({part.shape for part in series}) == 1 and series[0].ndim == 2:
        # Pages that were appended one at a time.
        shape = (len(series), *series[0].shape)
        stack = Variable(
            "stack", shape, series[0].dtype, lambda: np.stack([part.asarray() for part in series])
        )
        return Container(path, "tiff", {"stack": stack})
    variables = [
        Variable(f"stack{index or ''}", tuple(part.shape), part.dtype, part.asarray)
        for index, part in enumerate(series)
    ]
    return Container(path, "tiff", {variable.name: variable for variable in variables})
