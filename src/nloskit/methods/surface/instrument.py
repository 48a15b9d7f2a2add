"""All that stands between a rendered scene and the counts, estimated along with the scene."""

import math

import torch
from torch import Tensor, nn

from nloskit.core.capture import Capture
from nloskit.physics.spectral import padded_length
from nloskit.prepare.counts import Counts

_FEATURES = 11
_CLUTTER_KNOTS = 14
_CLIPPED_EXCESS = 0.25  # One wild scan point must not loosen the gains of all the others.


class Instrument(nn.Module):
    """Timing response with a tail, gain over the wall, and stray light."""

    gain: Tensor  #: Coefficients of `features`; solved for, not descended on.

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        capture = counts.capture
        self.bin_length, self.measured = capture.bin_length, capture.response
        jitter = max(counts.period / 8, self.bin_length / 2) * (1 if self.measured is None else 0.3)
        # Logarithms of the core's deviation and the tail's length in metres; the tail's log-odds.
        self.timing = nn.Parameter(torch.tensor([math.log(jitter), math.log(4 * jitter), -2.0]))
        # For each knot in time, the coefficients of `features` in the logarithm of stray light.
        self.clutter = nn.Parameter(torch.zeros(_FEATURES, _CLUTTER_KNOTS))
        self.knots = torch.linspace(capture.start, capture.end, _CLUTTER_KNOTS, dtype=torch.float64)
        self.mean_rate = max(counts.photons, 1e-3) / (capture.end - capture.start)
        low, high = capture.layout.bounds
        self.middle, self.radius = (low + high)[:2] / 2, max(capture.wall_size) / 2 or 1.0
        self.register_buffer("gain", torch.zeros(_FEATURES))
        self.scatter = 0.01  #: Variance of the gain from one scan point to the next.
        self.to(counts.histograms.device)

    def features(self, capture: Capture) -> Tensor:
        """Return the terms ``(n, k)`` that add up to the logarithm of each pair's smooth gain."""
        terms = [torch.ones(capture.layout.n_pairs, dtype=torch.float64)]
        for spots in (capture.layout.laser, capture.layout.sensor):
            x, y = ((spots[:, :2] - self.middle) / self.radius).clamp(-1.5, 1.5).T
            terms += [x, y, x * x, y * y, x * y]
        return torch.stack(terms, 1).to(self.gain)

    def smooth_gain(self, features: Tensor) -> Tensor:
        return (features @ self.gain).exp()[:, None]

    def stray_light(self, features: Tensor, spreading: Tensor) -> Tensor:
        """Return the photons ``(n, t)`` that no surface sent, smooth in time and over the wall."""
        return (features @ self.clutter - 5).clamp(max=3).exp() @ spreading

    def stray_cost(self) -> Tensor:
        """Return the prior's cost for stray light that differs over the wall."""
        return 3 * self.clutter[1:].square().sum()

    def spreading(self, capture: Capture) -> Tensor:
        """Return the matrix ``(knot, t)`` that spreads stray light over the bins of `capture`."""
        distance = (capture.paths - self.knots[:, None]).abs() / (self.knots[1] - self.knots[0])
        return ((1 - distance).clamp(min=0) * self.mean_rate * capture.bin_length).to(self.gain)

    @torch.no_grad()
    def calibrate(
        self, features: Tensor, rendered: Tensor, wanted: Tensor, noise: Tensor
    ) -> Tensor:
        """Update the gains so that `rendered` totals ``(n, 1)`` match `wanted` ones; return them.

        `noise` is the variance of `wanted`.
        """
        expected = rendered * self.smooth_gain(features)
        self.gain[0] += (wanted.sum() / expected.sum().clamp(min=1e-30)).log()
        expected = (rendered * self.smooth_gain(features)).clamp(min=1e-3)
        excess, variance = wanted / expected - 1, noise / expected**2
        weighted = features / (variance + self.scatter)
        ridge = torch.eye(len(self.gain), device=features.device).mul_(2)
        ridge[0, 0] = 1e-6
        slope = weighted.T @ excess.clamp(-1, 1)[:, 0] - ridge @ self.gain
        self.gain += 0.5 * torch.linalg.solve(weighted.T @ features + ridge, slope)
        unexplained = float((excess**2 - variance).clamp(-_CLIPPED_EXCESS, _CLIPPED_EXCESS).mean())
        self.scatter += 0.1 * (max(unexplained, 1e-5) - self.scatter)
        return self.own_gains(features, rendered, wanted, noise)

    @torch.no_grad()
    def own_gains(
        self, features: Tensor, rendered: Tensor, wanted: Tensor, noise: Tensor
    ) -> Tensor:
        """Return each pair's gain: the smooth one, moved as far as its own total can be trusted."""
        smooth = self.smooth_gain(features)
        expected = (rendered * smooth).clamp(min=1e-3)
        trust = self.scatter / (self.scatter + noise / expected**2)
        return smooth * (1 + trust * (wanted / expected - 1)).clamp(0.02, 50)

    def blur(self, histograms: Tensor, bin_length: float) -> Tensor:
        """Apply the timing response to ``(n, t)``."""
        n_bins = histograms.shape[-1]
        n_fft = padded_length(n_bins + max(32, n_bins // 2))
        turns = 2 * math.pi * torch.fft.rfftfreq(n_fft, device=histograms.device)
        (deviation, length), share = self.timing[:2].exp() / bin_length, self.timing[2].sigmoid()
        # These are the discrete Gaussian and exponential; the continuous ones would ring.
        core = torch.exp((torch.cos(turns) - 1) * deviation**2)
        ratio = torch.exp(-1 / length.clamp(max=n_bins / 8))
        transfer = core * (1 - share + share * (1 - ratio) / (1 - ratio * torch.exp(-1j * turns)))
        if self.measured is not None:
            lags = torch.arange(len(self.measured)) - self.measured.argmax()
            waves = torch.exp(
                -1j * turns[:, None] * (lags * self.bin_length / bin_length).to(turns)
            )
            transfer = transfer * (waves @ (self.measured / self.measured.sum()).to(waves))
        return torch.fft.irfft(torch.fft.rfft(histograms, n_fft) * transfer)[:, :n_bins]

    def describe(self) -> list[str]:
        deviation, length = (1e3 * self.timing.detach()[:2].exp()).tolist()
        share = float(self.timing.detach()[2].sigmoid())
        return [
            f"response: {deviation:.2g} mm deviation, {share:.0%} in a tail of {length:.0f} mm",
            f"gain: smooth over the wall, and {self.scatter**0.5:.0%} from point to point",
        ]
