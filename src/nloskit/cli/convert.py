"""`nlos convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit.cli.common import note, refuse_overwriting, with_options
from nloskit.io.options import LOAD_OPTIONS
from nloskit.workflows.load import input_files, load
from nloskit.workflows.save import FORMAT, check_output, meshes_last, save_with_report

_OUTPUT = typer.Option(
    "--output",
    "-o",
    help=".h5 (ours), .hdf5 (y-tal's), .mat or .npz; for a result also .png or a mesh. Repeatable.",
    metavar="OUT",
)


@with_options("Reading the file", LOAD_OPTIONS)
@with_options("Options", [FORMAT])
def convert(
    file: Annotated[Path, typer.Argument(help="A capture, its folder, or a result.")],
    output: Annotated[list[Path], _OUTPUT],
    **options: Any,
) -> None:
    """Write a capture or a result in another format: ours, y-tal's, MATLAB's or NumPy's."""
    layout = options.pop(FORMAT.name)
    for path in output:
        check_output(path, "any")
    refuse_overwriting(output, input_files(file, **options))
    item = load(file, **options)
    for line in getattr(item, "notes", ()):
        note(line)
    for path in meshes_last(output):
        for line in save_with_report(item, path, format=layout):
            note(line)
        note(f"Wrote {path}")
