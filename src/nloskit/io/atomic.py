"""Write a file so that an interruption leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()  # A link keeps pointing at the new file.
    temporary = target.with_name(f".nlos-{uuid.uuid4().hex[:12]}{Path(path).suffix}")
    try:
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
