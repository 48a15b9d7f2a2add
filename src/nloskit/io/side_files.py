"""Small arrays that come apart from the histograms: scan points, delays, a response."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.containers.detect import open_container
from nloskit.io.options import BY_NAME


@contextmanager
def side_file(option: str, value: Any) -> Iterator[Container]:
    """Open the file, or wrap the array, that `option` gives; errors inside name it."""
    try:
        if isinstance(value, Path):
            with open_container(value, allow_text=True) as container:
                yield container
        else:
            yield Container(Path(), "numpy", {"array": Variable.of("array", value)})
    except InputError as error:
        where = f" {value}" if isinstance(value, Path) else ""
        raise InputError(f"{BY_NAME[option].flag}{where}: {error}") from None


def only_array(container: Container, fits: Callable[[Variable], bool], wanted: str) -> Variable:
    """Return the one numeric array that `fits`."""
    arrays = [v for v in container.variables.values() if v.is_numeric]
    found = [v for v in arrays if fits(v)]
    if len(found) != 1:
        listing = ", ".join(map(str, (found or arrays)[:8])) or "no numbers"
        raise InputError(f"Exactly one array must hold {wanted}, but there is {listing}.")
    return found[0]
