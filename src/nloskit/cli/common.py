"""What the commands share: flags made from `Option`s, output checks and notes."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nloskit.core.errors import InputError
from nloskit.core.options import Option

if TYPE_CHECKING:
    from nloskit.core.capture import Capture

Command = Callable[..., None]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Default: the best at hand.", metavar="D")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_options(panel: str, options: Iterable[Option]) -> Callable[[Command], Command]:
    """Give a command one flag per option, under the heading `panel` of its help.

    The values arrive unchecked in its ``**`` parameter, as None where the flag was left out.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        for option in options:
            switch = option.kind is bool
            flag = typer.Option(
                f"{option.flag}/--no-{option.flag[2:]}" if switch else option.flag,
                help=option.help,
                metavar="" if switch else option.metavar or "|".join(option.choices) or "NUMBER",
                rich_help_panel=panel,
                show_default=False,
            )
            annotation = Annotated[bool | None, flag] if switch else Annotated[str | None, flag]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(
                inspect.Parameter(option.name, kind, default=None, annotation=annotation)
            )
            command.__annotations__[option.name] = annotation
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def load_like(like: Path | None, options: dict[str, Any]) -> "Capture | None":
    """Open the capture of ``--like``, taking from `options` what its file does not say."""
    if like is None:
        return None
    from nloskit.workflows.load import load_capture

    scales = ("wall_size", "bin_ps", "bin_length")
    return load_capture(like, **{name: options.pop(name, None) for name in scales})


def note(line: str) -> None:
    """Tell the user something, on stderr."""
    print(line, file=sys.stderr)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Make any `InputError` raised inside name `path`."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Any]) -> None:
    """Raise `InputError` if an output is one of the `inputs` that are paths to existing files."""
    files = [Path(item) for item in inputs if isinstance(item, str | Path) and Path(item).is_file()]
    for output in outputs:
        if output.exists() and any(output.samefile(file) for file in files):
            raise InputError(f"{output}: that is an input, and would be lost. Choose another name.")
