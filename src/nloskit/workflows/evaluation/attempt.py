"""Run one contestant on one capture, measure it, and survive its failure."""

import math
import sys
import traceback
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import Any

import torch

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.metrics.cost import measure
from nloskit.prepare.fill import fill
from nloskit.workflows.evaluation.contestants import Contestant, Function
from nloskit.workflows.evaluation.names import printable
from nloskit.workflows.reconstruct import reconstruct

_WORTH_REPEATING = 10.0  # Seconds. In a longer run, imports are a small share.


@dataclass(frozen=True)
class Attempt:
    """How one method fared on one capture."""

    name: str
    result: Reconstruction | None = None
    seconds: float = math.nan
    memory_mb: float = math.nan
    error: str = ""  #: Why there is no result.
    capture: Capture | None = field(default=None, repr=False)  #: As solved, after any fill.


def attempt(
    contestant: Contestant,
    capture: Capture,
    device: torch.device,
    *,
    full: Capture | None = None,
    filled: bool = False,
    **settings: Any,
) -> Attempt:
    """Reconstruct `capture`, thinned from the scan `full` and first `filled` back if asked.

    `settings` are for `reconstruct`.
    """

    def solve(function: Function | None) -> tuple[Reconstruction, Capture]:
        given = fill(capture, full, "nearest") if filled and full is not None else capture
        if function is None:
            method, options = str(contestant.target), settings | contestant.options
            return reconstruct(given, method, device=device, **options), given
        made = _call(function, given, capture if full is None else full)
        if isinstance(made, Capture):
            return reconstruct(made, device=device), made
        return made, given

    try:
        function = contestant.load()
        for _ in range(2):
            n_modules = len(sys.modules)
            with measure(device) as cost:
                result, solved = solve(function)
            # A run that imported something paid for what later runs get free: time it again.
            if len(sys.modules) == n_modules or cost.seconds > _WORTH_REPEATING:
                break
    except (Exception, SystemExit) as error:
        return Attempt(contestant.name, error=explain(error))
    return Attempt(contestant.name, result, cost.seconds, cost.memory_mb, capture=solved)


def explain(error: BaseException) -> str:
    """Return one line on why a method gave no result."""
    text = str(error)
    if not isinstance(error, InputError):
        where = traceback.extract_tb(error.__traceback__)[-1]
        text = f"{type(error).__name__}: {text} ({Path(where.filename).name}, line {where.lineno})"
    return printable(" ".join(text.split())) or "It gave no reason."


def blank(capture: Capture) -> Capture:
    """Return the scan points and time axis of `capture`, without its light or its truth."""
    dark = torch.zeros(()).expand(capture.transients.shape)
    return capture.replace(transients=dark, truth=None, notes=())


def _call(function: Function, capture: Capture, full: Capture) -> Reconstruction | Capture:
    extra = {"like": blank(full)} if "like" in signature(function).parameters else {}
    # The function gets its own counts to spoil, and no sight of the answer.
    made = function(
        capture.replace(transients=capture.transients.clone(), truth=None, notes=()), **extra
    )
    if not isinstance(made, Reconstruction | Capture):
        raise InputError(
            f"The function returned {type(made).__name__}. Return a nloskit.Reconstruction, or "
            "a Capture to reconstruct."
        )
    return made
