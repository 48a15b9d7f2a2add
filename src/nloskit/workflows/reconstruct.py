"""From a capture to a result: choose a method, prepare, solve."""

from dataclasses import dataclass
from typing import Any

import torch

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.options import check, take
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.tensors import choose_device
from nloskit.methods.direct.defaults import solve_direct
from nloskit.methods.direct.plan import Plan
from nloskit.methods.fitted import Progress
from nloskit.prepare.choice import choose
from nloskit.prepare.detector import mark_missing
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.prepare.preparation import Preparation
from nloskit.workflows.auto import best_fit, direct_choice, is_sparse

_NO_SCENE = "depth: left empty, since no fitted scene predicts withheld scan points"


def plan(capture: Capture, method: str = "auto", **options: Any) -> Plan:
    """Plan a direct method for the geometry of `capture`, on its device; its counts are not used.

    Returns a torch module that maps histograms shaped like the capture's, with any leading
    axes, to volumes ``(..., x, y, z)``. It is differentiable and prepares nothing. `options` are
    the method's own: see ``nlos methods``.
    """
    _require_capture(capture)
    entry = registry.find(direct_choice(capture) if method == "auto" else method)
    if not entry.direct:
        direct = ", ".join(name for name, other in registry.METHODS.items() if other.direct)
        raise InputError(
            f"{method} is not a direct method, so it has no plan. Use one of {direct}."
        )
    registry.require(entry, capture)
    return entry.load()(capture, **check(entry.options, options, entry.name))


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
    job = Job.of(capture, method, device=device, preparation=preparation, **options)
    entry, calibrated, preparation = job.method, job.calibrated, job.preparation
    if entry.direct:
        result = solve_direct(entry, calibrated, preparation, job.options)
    elif entry.kind == "plain":
        result = entry.load()(calibrated, preparation, progress=progress, **job.options)
        result = result.replace(method=entry.name)
    elif method != "auto":
        fitted = entry.load()(preparation.counts(calibrated), progress=progress, **job.options)
        result = fitted.result.replace(method=entry.name)
    elif best := best_fit(preparation.counts(calibrated), progress, **job.options):
        result = best
    else:
        result = solve_direct(
            registry.find(direct_choice(capture)), calibrated, preparation, {"threshold": 1.0}
        )
        result = result.replace(steps=(*result.steps, _NO_SCENE))
    steps = (*capture.notes, *preparation.steps, *result.steps)
    return result.replace(steps=steps).to(capture.transients.device)


def preparation_for(capture: Capture, **options: Any) -> Preparation:
    """Return the choices that `reconstruct` would make, to inspect or reuse on other captures."""
    _require_capture(capture)
    return _choose(capture.to(torch.float32), **check(PREPARE_OPTIONS, options, "The preparation"))[
        0
    ]


@dataclass(frozen=True, eq=False)
class Job:
    """A method with its checked options, and a capture made ready for it."""

    method: registry.Method
    options: dict[str, Any]
    preparation: Preparation
    calibrated: Capture

    @classmethod
    def of(
        cls,
        capture: Capture,
        method: str,
        *,
        device: str | torch.device | None = None,
        preparation: Preparation | None = None,
        **options: Any,
    ) -> "Job":
        """Take the arguments of `reconstruct`."""
        _require_capture(capture)
        settings = take(PREPARE_OPTIONS, options)
        if preparation is not None and settings:
            raise InputError(f"Give either a preparation or {', '.join(settings)}, not both.")
        entry = _automatic(capture, options) if method == "auto" else registry.find(method)
        registry.require(entry, capture)
        options = check(entry.options, options, entry.name)
        capture = capture.to(choose_device(device, capture.transients.device), torch.float32)
        if preparation is None:
            return cls(entry, options, *_choose(capture, **settings))
        return cls(entry, options, preparation, preparation.calibrate(mark_missing(capture)[0]))


def _automatic(capture: Capture, options: dict[str, Any]) -> registry.Method:
    """Return the first choice for `capture` among the methods that have the options given."""
    names = [*["surfel"] * is_sparse(capture), direct_choice(capture), "phasor"]
    given = {name for name, value in options.items() if value is not None}
    entries = [registry.find(name) for name in names]
    return next((e for e in entries if given <= {option.name for option in e.options}), entries[0])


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
