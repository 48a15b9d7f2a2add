"""Scores of pictures and histograms, given as two arrays of one shape."""

from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.metrics.arrays import pair

SSIM_WINDOW = 11
_USM_NOISE, _USM_LEVEL, _USM_ERROR_FLOOR = 0.01, 10 / 255, 1e-8


def psnr(image: Any, truth: Any, *, peak: float | None = None) -> float:
    """Return the peak signal-to-noise ratio in dB.

    `peak` is white: by default 255 if `truth` is 8-bit, 65535 if it is 16-bit, and else 1.
    """
    from skimage.metrics import mean_squared_error

    return _decibels(_white(truth, peak) ** 2, mean_squared_error(*pair(image, truth)))


def ssim(image: Any, truth: Any, *, peak: float | None = None) -> float:
    """Return the structural similarity of two grey pictures; `peak` is as for `psnr`.

    The window is an 11 x 11 Gaussian of deviation 1.5, and only where it fits is averaged.
    """
    from skimage.metrics import structural_similarity

    pictures = pair(image, truth)
    if pictures[0].ndim != 2 or min(pictures[0].shape) < SSIM_WINDOW:
        raise InputError(
            f"SSIM needs grey pictures of {SSIM_WINDOW} x {SSIM_WINDOW} pixels or more; "
            f"got shape {pictures[0].shape}."
        )
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return float(structural_similarity(*pictures, data_range=_white(truth, peak), **window))


def best_gain(image: Any, truth: Any) -> float:
    """Return the factor, 0 or more, that brings `image` nearest to `truth` in least squares."""
    image, truth = pair(image, truth)
    power = np.vdot(image, image)
    return max(float(np.vdot(image, truth) / power), 0.0) if power else 0.0


def signal_snr(histograms: Any, clean: Any, *, fit: bool = False) -> float:
    """Return the power of `clean` over that of the error, in dB.

    With `fit`, one gain and one flat background are fitted first, so that neither counts.
    """
    histograms, clean = pair(histograms, clean)
    error = histograms - (histograms.mean() if fit else 0)  # The one copy: these are large.
    if fit:
        error *= best_gain(error, clean)
        error += clean.mean()
    error -= clean
    return _decibels(np.vdot(clean, clean), np.vdot(error, error))


def usm_protocol(image: Any, truth: Any, *, seed: int = 0) -> dict[str, float]:
    """Score as Li et al. (NeurIPS 2023) do, on whole frames, which they keep at 128 x 128.

    `image` is clamped to 0 to 1. `truth` is divided by its maximum, and gets clipped noise of
    deviation 0.01 drawn from `seed`. ``usm_acc`` is the percentage of picture rows in which
    every pixel falls on the same side of 10/255 in both. Arrays are ``(x, y)``.
    """
    image, truth = pair(image, truth)
    noise = np.random.default_rng(seed).normal(0, _USM_NOISE, truth.shape)
    image, target = image.clip(0, 1), (to_peak(truth) + noise).clip(min=0)
    return {
        "usm_psnr": _decibels(1, np.square(image - target).mean() + _USM_ERROR_FLOOR),
        "usm_ssim": ssim(image, target),
        "usm_acc": 100 * float(((image >= _USM_LEVEL) == (target >= _USM_LEVEL)).all(0).mean()),
    }


def to_peak(image: np.ndarray) -> np.ndarray:
    """Return `image` without its negative values, scaled so that the brightest is 1."""
    image = image.clip(min=0)
    return image / (image.max() or 1)


def _white(truth: Any, peak: float | None) -> float:
    if peak is not None:
        return peak
    kind = str(getattr(truth, "dtype", "")).removeprefix("torch.")
    return {"uint8": 255.0, "uint16": 65535.0}.get(kind, 1.0)


def _decibels(signal: float, noise: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(10 * np.log10(np.float64(signal) / noise))
