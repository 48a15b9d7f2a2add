"""Progress, a time budget and interruption, for long fits."""

import time
from collections.abc import Iterator

from nloskit.methods.fitted import Progress


class Clock:
    """Paces a fit of about `n_steps` steps, in any number of stages, within `budget` seconds."""

    def __init__(self, n_steps: int, progress: Progress | None, budget: float | None) -> None:
        self.n_steps, self.progress, self.budget = n_steps, progress, budget
        self.planned, self.started = 0, time.monotonic()
        self.hurried = self.interrupted = False

    def stage(self, n_steps: int) -> Iterator[float]:
        """Yield, before each step, the share of this stage that is done.

        When time is short the share rises faster, so a schedule that follows it still ends.
        After an interruption nothing is yielded.
        """
        first, left = self.planned, max(self.n_steps - self.planned, n_steps)
        self.planned += n_steps
        begun = time.monotonic()
        allowed = self.budget and (self.budget - (begun - self.started)) * n_steps / left
        for step in range(n_steps):
            done = step / n_steps
            if allowed is not None and step:
                done = max(done, (time.monotonic() - begun) / max(allowed, 1e-9))
            if self.interrupted or done >= 1:
                self.hurried = True
                return
            if self.progress is not None:
                self.progress(min((first + done * n_steps) / self.n_steps, 1.0))
            yield done

    def __enter__(self) -> "Clock":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        """End the block at the first Ctrl-C, so that the fit so far can be returned."""
        if kind is not KeyboardInterrupt or self.interrupted:
            return False
        self.interrupted = True
        return True

    @property
    def steps(self) -> tuple[str, ...]:
        """A line for the result if the fit was cut short."""
        if self.interrupted:
            return ("stopped: interrupted; this is the fit so far",)
        return (f"stopped: early, to keep within {self.budget:g} s",) if self.hurried else ()
