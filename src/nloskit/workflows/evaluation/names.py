"""Names of scenes and methods, fit for a table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from nloskit.core.errors import InputError


def printable(text: str) -> str:
    """Return `text` on one line, with control characters spelled out."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


@contextmanager
def naming(scene: str) -> Iterator[None]:
    """Say which scene any `InputError` raised inside is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{scene}: {error}") from error


def distinct(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Return `names` printable, with a number after any that was used before."""
    taken, result = set(reserved), []
    for name in map(printable, names):
        unused, number = name, 1
        while unused in taken:
            number += 1
            unused = f"{name} ({number})"
        taken.add(unused)
        result.append(unused)
    return result
