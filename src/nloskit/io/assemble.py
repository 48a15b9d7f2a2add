"""Read a draft's histograms into a `Capture`: one pass, slab by slab, into their final order."""

import math
from typing import Any

import numpy as np
import torch

from nloskit.core.capture import PER_HISTOGRAM, Capture
from nloskit.core.errors import InputError
from nloskit.core.memory import require_memory
from nloskit.io.containers.base import Variable, decoding
from nloskit.io.draft import Draft
from nloskit.io.settings import Settings

_SLAB = 2**18  # Values: small enough to be transposed within the cache.
_READ_LESS = "Read less with --stride N or --keep-bins FIRST,END."


def require_room(source: Variable, settings: Settings) -> None:
    """Refuse histograms that cannot fit, before a reader builds geometry to match them."""
    if not source.partial:
        source.require_room("Save it as HDF5, MAT v7.3 or .npy, then use --stride or --keep-bins.")
    elif not settings.has("stride", "keep_bins"):
        source.require_room(_READ_LESS, itemsize=4)


def assemble(draft: Draft, settings: Settings) -> Capture:
    fields = dict(draft.fields)
    stride, bins = settings.get("stride", 1), _bins(draft, settings)
    fields["start"] = fields.get("start", 0.0) + bins.start * fields["bin_length"]
    shape = tuple(len(range(0, n, stride)) for n in draft.scan_shape)
    if stride > 1:
        _rearrange(fields, draft.scan_shape, (slice(None, None, stride),) * len(shape))
        settings.notes.append(f"Read one scan point in {stride} along each axis.")
    flips, is_swapped = (None, False) if draft.is_own else _orientation(fields, shape)
    if flips:
        _rearrange(fields, shape, flips, is_swapped)

    with decoding():
        stored = draft.source.fetch()
    dtype = _exact_type(stored)
    final = (*(shape[::-1] if is_swapped else shape), bins.stop - bins.start)
    require_memory(math.prod(final) * dtype.itemsize, f"Reading {draft.source}", _READ_LESS)
    if hasattr(stored, "id") and not stored.is_virtual and stored.id.get_storage_size() == 0:
        raise _no_signal(draft)
    transients = np.empty(final, dtype)
    view = transients.swapaxes(0, 1) if is_swapped else transients
    index = [
        slice(None) if a in draft.summed else slice(0, n, stride)
        for a, n in enumerate(draft.source.shape)
    ]
    index[draft.time_axis] = bins
    _fill(view[flips] if flips else view, draft, stored, index)
    if not draft.is_own and not _has_signal(transients):
        raise _no_signal(draft)
    fields["notes"] = (*fields.get("notes", ()), *settings.notes)
    return Capture(transients=torch.from_numpy(transients), **fields)


def _bins(draft: Draft, settings: Settings) -> slice:
    first, end = settings.get("keep_bins", (0, draft.n_bins))
    if settings.has("keep_bins"):
        if not first + 2 <= end <= draft.n_bins:
            raise InputError(f"--keep-bins must keep at least two of the bins 0,{draft.n_bins}.")
        settings.notes.append(f"Read bins {first} to {end - 1} of {draft.n_bins}.")
    return slice(first, end, 1)


def _orientation(fields: dict[str, Any], shape: tuple[int, ...]) -> tuple[Any, bool]:
    """Return the flips, and whether to swap axes after them, that make a 2D scan ascend in x, y."""
    if len(shape) != 2 or min(shape) < 2:
        return None, False
    spots = np.broadcast_to(fields["laser"] + fields["sensor"], (*shape, 3))
    runs = np.stack([(spots[-1] - spots[0]).mean(0), (spots[:, -1] - spots[:, 0]).mean(0)])
    is_swapped = bool(abs(runs[0, 1]) + abs(runs[1, 0]) > abs(runs[0, 0]) + abs(runs[1, 1]))
    along = (runs[0, 1], runs[1, 0]) if is_swapped else (runs[0, 0], runs[1, 1])
    return tuple(slice(None, None, -1 if run < 0 else 1) for run in along), is_swapped


def _rearrange(
    fields: dict[str, Any], shape: tuple[int, ...], index: Any, swap: bool = False
) -> None:
    for name, entry in PER_HISTOGRAM.items():
        if fields.get(name) is not None and np.ndim(fields[name]) > len(entry):
            values = np.broadcast_to(fields[name], (*shape, *entry))[index]
            fields[name] = values.swapaxes(0, 1) if swap else values


def _exact_type(stored: Any) -> np.dtype[Any]:
    """Return float32 if it holds every value, else float64."""
    if stored.dtype.kind not in "biuf":
        raise InputError(f"The histograms must be real numbers over time; got {stored.dtype}.")
    is_wide = stored.dtype.itemsize > (4 if stored.dtype.kind == "f" else 2)
    if is_wide and stored.dtype.kind != "f" and isinstance(stored, np.ndarray):
        is_wide = max(int(stored.max()), -int(stored.min())) > 2**24
    return np.dtype(np.float64 if is_wide else np.float32)


def _fill(target: np.ndarray, draft: Draft, stored: Any, index: list[slice]) -> None:
    """Copy ``stored[index]`` into `target`, whose axes are the scan's and then time."""
    order = [*draft.scan_axes, draft.time_axis]
    is_reversed = draft.source.transposed
    if isinstance(stored, np.ndarray) and np.isfortran(stored):
        stored, is_reversed = stored.T, not is_reversed
    step = -1 if is_reversed else 1
    axis = max(order) if is_reversed else min(order)  # The slowest in the file.
    target_axis, picked = order.index(axis), index[axis]
    length = target.shape[target_axis]
    # Whole chunks, so that none is decompressed twice; whole cache lines when transposing.
    chunk = (getattr(stored, "chunks", None) or [1] * len(index))[::step][axis]
    rows = max(_SLAB * length // target.size, 32 if axis == draft.time_axis else 1)
    rows = math.ceil(rows / chunk) * chunk
    for first in range(0, length, rows):
        part = range(picked.start, picked.stop, picked.step)[first : first + rows]
        index[axis] = slice(part.start, part.stop, part.step)
        with decoding():
            slab = np.asarray(stored[tuple(index[::step])])
        slab = (slab.T if is_reversed else slab).transpose(*draft.summed, *order)
        if draft.summed:
            slab = slab.sum(tuple(range(len(draft.summed))), dtype=target.dtype)
        target[(slice(None),) * target_axis + (slice(first, first + rows),)] = slab


def _has_signal(transients: np.ndarray) -> bool:
    parts = np.array_split(transients.reshape(-1), transients.size // _SLAB + 1)
    return any((np.isfinite(part) & (part != 0)).any() for part in parts)


def _no_signal(draft: Draft) -> InputError:
    return InputError(
        f"{draft.source} is all zeros or NaN: there is no signal. Check the export, or --variable."
    )
