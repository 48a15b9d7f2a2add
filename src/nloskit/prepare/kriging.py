"""Interpolate noisy values between scan points, as smoothly as leaving each one out calls for."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from nloskit.core.layout import Layout
from nloskit.physics.banded import Banded, smoothing
from nloskit.prepare.counts import poisson_deviance
from nloskit.prepare.fill import places_of

_MOST_POINTS = 1500
_LENGTHS = (1.5, 5.0)  # Of the correlation, in scan spacings.
_NUGGETS = (0.01, 0.1, 1.0, 10.0, 1e3)  # Variance of the noise over that of the field.
_BLURS = (0.0, 1.5, 6.0, 24.0)  # In bins.


class Kriging:
    """Gaussian-process regression from the pairs of one layout to those of another."""

    def __init__(self, known: Layout, wanted: Layout, device: torch.device) -> None:
        order = torch.randperm(known.n_pairs, generator=torch.Generator().manual_seed(0))
        self.rows = order[:_MOST_POINTS].to(device)
        here, there = (torch.from_numpy(places_of(layout)).to(device) for layout in (known, wanted))
        scale = known.spacing * math.sqrt(known.n_pairs / len(self.rows)) or 1.0
        self.within = torch.cdist(here[self.rows], here[self.rows]) / scale
        self.across = torch.cdist(there, here[self.rows]).float() / scale
        self.factors = {
            length: torch.linalg.eigh(_matern(self.within, length)) for length in _LENGTHS
        }

    def values(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return `values` ``(n, 1)`` as their neighbours predict them, and at the wanted pairs."""
        used = values[self.rows]
        length, weights, blind = min(
            self._fits(used), key=lambda fit: float((fit[2] - used).square().sum())
        )
        return values.index_copy(0, self.rows, blind), used.mean(0) + _matern(
            self.across, length
        ) @ weights

    def counts(self, counts: Tensor, explained: Tensor) -> Tensor:
        """Interpolate ``counts - explained`` ``(n, t)``, choosing the smoothness for each time."""
        counts, explained, n_bins = counts[self.rows], explained[self.rows], counts.shape[-1]
        pool = Banded(smoothing(max(1.0, n_bins / 256), n_bins))
        lowest = counts.new_full((n_bins,), math.inf)
        mean, weights, lengths = (
            torch.zeros_like(lowest),
            torch.zeros_like(counts),
            torch.zeros_like(lowest),
        )
        for blur in _BLURS:
            rest = (
                Banded(smoothing(blur, n_bins))(counts - explained) if blur else counts - explained
            )
            for length, fit, blind in self._fits(rest):
                cost = pool(poisson_deviance(counts.clamp(min=0), explained + blind).sum(0))
                better = cost < lowest
                lowest[better], mean[better], lengths[better] = (
                    cost[better],
                    rest.mean(0)[better],
                    length,
                )
                weights[:, better] = fit[:, better]
        field = sum(_matern(self.across, n) @ (weights * (lengths == n)) for n in _LENGTHS)
        # Noise must not push a steady background to zero.
        return torch.where(
            mean > 0, (mean + field).clamp(min=0.1 * mean - explained.mean(0)), mean + field
        )

    def _fits(self, values: Tensor) -> Iterator[tuple[float, Tensor, Tensor]]:
        """Yield a length, kernel weights, and each row as predicted without it."""
        n, centred = len(values), values - values.mean(0)
        for length, nugget in itertools.product(_LENGTHS, _NUGGETS):
            eigenvalues, vectors = (part.to(values) for part in self.factors[length])
            inverse = 1 / (eigenvalues.clamp(min=0) + nugget)
            weights = vectors @ (inverse[:, None] * (vectors.T @ centred))
            # The factor undoes each row's own share in the mean.
            error = weights / (vectors.square() @ inverse)[:, None] * (n / max(n - 1, 1))
            yield length, weights, values - error


def _matern(distance: Tensor, length: float) -> Tensor:
    scaled = math.sqrt(3) * distance / length
    return (1 + scaled) * torch.exp(-scaled)
