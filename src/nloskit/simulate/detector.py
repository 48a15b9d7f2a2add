"""A single-photon detector: its timing response, and the counts that it reports."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.core.units import ps_from_path
from nloskit.io.response import read_response
from nloskit.io.settings import Settings
from nloskit.physics.response import gaussian_response, measured_response
from nloskit.simulate.options import COUNTING_OPTIONS

_MOST_COUNTS = 1e15
_GAIN_WAVES = 12


def timing_response(
    rig: Capture,
    *,
    jitter_ps: float = 0.0,
    tail_ps: float = 0.0,
    tail_share: float | None = None,
    response: Any = None,
    response_bin_ps: float | None = None,
) -> Tensor | None:
    """Return the response on the bins of `rig`, or None for perfect timing."""
    bin_ps = ps_from_path(rig.bin_length, rig.speed)
    if tail_share and not tail_ps:
        raise InputError("--tail-share needs --tail-ps, the mean delay of the tail.")
    if response is not None:
        if jitter_ps or tail_ps:
            raise InputError("--response is the whole timing: leave out --jitter-ps and --tail-ps.")
        settings = Settings({"response": response, "response_bin_ps": response_bin_ps})
        curve = read_response(settings, bin_ps)
        return measured_response(curve.counts, curve.step_ps / bin_ps)
    if response_bin_ps:
        raise InputError("--response-bin-ps needs --response, the measured curve.")
    if max(jitter_ps, tail_ps) > rig.n_bins * bin_ps:
        raise InputError(
            f"The jitter ({max(jitter_ps, tail_ps):g} ps) is longer than the whole time window "
            f"({rig.n_bins * bin_ps:.4g} ps). Check its unit."
        )
    if tail_ps:
        share = 0.2 if tail_share is None else tail_share
        return gaussian_response(jitter_ps / bin_ps, tail_share=share, tail_decay=tail_ps / bin_ps)
    return gaussian_response(jitter_ps / bin_ps) if jitter_ps else None


def check_counting(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `COUNTING_OPTIONS` that are set, checked alone and together."""
    given = check(COUNTING_OPTIONS, options, "The detector")
    needy = [name for name in ("dark_counts", "pulses") if given.get(name)]
    if needy and "photons" not in given:
        raise InputError(f"--{needy[0].replace('_', '-')} needs a light level. Give --photons too.")
    for name in ("afterpulsing", "gain_spread"):
        if given.get(name, 0) > 1:
            raise InputError(
                f"--{name.replace('_', '-')} must be from 0 to 1; got {given[name]:g}."
            )
    level = given.get("photons", 1) * (1 + given.get("ambient", 0)) + given.get("dark_counts", 0)
    if max(level, given.get("pulses", 0)) > _MOST_COUNTS:
        raise InputError(f"Over {_MOST_COUNTS:g} counts cannot be drawn. Leave out --photons.")
    return given


def count_photons(capture: Capture, **options: Any) -> Capture:
    """Return what a SPAD reports for a clean capture. The options are `COUNTING_OPTIONS`.

    `photons` is the mean signal in a histogram before any is lost to pile-up. Without it nothing
    is drawn, and the result is the expected signal on the input's scale.
    """
    given = check_counting(options)
    if not given.keys() - {"seed"}:
        return capture
    gain_random, count_random = np.random.default_rng(given.get("seed", 0)).spawn(2)
    rate = capture.histograms.detach().cpu().clamp_min(0).numpy()
    valid = capture.per_histogram("valid")
    lit = np.ones(len(rate), bool) if valid is None else valid.numpy()
    gain = _gain(capture, given.get("gain_spread", 0.0), gain_random)
    signal = (gain * rate.sum(1))[lit].mean()
    if not 0 < signal < math.inf:
        raise InputError("The capture holds no finite light to count. Give a clean simulated one.")
    level = given.get("photons", signal)
    rate = rate * (gain * level / signal).astype(rate.dtype)[:, None]
    flat = given.get("ambient", 0) * level * gain + given.get("dark_counts", 0)
    # An afterpulse comes many laser periods late, and so at any time in the histogram.
    caught, pulses = rate.sum(1) + flat, given.get("pulses")
    if pulses:
        caught = -pulses * np.expm1(-caught / pulses)
    rate += ((flat + given.get("afterpulsing", 0) * caught) / capture.n_bins)[:, None]
    rate *= lit[:, None]
    if pulses:
        rate = _first_photons(rate, pulses, count_random)
    elif "photons" in given:
        rate = count_random.poisson(rate)
    counts = torch.from_numpy(rate).to(capture.transients).reshape(capture.transients.shape)
    settings = ", ".join(f"{name} {value:g}" for name, value in given.items())
    return capture.replace(transients=counts, notes=(*capture.notes, f"Detector: {settings}."))


def _gain(capture: Capture, spread: float, random: np.random.Generator) -> np.ndarray:
    """Return each histogram's gain: mean 1, its logarithm smooth with deviation `spread`."""
    layout = capture.layout
    if not spread:
        return np.ones(layout.n_pairs)
    waves = random.normal(0, 2 * np.pi / (max(layout.wall_size) or 1), (3, _GAIN_WAVES))
    phases = random.uniform(0, 2 * np.pi, _GAIN_WAVES)
    # Both spots are on the wall, so each brings its own reflectance.
    field = sum(
        np.cos(end.numpy() @ waves + phases).sum(1) for end in (layout.laser, layout.sensor)
    )
    gain = np.exp(spread * (field - np.mean(field)) / max(float(np.std(field)), 1e-9))
    return gain / gain.mean()


def _first_photons(rate: np.ndarray, pulses: int, random: np.random.Generator) -> np.ndarray:
    """Draw counts where each pulse yields only its first photon, which is what pile-up is."""
    counts, waiting = np.empty_like(rate), np.full(len(rate), pulses)
    for k in range(rate.shape[1]):
        counts[:, k] = caught = random.binomial(waiting, -np.expm1(-rate[:, k] / pulses))
        waiting -= caught
    return counts
