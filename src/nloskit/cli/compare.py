"""nlos compare"""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit import registry
from nloskit.cli.common import Device, about, note, refuse_overwriting, with_options
from nloskit.cli.progress import progress_bar
from nloskit.core.errors import InputError
from nloskit.core.options import take
from nloskit.io.options import LOAD_OPTIONS
from nloskit.prepare.options import PREPARE_OPTIONS
from nloskit.workflows.evaluation.options import check_picture
from nloskit.workflows.load import input_files, load_capture

_FILE = typer.Argument(help="A capture, in any known format.", metavar="FILE")
_OUTPUT = typer.Option("--output", "-o", help="The picture to write.", metavar="OUT.png")
_METHODS = typer.Option(
    "--method",
    "-m",
    help=f"Of {', '.join(registry.METHODS)}, or as for nlos evaluate. Repeat it or use commas. "
    "Default: all that apply.",
    metavar="METHOD",
)


@with_options("Preparation (chosen from the data if left out)", PREPARE_OPTIONS)
@with_options("What the file does not say", LOAD_OPTIONS)
def compare(
    file: Annotated[Path, _FILE],
    output: Annotated[Path, _OUTPUT],
    method: Annotated[list[str] | None, _METHODS] = None,
    device: Device = None,
    **options: Any,
) -> None:
    """Put the methods side by side on one capture, with their times and peak depths."""
    check_picture(output)
    reading = take(LOAD_OPTIONS, options)
    refuse_overwriting([output], input_files(file, **reading))

    from nloskit.workflows.compare import compare as run

    with about(file), progress_bar("preparing") as report:
        capture = load_capture(file, **reading)
        comparison = run(capture, method or None, device=device, progress=report, **options)
    for line in (*comparison.steps, *comparison.failures()):
        note(line)
    if all(done.error for done in comparison.attempts.values()):
        raise InputError(f"{file}: No method gave a result. The reasons are above.")
    print(comparison.table())
    comparison.save(output)
    note(f"wrote {output}")
