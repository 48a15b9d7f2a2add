"""A progress bar on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Give a function ``report(share_done, label="")``, which draws only on a terminal.

    The bar appears at the first report, so work that never reports shows nothing.
    """
    if not sys.stderr.isatty():
        yield lambda share, label="": None
        return

    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(24),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task = bar.add_task(title, total=1)

    def report(share: float, label: str = "") -> None:
        bar.update(task, completed=share, description=label or title)
        bar.start()

    try:
        yield report
    finally:
        bar.stop()
