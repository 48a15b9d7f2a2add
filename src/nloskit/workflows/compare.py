"""Every method that applies, side by side on one capture."""

import dataclasses
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.tensors import choose_device
from nloskit.io.atomic import replacing
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.view.sheet import Panel, write_sheet
from nloskit.workflows.evaluation.attempt import Attempt, attempt
from nloskit.workflows.evaluation.contestants import Methods, contestants
from nloskit.workflows.evaluation.options import check_picture
from nloskit.workflows.evaluation.tables import markdown
from nloskit.workflows.reconstruct import preparation_for

_MOST_ACROSS = 5


@dataclass(frozen=True, repr=False)
class Comparison:
    """How each method fared. Printing it shows a table."""

    attempts: dict[str, Attempt]  #: By name: `result`, `seconds`, `memory_mb` and `error`.
    steps: tuple[str, ...]  #: What was assumed and chosen, for all the methods.

    def table(self) -> str:
        """Return each method's time, memory and depth of its brightest point, in Markdown."""
        rows = [
            {"method": name, "seconds": done.seconds, "memory_mb": done.memory_mb}
            | {"peak_depth_m": done.result.peak[2] if done.result else math.nan}
            for name, done in self.attempts.items()
        ]
        return markdown(rows, list(rows[0]))

    def failures(self) -> list[str]:
        """Return why each method that gave no result failed."""
        return [
            f"{name} failed. {done.error}" for name, done in self.attempts.items() if done.error
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the front views as a PNG, all on one scale in metres."""
        check_picture(Path(path))
        panels = [
            Panel(name, _caption(done), done.result, done.error)
            for name, done in self.attempts.items()
        ]
        across = math.ceil(len(panels) / math.ceil(len(panels) / _MOST_ACROSS))
        lines = [panels[first : first + across] for first in range(0, len(panels), across)]
        with replacing(path) as temporary:
            write_sheet(lines, temporary, one_view=True)

    def __repr__(self) -> str:
        return "\n".join([self.table(), *self.failures()])


def compare(
    capture: Capture,
    methods: Methods | None = None,
    *,
    device: str | torch.device | None = None,
    progress: Callable[[float, str], None] | None = None,
    **options: Any,
) -> Comparison:
    """Prepare a capture once, and reconstruct it with several methods. One may fail alone.

    Parameters
    ----------
    capture
        Any capture; it needs no truth.
    methods
        As for `evaluate`. By default, every registered method that takes the capture.
    progress
        Called with the share of the work that is done, and the name of the running method.
    **options
        The preparation's, as for `reconstruct`.
    """
    if not isinstance(capture, Capture):
        raise TypeError(f"compare takes a Capture, then methods; got {type(capture).__name__}.")
    entrants = contestants(registry.applicable(capture) if methods is None else methods)
    where = choose_device(device, capture.transients.device)
    preparation = preparation_for(capture.to(where, torch.float32), **options)

    def report(index: int, share: float) -> None:
        if progress:
            progress((index + share) / len(entrants), entrants[index].name)

    attempts = {}
    for index, entrant in enumerate(entrants):
        report(index, 0)
        prepares_itself = any(option.name in entrant.options for option in PREPARE_OPTIONS)
        settings = options if prepares_itself else {"preparation": preparation}
        done = attempt(entrant, capture, where, progress=partial(report, index), **settings)
        attempts[entrant.name] = dataclasses.replace(done, capture=None)
    return Comparison(attempts, (*capture.notes, *preparation.steps))


def _caption(done: Attempt) -> str:
    return f"{done.seconds:.2f} s, peak at z = {done.result.peak[2]:.3f} m" if done.result else ""
