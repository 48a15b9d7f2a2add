"""What the training loop is asked to do."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

Batch = dict[str, Tensor]

_WARM_UP = 50  # Steps.
_LAST_RATE = 0.02  # Share of the highest.


@dataclass(frozen=True, kw_only=True)
class Task:
    """A network, its data and its objective."""

    network: nn.Module
    #: Maps a process's rank and a step to a batch. A resumed run repeats an unbroken one exactly
    #: if the batch depends on nothing else.
    draw: Callable[[int, int], Batch]
    #: Returns named scalars. The one called ``loss`` is minimised, and picks the best weights.
    losses: Callable[[nn.Module, Batch], dict[str, Tensor]]
    validation: Iterable[Batch]
    test: Iterable[Batch]  #: Scored once, at the end.
    #: JSON values for the model's file. A run resumes only under the same description.
    description: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long and where to train. Any of this may change when a run resumes."""

    steps: float = math.inf
    minutes: float = math.inf  #: Training ends at whichever limit comes first.
    rate: float = 1e-3  #: AdamW's highest learning rate.
    precision: str = "auto"  #: ``bf16`` (mixed), ``32``, or ``auto``: bf16 if the device has it.
    processes: int = 1  #: On each machine.
    machines: int = 1

    def share(self, step: int, seconds: float) -> float:
        """Return how much of the run is done, from 0 to 1."""
        return min(1.0, max(step / self.steps, seconds / (60 * self.minutes)))

    def rate_at(self, step: int, seconds: float) -> float:
        """Return the learning rate: a short rise, then half a cosine over the run."""
        fall = (1 + math.cos(math.pi * self.share(step, seconds))) / 2
        rise = min(1.0, (step + 1) / min(_WARM_UP, self.steps / 10))
        return self.rate * rise * (_LAST_RATE + (1 - _LAST_RATE) * fall)
