"""Measure the hidden scene's return: its bandwidth and its noise."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Spectrum:
    """Mean temporal power spectrum of some histograms, split into signal and white noise."""

    frequencies: Tensor  #: Cycles per metre of path.
    signal: Tensor
    noise: float

    @classmethod
    def of(cls, histograms: Tensor, bin_length: float) -> "Spectrum":
        n_bins = histograms.shape[-1]
        ramp = torch.arange(0.5, n_bins, device=histograms.device) / max(4, n_bins / 12)
        taper = torch.sin(math.pi / 2 * torch.minimum(ramp, ramp.flip(0)).clamp(max=1)) ** 2
        scaled = histograms * (taper / histograms.abs().max().clamp(min=1e-30))
        power = torch.view_as_real(torch.fft.rfft(scaled)).square().sum(-1).mean(0).double().cpu()
        noise = float(power[3 * len(power) // 4 :].median())
        width = len(power) // 40 * 2 + 1
        smooth = torch.avg_pool1d(power[None], width, 1, width // 2, count_include_pad=False)[0]
        frequencies = torch.fft.rfftfreq(n_bins, bin_length, dtype=torch.float64)
        return cls(frequencies, smooth - noise, noise)

    @property
    def ratio(self) -> float:
        """Power of the signal over that of the noise."""
        return max(float(self.signal.mean()), 0.0) / max(self.noise, 1e-30)

    def shortest_period(self, share_of_noise: float) -> float:
        """Return the period, in metres, at which the signal sinks to that share of the noise."""
        faint = (self.signal[1:] <= share_of_noise * self.noise).nonzero()
        return 1 / float(self.frequencies[int(faint[0]) + 1 if len(faint) else -1])
