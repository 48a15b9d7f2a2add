"""PicoQuant's time-tagged photons, as one stack of histograms for each detector channel."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable, damaged

_RECORD_BYTES = 4


def open_file(path: Path, cleanup: ExitStack) -> Container:
    try:
        import ptufile
    except ImportError:
        raise InputError("PicoQuant files need ptufile: pip install ptufile.") from None
    file = cleanup.enter_context(ptufile.PtuFile(path, trimdims="T"))
    if mode := _unreadable_mode(file):
        raise InputError(
            f"This PicoQuant file is in {mode} mode; only T3 image mode, with line markers, is "
            "read. Make a histogram for each scan point, and save them as .npy."
        )
    if file.record_offset + file.number_records * _RECORD_BYTES > path.stat().st_size:
        raise damaged(f"it lacks some of its {file.number_records:,} records")
    # The laser's period sets the bin count, so that repeats of a scan have one shape.
    n_bins = min(file.number_bins_in_period, file.number_bins_max)
    shape = (file.lines_in_frame, file.pixels_in_line, n_bins)
    variables = {
        f"channel{channel}": Variable(
            f"channel{channel}", shape, np.dtype(np.uint32), partial(_decode, file, channel, n_bins)
        )
        for channel in file.active_channels
    }
    variables["bin_ps"] = Variable.of("bin_ps", file.tcspc_resolution * 1e12)
    variables["frames"] = Variable.of("frames", file.shape[0])
    return Container(path, "ptu", variables)


def _unreadable_mode(file: Any) -> str | None:
    if not file.is_t3:
        return "T2" if file.tags["Measurement_Mode"] == 2 else "histogram"
    if not file.is_image:
        return "T3 line" if file.measurement_ndim == 2 else "T3 point"
    return "bidirectional sinusoidal" if file.is_bidirectional and file.is_sinusoidal else None


def _decode(file: Any, channel: int, n_bins: int) -> np.ndarray:
    return file.decode_image(frame=-1, channel=channel, dtime=n_bins, dtype=np.uint32)[0, :, :, 0]
