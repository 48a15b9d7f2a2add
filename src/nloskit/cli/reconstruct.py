"""nlos reconstruct"""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit import registry
from nloskit.cli.common import Device, about, note, refuse_overwriting, with_options
from nloskit.cli.progress import progress_bar
from nloskit.core.options import take
from nloskit.io.options import LOAD_OPTIONS
from nloskit.prepare.options import PREPARE_OPTIONS


@with_options("Method", registry.all_options())
@with_options("Preparation (chosen from the data if left out)", PREPARE_OPTIONS)
@with_options("What the file does not say", LOAD_OPTIONS)
def reconstruct(
    file: Annotated[Path, typer.Argument(help="A capture, in any known format.", metavar="FILE")],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output",
            "-o",
            help=".png, .h5, .mat, .npz, or a mesh: .ply, .obj, .glb. Repeatable.",
            metavar="OUT",
        ),
    ],
    method: Annotated[
        str,
        typer.Option(
            "--method", "-m", help=f"auto, {', '.join(registry.METHODS)}.", metavar="METHOD"
        ),
    ] = "auto",
    device: Device = None,
    **options: Any,
) -> None:
    """Recover the hidden scene from a capture."""
    from nloskit.workflows.load import input_files, load_capture
    from nloskit.workflows.save import check_output, meshes_last, save

    if method != "auto":
        registry.find(method)
    for path in output:
        check_output(path, "result")
    reading = take(LOAD_OPTIONS, options)
    refuse_overwriting(output, input_files(file, **reading))

    from nloskit.workflows.reconstruct import reconstruct as solve

    with about(file), progress_bar("fitting") as report:
        capture = load_capture(file, **reading)
        result = solve(capture, method, device=device, progress=report, **options)
    for step in result.steps:
        note(step)
    note("brightest point: x = {:.3f}, y = {:.3f}, z = {:.3f} m".format(*result.peak))
    for path in meshes_last(output):
        save(result, path)
        note(f"wrote {path}")
