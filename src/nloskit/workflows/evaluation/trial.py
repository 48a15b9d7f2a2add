"""The unit of work: one contestant on one scene, at one density and one photon level."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch

from nloskit import metrics
from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.fitted import Progress
from nloskit.simulate.detector import count_photons
from nloskit.workflows.evaluation.attempt import attempt, explain
from nloskit.workflows.evaluation.cases import Case
from nloskit.workflows.evaluation.contestants import Contestant
from nloskit.workflows.evaluation.fingerprint import fingerprint, package_fingerprint
from nloskit.workflows.evaluation.names import naming


@dataclass(frozen=True)
class Trial:
    """All that `run` needs. It can be pickled, if the user's function can."""

    case: Case
    contestant: Contestant | None = None  #: None scores a black image.
    stride: int = 1
    photons: float = 0.0  #: 0 draws no photons.
    filled: bool = False
    noise: tuple[tuple[str, Any], ...] = ()  #: The other options of `count_photons`.
    device: str = "cpu"

    @property
    def key(self) -> str | None:
        """A digest of all that the outcome depends on; None if that cannot be known."""
        method = self.contestant.key if self.contestant else "black"
        settings = self.stride, self.photons, self.filled, self.noise, self.device
        return method and fingerprint(package_fingerprint(), self.case.key, method, settings)


@dataclass(frozen=True)
class Outcome:
    """The scores of a trial, or why there are none."""

    scores: dict[str, float] = field(default_factory=dict)
    picture: Reconstruction | None = None  #: The front view; for the black image, the truth.
    error: str = ""


def run(trial: Trial, progress: Progress | None = None) -> Outcome:
    """Simulate, reconstruct and score. Trials of one scene are cheapest in succession."""
    full, truth = _full_scan(trial.case)
    if trial.contestant is None:
        scores = metrics.score(metrics.black(truth), truth, frame=_frame(full, truth))
        return Outcome(scores, truth.replace(normals=None, albedo=None))
    scan = _thinned(trial.case, trial.stride, trial.photons, trial.noise)
    device = torch.device(trial.device)
    done = attempt(
        trial.contestant, scan, device, full=full, filled=trial.filled, progress=progress
    )
    if done.result is None:
        return Outcome(error=done.error)
    try:
        scores = metrics.score(done.result, truth, frame=_frame(full, truth))
    except InputError as error:
        return Outcome(error=explain(error))
    scores["signal_snr"] = math.nan if trial.case.is_noisy else _signal_snr(done.capture, full)
    scores |= {"seconds": done.seconds, "memory_mb": done.memory_mb}
    return Outcome(scores, done.result.replace(volume=None).to("cpu"))


def kept_points(scan_shape: tuple[int, ...], stride: int) -> tuple[int, ...]:
    """Return the shape of a scan after thinning."""
    return tuple(
        len(range(n)[kept]) for n, kept in zip(scan_shape, _kept(scan_shape, stride), strict=True)
    )


def forget() -> None:
    """Free the captures that `run` keeps for the next trial."""
    _full_scan.cache_clear()
    _thinned.cache_clear()


def _kept(scan_shape: tuple[int, ...], stride: int) -> tuple[slice, ...]:
    return tuple(slice(stride // 2 if n > 1 else 0, None, stride) for n in scan_shape)


@lru_cache(1)
def _full_scan(case: Case) -> tuple[Capture, Reconstruction]:
    with naming(case.name):
        capture = case.make()
    if capture.truth is None:
        raise InputError(f"{case.name}: The file changed, and holds no truth now. Run again.")
    return capture.replace(truth=None, notes=()), capture.truth


@lru_cache(1)
def _thinned(
    case: Case, stride: int, photons: float, noise: tuple[tuple[str, Any], ...]
) -> Capture:
    scan = _full_scan(case)[0].select(_kept(case.scan_shape, stride))
    scan = scan.replace(transients=scan.transients.contiguous())
    return scan if case.is_noisy else count_photons(scan, photons=photons or None, **dict(noise))


def _frame(full: Capture, truth: Reconstruction) -> list[float]:
    """Return the scanned part of the wall, widened to hold the whole object."""
    low, high = full.layout.bounds
    shown = truth.x[truth.mask.any(1)], truth.y[truth.mask.any(0)]
    return [
        float(edge)
        for k, axis in enumerate(shown)
        for edge in (min(low[k], axis[0]), max(high[k], axis[-1]))
    ]


def _signal_snr(solved: Capture | None, clean: Capture) -> float:
    """Score the histograms that were reconstructed, if they stand for the full scan."""
    if solved is None or solved.histograms.shape != clean.histograms.shape:
        return math.nan
    return metrics.signal_snr(solved.histograms, clean.histograms, fit=True)
