"""The list of methods. Flags, help, `auto`, the docs table and the shared tests come from it.

Nothing here imports torch: a method's code is imported when it is first used.
"""

from typing import TYPE_CHECKING

from nloskit.core.errors import InputError
from nloskit.core.options import Option
from nloskit.registry import direct, fields, fitted, geometric, learned
from nloskit.registry.entries import Method, Upsampler

if TYPE_CHECKING:
    from nloskit.core.capture import Capture


METHODS = {
    method.name: method
    for family in (direct, fitted, fields, geometric, learned)
    for method in family.METHODS
}
_RERENDER, _FILL = "nloskit.workflows.rerender:rerender", "nloskit.prepare.fill:fill"
UPSAMPLERS = {
    entry.name: entry
    for entry in (
        *(
            Upsampler(
                name=name,
                summary=f"Re-render the scene that {name} fits",
                target=_RERENDER,
                configurable=True,
            )
            for name, method in METHODS.items()
            if method.kind == "fitted"
        ),
        Upsampler(name="nearest", summary="Copy the nearest scan point", target=_FILL),
        Upsampler(name="cubic", summary="Interpolate each bin by cubic splines", target=_FILL),
        *learned.UPSAMPLERS,
    )
}


def find_upsampler(name: str) -> Upsampler:
    """Return the upsampler called `name`."""
    if name not in UPSAMPLERS:
        raise InputError(f"There is no upsampler {name!r}. Choose from {', '.join(UPSAMPLERS)}.")
    return UPSAMPLERS[name]


def find(name: str) -> Method:
    """Return the method called `name`."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from auto, {', '.join(METHODS)}.")
    return METHODS[name]


def require(method: Method, capture: "Capture") -> None:
    """Raise `InputError`, naming methods that would do, unless `method` takes `capture`."""
    if not method.needs.test(capture):
        raise InputError(
            f"{method.name} needs {method.needs.text}, but this scan is "
            f"{capture.layout.describe()}. Use one of {', '.join(applicable(capture))}."
        )


def applicable(capture: "Capture") -> list[str]:
    """Return the names of the methods that take `capture`."""
    return [
        name for name, method in METHODS.items() if method.standalone and method.needs.test(capture)
    ]


def all_options() -> tuple[Option, ...]:
    """Return every option of any method, once."""
    return tuple(dict.fromkeys(o for method in METHODS.values() for o in method.options))
