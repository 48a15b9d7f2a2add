"""From a capture to a result: choose a method, prepare, solve."""

from typing import Any

import torch

from nloskit import registry
from nloskit.core import options as typed
from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.tensors import choose_device
from nloskit.methods.direct.phasor import shortest_wavelength
from nloskit.methods.direct.plan import Plan
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.prepare.preparation import Preparation, choose


def plan(capture: Capture, method: str = "auto", **options: Any) -> Plan:
    """Plan a direct method for the geometry of `capture`, on its device; its counts are not used.

    Returns a torch module that maps histograms shaped like the capture's, with any leading
    axes, to volumes ``(..., x, y, z)``. It is differentiable and prepares nothing. `options` are
    the method's own: see ``nlos methods``.
    """
    entry = _entry(capture, method)
    if not entry.direct:
        direct = ", ".join(name for name, other in registry.METHODS.items() if other.direct)
        raise InputError(f"{method} is fitted to the counts, so it has no plan. Use one of {direct}.")
    return entry.load()(capture, **typed.check(entry.options, options, entry.name))


def reconstruct(
    capture: Capture,
    method: str = "auto",
    *,
    device: str | torch.device | None = None,
    preparation: Preparation | None = None,
    **options: Any,
) -> Reconstruction:
    """Recover the hidden scene.

    Parameters
    ----------
    capture
        Any capture; it is not changed.
    method
        A name from ``nlos methods``, or ``auto``.
    device
        Where to compute; by default a GPU if there is one.
    preparation
        Choices from `prepare` to reuse, in place of new ones.
    **options
        The method's options and the preparation's. What is left out is chosen from the data.

    Returns
    -------
    Reconstruction
        On the device of `capture`. Its `steps` say what was assumed and chosen.
    """
    entry = _entry(capture, method)
    settings = typed.take(PREPARE_OPTIONS, options)
    options = typed.check(entry.options, options, entry.name)
    home = capture.transients.device
    capture = capture.to(choose_device(device, home), torch.float32)
    if preparation is None:
        preparation, calibrated = choose(capture, **settings)
        cleaned = preparation.clean(calibrated)
    else:
        cleaned = preparation.apply(capture)
    names = {option.name for option in entry.options}
    hints = {"falloff": preparation.falloff, "snr": preparation.snr, "wavelength": max(shortest_wavelength(cleaned), preparation.period)}
    options = {name: value for name, value in hints.items() if name in names} | options
    solve = entry.load()(cleaned, **options)
    result = solve.result(cleaned.transients)
    steps = (*capture.notes, *preparation.steps)
    return result.replace(method=entry.name, options=options, steps=steps).to(home)


def _entry(capture: Capture, method: str) -> registry.Method:
    if not isinstance(capture, Capture):
        raise TypeError(
            f"A Capture is needed; got {type(capture).__name__}. Use nloskit.load for a file, "
            "or Capture.confocal for an array."
        )
    if method == "auto":
        method = "lct" if capture.is_confocal and capture.layout.grid else "phasor"
    entry = registry.find(method)
    entry.require(capture)
    return entry
