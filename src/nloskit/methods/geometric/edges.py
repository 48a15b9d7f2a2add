"""Find the discontinuities of histograms, to a fraction of a bin."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nloskit.prepare.counts import Counts

_SCALES = (0.8, 1.1, 1.6, 2.2, 3.2, 4.5, 6.4, 9.0, 13.0)  # Deviations of the filter, in bins.
_CLEAR = 10  # Noise deviations by which a histogram's best edge should stand out.
_FAINTEST = 3.0  # Noise deviations. False edges this strong are common, but form no branch.
_WEAKEST = 0.01  # Share of a histogram's steepest slope.
_MOST_EDGES = 6  # Of each sign, in one histogram.
_SAMPLE = 256
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class Edges:
    """Each histogram's rises and falls, ``(2, n, k)``. Unused places hold an infinite path."""

    paths: np.ndarray  #: Metres.
    errors: np.ndarray  #: Standard error of each path, in metres.
    width: float  #: Deviation of a sharp step's blur, the filter's included, in metres.


def find_edges(counts: Counts) -> Edges:
    """Locate the sharp extremes of each histogram's slope."""
    arrays = [a.numpy(force=True) for a in (counts.histograms, counts.background, counts.recorded)]
    n, n_bins = arrays[0].shape
    scale, width = _choose_scale([a[:: n // _SAMPLE | 1] for a in arrays])
    found = np.full((2, 2, n, _MOST_EDGES), np.inf)
    size = max(1, _BLOCK // n_bins)
    for first in range(0, n, size):
        block = slice(first, first + size)
        slope, noise = _slope([a[block] for a in arrays], scale)
        for side, sign in enumerate((1, -1)):
            rows, bins, errors = _extremes(sign * slope, noise, width, sign)
            order = np.lexsort((errors, rows))
            rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
            kept = rank < _MOST_EDGES
            found[:, side, first + rows[kept], rank[kept]] = bins[order[kept]], errors[order[kept]]
    start, length = counts.capture.start, counts.capture.bin_length
    return Edges(start + (found[0] + 0.5) * length, found[1] * length, width * length)


def _slope(arrays: list[np.ndarray], scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed slope of the scene's return, and its deviation under photon noise."""
    histograms, background, recorded = arrays
    offsets = np.arange(-math.ceil(3.5 * scale), math.ceil(3.5 * scale) + 1)
    kernel = offsets * np.exp(-0.5 * (offsets / scale) ** 2)
    slope = ndimage.correlate1d(histograms - background, kernel, mode="nearest")
    variance = ndimage.correlate1d(histograms, kernel**2, mode="nearest")
    if not recorded.all():  # A gate that opens or closes is no edge of the scene.
        slope *= ndimage.minimum_filter1d(recorded, len(kernel))
    return slope, np.sqrt(variance + float(kernel.max()) ** 2)


def _choose_scale(arrays: list[np.ndarray]) -> tuple[float, float]:
    """Return the narrowest filter that shows edges clearly, and their width, both in bins."""
    best = -math.inf
    for scale in _SCALES:
        slope, noise = _slope(arrays, scale)
        slope = np.abs(slope)
        clarity = float(np.quantile((slope / noise).max(-1), 0.6))
        # Once the filter is wider than the edges, widening it gains little.
        if clarity < 1.05 * best and best > 2 * _FAINTEST:
            break
        best, chosen = clarity, (scale, slope)
        if clarity > _CLEAR:
            break
    scale, slope = chosen
    widths = _vertex(slope, np.arange(len(slope)), slope[:, 1:-1].argmax(-1) + 1)[1]
    return scale, float(np.clip(np.median(widths), scale, 4 * scale))


def _vertex(slope: np.ndarray, rows: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle and deviation, in bins, of the Gaussian through each peak's three bins."""
    floor = 0.01 * np.abs(slope[rows, bins]) + 1e-20
    before, peak, after = (np.log(np.maximum(slope[rows, bins + k], floor)) for k in (-1, 0, 1))
    bend = np.maximum(2 * peak - before - after, 1e-6)
    return bins + np.clip((after - before) / (2 * bend), -0.5, 0.5), bend**-0.5


def _extremes(
    slope: np.ndarray, noise: np.ndarray, width: float, sign: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, place and standard error, in bins, of each sharp peak of `slope`."""
    inner, steepest = slope[:, 1:-1], np.abs(slope).max(-1, keepdims=True)
    peaks = (inner > slope[:, :-2]) & (inner >= slope[:, 2:])
    rows, bins = np.nonzero(
        peaks & (inner > np.maximum(_FAINTEST * noise[:, 1:-1], _WEAKEST * steepest))
    )
    bins += 1
    height, steps = slope[rows, bins], np.arange(1, math.ceil(3.5 * width) + 1)
    # The lit side of an edge follows a rise and precedes a fall.
    lit, dark = (
        slope[rows[:, None], np.clip(bins[:, None] + way * steps, 0, slope.shape[1] - 1)].min(-1)
        for way in (sign, -sign)
    )
    rebound = np.clip(-lit / height, 0, 1)
    # A smooth swell has no dip on one side. A spike rises and falls, but is one path.
    sharp = (np.maximum(lit, dark) < 0.6 * height) & ((sign > 0) | (rebound < 0.7))
    # A spike's steepest point comes one width before its middle; a step's is its middle.
    places = _vertex(slope, rows, bins)[0] + sign * width * rebound**2
    errors = width * np.hypot(noise[rows, bins] / height, 0.05)
    return rows[sharp], places[sharp], errors[sharp]
