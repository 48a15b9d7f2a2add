"""Photon counts as the fitted methods need them: cropped, but with their statistics intact."""

import dataclasses
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nloskit.core.capture import Capture


@dataclass(frozen=True, kw_only=True, eq=False)
class Counts:
    """Aligned histograms ``(n, t)`` whose noise is that of counting photons.

    The expected value of a `recorded` bin is the scene's return plus `background`.
    """

    capture: Capture  #: One scan axis, valid points only; its `response` is on these bins.
    background: Tensor  #: ``(n, t)``, photons.
    recorded: Tensor  #: ``(n, t)``: False where the detector was off or the light was gated.
    unit: float  #: The original capture's value of one photon.
    falloff: float  #: As chosen by the preparation.
    period: float  #: Of the finest detail in time that stands above the noise, in metres.

    @property
    def histograms(self) -> Tensor:
        return self.capture.histograms

    @property
    def photons(self) -> float:
        """Mean photons from the scene per histogram."""
        return float(((self.histograms - self.background) * self.recorded).sum(-1).mean())

    def select(self, rows: Tensor) -> "Counts":
        """Return some of the histograms."""
        return dataclasses.replace(
            self,
            capture=self.capture.select(rows.cpu()),
            background=self.background[rows],
            recorded=self.recorded[rows],
        )

    def thinned(self, most: int) -> "Counts":
        """Return at most that many histograms, spread over the scan; the same every time."""
        return self if len(self.histograms) <= most else self.split(most / len(self.histograms))[1]

    def split(self, share: float = 0.2) -> tuple["Counts", "Counts"]:
        """Return the histograms to fit and a `share` to withhold; the same every time."""
        order = torch.randperm(len(self.histograms), generator=torch.Generator().manual_seed(0))
        n_withheld = max(1, round(share * len(order)))
        return self.select(order[n_withheld:].sort().values), self.select(
            order[:n_withheld].sort().values
        )

    def misfit(self, signal: Tensor) -> Tensor:
        """Return each histogram's deviance from a predicted return, allowing it its own gain."""
        signal = signal.clamp(min=0) * self.recorded
        wanted = ((self.histograms - self.background) * self.recorded).sum(-1, keepdim=True)
        signal = signal * (wanted.clamp(min=0) / signal.sum(-1, keepdim=True).clamp(min=1e-6))
        return (poisson_deviance(self.histograms, signal + self.background) * self.recorded).sum(-1)


def poisson_deviance(counts: Tensor, expected: Tensor, floor: float = 0.01) -> Tensor:
    """Return the deviance of each bin. `floor` photons are added to both, so that it is finite."""
    counts, expected = counts + floor, expected.clamp(min=0) + floor
    return 2 * (expected - counts + counts * (counts / expected).log())


def is_worse(misfit: Tensor, other: Tensor, errors: float, share: float) -> bool:
    """Tell whether `misfit` exceeds `other` by that many standard errors and by that share."""
    gap = misfit - other
    return bool(
        gap.mean() > max(errors * gap.std(correction=0) / math.sqrt(len(gap)), share * other.mean())
    )
