"""The `nlos` command. Each module here is one subcommand, and imports torch only when it runs."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from nloskit.cli.common import note
from nloskit.core.errors import InputError

_COMMANDS = (
    "demo",
    "info",
    "methods",
    "reconstruct",
    "convert",
    "upsample",
    "simulate",
    "evaluate",
    "compare",
    "train",
)

app = typer.Typer(
    help="See around corners: reconstruct a hidden scene from light scattered off a wall.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in _COMMANDS:
    app.command(_name)(getattr(import_module(f"nloskit.cli.{_name}"), _name))


def main(arguments: list[str] | None = None) -> None:
    """Run `nlos`. Bad input ends it with one message and exit code 2."""
    # Searching torch's million objects for cycles, on import and at exit, is a third of a run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="nlos")
    except (InputError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2)
