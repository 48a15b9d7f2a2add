"""From a capture to a result: choose a method, prepare, solve."""

from typing import Any

import torch

from nloskit import registry
from nloskit.core import options as typed
from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.tensors import choose_device
from nloskit.methods.direct.defaults import solve_direct
from nloskit.methods.direct.plan import Plan
from nloskit.methods.fitted import Progress
from nloskit.prepare.choice import choose
from nloskit.prepare.detector import mark_missing
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.prepare.preparation import Preparation


def plan(capture: Capture, method: str = "auto", **options: Any) -> Plan:
    """Plan a direct method for the geometry of `capture`, on its device; its counts are not used.

    Returns a torch module that maps histograms shaped like the capture's, with any leading
    axes, to volumes ``(..., x, y, z)``. It is differentiable and prepares nothing. `options` are
    the method's own: see ``nlos methods``.
    """
    _require_capture(capture)
    entry = _entry(capture, method)
    if not entry.direct:
        direct = ", ".join(name for name, other in registry.METHODS.items() if other.direct)
        raise InputError(
            f"{method} is fitted to the counts, so it has no plan. Use one of {direct}."
        )
    return entry.load()(capture, **typed.check(entry.options, options, entry.name))


def reconstruct(
    capture: Capture,
    method: str = "auto",
    *,
    device: str | torch.device | None = None,
    preparation: Preparation | None = None,
    progress: Progress | None = None,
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
        Choices from `preparation_for` to reuse, in place of new ones.
    progress
        Called by the slow methods with the share of the work that is done.
    **options
        The method's options and the preparation's. What is left out is chosen from the data.

    Returns
    -------
    Reconstruction
        On the device of `capture`. Its `steps` say what was assumed and chosen.
    """
    _require_capture(capture)
    settings = typed.take(PREPARE_OPTIONS, options)
    if preparation is not None and settings:
        raise InputError(f"Give either a preparation or {', '.join(settings)}, not both.")
    entry = _entry(capture, method)
    options = typed.check(entry.options, options, entry.name)
    home = capture.transients.device
    capture = capture.to(choose_device(device, home), torch.float32)
    if preparation is None:
        preparation, calibrated = _choose(capture, **settings)
    else:
        calibrated = preparation.calibrate(mark_missing(capture)[0])
    if entry.direct:
        result = solve_direct(entry, calibrated, preparation, options)
    else:
        result = entry.load()(preparation.counts(calibrated), progress=progress, **options).result
    steps = (*capture.notes, *preparation.steps, *result.steps)
    return result.replace(method=entry.name, steps=steps).to(home)


def preparation_for(capture: Capture, **options: Any) -> Preparation:
    """Return the choices that `reconstruct` would make, to inspect or reuse on other captures."""
    return _choose(capture, **typed.check(PREPARE_OPTIONS, options, "The preparation"))[0]


def _choose(
    capture: Capture, *, autofocus: bool = False, **settings: Any
) -> tuple[Preparation, Capture]:
    if autofocus:
        from nloskit.workflows.autofocus import find_time_offset

        settings["time_offset"] = find_time_offset(capture, **settings)
    return choose(capture, **settings)


def _require_capture(capture: Capture) -> None:
    if not isinstance(capture, Capture):
        raise TypeError(
            f"A Capture is needed; got {type(capture).__name__}. Use nloskit.load for a file, "
            "or Capture.confocal for an array."
        )


def _entry(capture: Capture, method: str) -> registry.Method:
    if method == "auto":
        method = "lct" if capture.is_confocal and capture.layout.grid else "phasor"
    entry = registry.find(method)
    entry.require(capture)
    return entry
