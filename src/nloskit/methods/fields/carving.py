"""Space that must be empty, because light from it would have come back before the first photon."""

import math

import torch
from torch import Tensor

from nloskit.methods.fields.grids import Box
from nloskit.physics.banded import Banded, gaussian, smoothing
from nloskit.prepare.counts import Counts

_MOST_VOTERS = 256
_SLACK = 0.01  # Share of the scan points that may have seen their first return too late.
_DEVIATIONS = 4.0
_FAINT = 0.01  # Share of a histogram's peak.


def lit_bins(counts: Counts) -> Tensor:
    """Return ``(n, t)``: True where the scene's return stands clear of the background."""
    blur = Banded(smoothing(1.0, counts.capture.n_bins)).to(counts.histograms)
    signal = blur((counts.histograms - counts.background) * counts.recorded)
    noise = (counts.background * float((gaussian(1.0) ** 2).sum())).sqrt()
    return signal > torch.maximum(_DEVIATIONS * noise, _FAINT * signal.amax(1, True))


def carve(counts: Counts, box: Box, spared: Tensor) -> Tensor:
    """Return for each voxel a lower bound on its distance from the scene, in metres.

    The scan must be confocal. The bound is 0 wherever there may be a surface, and at the points
    `spared` ``(n, 3)``: a part can be too dim for any one histogram and still show in all together.
    """
    counts = counts.thinned(_MOST_VOTERS)
    capture, lit = counts.capture, lit_bins(counts)
    first = capture.start + lit.byte().argmax(1) * capture.bin_length
    # A dim start is noticed late, by up to the width of the finest detail in time.
    radii = ((first - counts.period) / 2 - box.pitch) * lit.any(1)
    vetoes = torch.zeros_like(box.centres[:, 0])
    x, y, z = (axis.to(vetoes) for axis in box.grid.axes())
    for (a, b, c), radius in zip(capture.layout.sensor.tolist(), radii.tolist(), strict=True):
        room = max(radius, 0) ** 2 - (x[:, None] - a) ** 2 - (y - b) ** 2
        vetoes += ((z - c) ** 2 < room[..., None]).flatten()
    possible = vetoes <= vetoes.min() + math.ceil(_SLACK * len(radii))
    return box.distance_to(possible.view(box.grid.shape) | box.holding(spared))
