"""Read the mean histogram: its floor, the wall's own return, and where the signal lies."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nloskit.core.capture import Capture

_CELL = 0.02  # Metres of path that a detector typically resolves.
_BROAD = 9  # Faint light that lasts this many times longer than the smoothing also counts.
_MOST = 0.6  # Share of the histograms.
_FAINTEST = 0.005  # Share of the peak, after undoing r^2, below which light is not signal.


def recording(histograms: Tensor) -> Tensor:
    """Return where the detector was surely on: between each histogram's first and last count.

    Leaving out those two counts keeps the mean of sparse counts unbiased.
    """
    lit = (histograms != 0).view(torch.uint8)
    bins = torch.arange(lit.shape[-1], device=lit.device)
    first, last = lit.argmax(-1, keepdim=True), bins[-1] - lit.flip(-1).argmax(-1, keepdim=True)
    return (bins > first) & (bins < last) & lit.any(-1, keepdim=True).bool()


@dataclass(frozen=True, eq=False)
class Profile:
    """The smoothed mean of a capture's histograms. Arrays have one entry a bin."""

    paths: NDArray
    mean: NDArray
    error: NDArray  #: Standard error of `mean`.
    above: NDArray  #: `mean` without the background of the histograms that were recording.
    floor: float  #: Background per bin; 0 if the mean never levels off.
    noise: float  #: Deviation of one histogram's background, averaged over 2 cm of path.
    quiet: NDArray  #: Bins that hold nothing but background.
    gated: bool  #: Whether a long silence in a histogram means that its gate was closed.

    @classmethod
    def of(cls, capture: Capture, sample: Tensor) -> "Profile":
        """Measure `sample`, some valid rows of the capture's histograms."""
        active = recording(sample)
        width = _width(capture.n_bins)
        on = _smooth(active.sum(0, dtype=torch.int32).double().cpu().numpy(), width) / len(sample)
        total = sample.sum(0).double().cpu().numpy()
        inner = _smooth((sample * active).sum(0).double().cpu().numpy(), width)
        mean = _smooth(total, width) / len(sample)
        # Second differences see noise but not the signal's slope.
        roughness = np.convolve(np.pad(total, 1, "edge"), [1, -2, 1], "valid") ** 2 / 6
        error = np.sqrt(_running(np.median, roughness, 31) / 0.455 / width) / len(sample)
        # Where gates open at different times, count only the histograms that are recording.
        level = np.where(on > _MOST, inner / len(sample) / on.clip(_MOST), np.inf)
        quiet, lit = _plateau(level, error), total != 0
        abrupt, lasting = zip(
            *(_end(lit[::side], on[::side], width) for side in (1, -1)), strict=True
        )
        gated = (
            any(lasting)
            and quiet.any()
            and _is_even(sample, active, torch.from_numpy(quiet).to(active))
        )
        if not gated:
            # Then the silences are not gates: the background is sparse, uneven, or absent.
            level = np.where((lit.cumsum() > 0) & (lit[::-1].cumsum()[::-1] > 0), mean, np.inf)
            quiet = _plateau(level, error) & all(abrupt)
        floor = float(level[quiet].mean()) if quiet.any() else 0.0
        deviation = float(np.median(error[quiet])) if quiet.any() else 0.0
        noise = deviation * math.sqrt(width * len(sample) * min(1, capture.bin_length / _CELL))
        above = inner / len(sample) - floor * on if floor else mean
        return cls(capture.paths.numpy(), mean, error, above, floor, noise, quiet, bool(gated))

    def gate(self, zone: float) -> int:
        """Return the first bin after the wall's own return and its tail; 0 if there is none.

        A return that peaks before the path `zone` is taken to be the wall's.
        """
        peak, opens = int(self.mean.argmax()), int((self.mean != 0).argmax())
        if self.paths[peak] > zone:
            head = self.mean[opens : opens + max(8, len(self.mean) // 20)]
            # Background that starts late was gated already, and may start on the tail.
            gated = (
                opens > 0 and 0.01 * head.max() < self.floor and head.max() < self.mean[peak] / 4
            )
            peak = opens + int(head.argmax())
            if self.paths[peak] > zone and not gated:
                return 0
        tail = self.mean[peak:]
        lowest = np.minimum.accumulate(tail)
        rise = np.where(tail - lowest > 6 * self.error[peak:], tail - lowest, 0)
        if not rise.any():
            return peak + int((tail - tail.min() <= 0.01 * (tail[0] - tail.min())).argmax())
        # Echoes in the optics make small bumps on the tail; they are not the scene.
        weighted = rise * self.paths[peak:] ** 2
        scene = int(((weighted > 0.1 * weighted.max()) | (rise > abs(lowest))).argmax())
        valley = tail[: scene + 1]
        if tail[0] - valley.min() < max(0.3 * tail[0], 8 * self.error[peak]):
            return 0
        return peak + int(
            (valley <= valley.min() + 2 * self.error[peak : peak + scene + 1]).argmax()
        )

    def excess(self, gate: int) -> NDArray:
        """Return the mean without its floor, and zero before bin `gate`."""
        return np.where(np.arange(len(self.mean)) < gate, 0, self.above)

    def falloff(self, first: int, end: int) -> float:
        """Return the steepest falloff, from 4 down to 2, that can be undone in those bins.

        Undoing too much shows: far objects and the noise behind them outshine the nearest.
        """
        level, paths = self.excess(first)[first:end], self.paths[first:end]
        crest = (level >= 0.3 * level.max()) & (level >= 0.95 * _running(np.max, level, 15))
        nearest = int(crest.argmax())
        for power in (4.0, 3.0):
            undone = (level + self.noise)[nearest:] * paths[nearest:] ** power
            if undone.max() <= 1.6 * undone[0]:
                return power
        return 2.0

    def window(self, gate: int) -> tuple[int, int, int] | None:
        """Return the first bin to keep, the bin after the last, and how many should fade out.

        Returns None if no light stands above the noise.
        """
        excess = self.excess(gate)
        weighted = excess * self.paths**2
        broad = _smooth(excess, _BROAD * _width(len(excess))) * math.sqrt(_BROAD)
        signal = (weighted > _FAINTEST * weighted.max()) & (
            np.maximum(excess, broad) > 5 * self.error
        )
        signal &= excess > min(max(self.noise / 2, self.floor / 6), excess.max() / 10)
        if not signal.any():
            return None
        first, last = np.flatnonzero(signal)[[0, -1]]
        length = last + 1 - first
        recorded = np.flatnonzero(self.mean)[-1] + 1 if self.floor else len(excess)
        end = min(recorded, last + 1 + max(8, length // 2))
        return (
            int(max(gate, first - max(8, length // 10))),
            int(end),
            int(max(end - last, length // 12)),
        )


def backgrounds(histograms: Tensor, active: Tensor, quiet: Tensor) -> Tensor:
    """Return each histogram's background per bin ``(n, 1)``, from its `quiet` bins.

    Each is drawn towards the common level, as far as its own noise calls for.
    """
    values, weight = histograms[:, quiet], active[:, quiet]
    count = weight.sum(1, keepdim=True)
    own = (values * weight).sum(1, keepdim=True) / count.clamp(min=1)
    n_values = count.sum().clamp(min=1)
    common = (own * count).sum() / n_values
    noise = ((values - own) ** 2 * weight).sum() / n_values
    spread = (((own - common) ** 2 * count).sum() - noise * (count > 0).sum()).clamp(
        min=0
    ) / n_values
    trust = (spread * count / (spread * count + noise)).nan_to_num()
    return common + trust * (own - common)


def _plateau(level: NDArray, error: NDArray) -> NDArray:
    """Return the bins at the lowest finite `level`, if there are enough to call it a floor."""
    known = np.isfinite(level)
    lowest = np.quantile(level[known], 0.02) if known.any() else 0.0
    plateau = level <= lowest + 0.1 * abs(lowest) + 4 * error
    return plateau & (plateau.sum() >= max(8, 0.05 * known.sum()))


def _end(lit: NDArray, on: NDArray, width: int) -> tuple[bool, bool]:
    """Judge how light begins, which tells background from an echo.

    Returns whether it begins with the record or with a common gate, and whether most histograms
    also have it soon.
    """
    first = int(lit.argmax())
    abrupt = first <= len(lit) // 50 or bool(on[first : first + width + 2].max() > 0.9)
    return abrupt, abrupt and bool(on[first : first + len(on) // 8 + 1].max() > _MOST)


def _is_even(histograms: Tensor, active: Tensor, quiet: Tensor) -> bool:
    """Tell whether the `quiet` bins are about as bright all over the wall, as no echo is."""
    levels = backgrounds(histograms, active, quiet)
    noise = histograms[:, quiet].diff().std(correction=0)
    return bool(levels.std(correction=0) <= 0.5 * levels.mean().abs() + 0.1 * noise)


def _width(n_bins: int) -> int:
    return n_bins // 256 * 2 + 1


def _smooth(values: NDArray, width: int) -> NDArray:
    return np.convolve(np.pad(values, width // 2, "edge"), np.ones(width) / width, "valid")


def _running(statistic: Callable[..., NDArray], values: NDArray, width: int) -> NDArray:
    padded = np.pad(values, width // 2, "symmetric")
    return statistic(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)
