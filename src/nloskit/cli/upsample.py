"""nlos upsample"""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit import registry
from nloskit.cli.common import Device, about, note, refuse_overwriting, with_options
from nloskit.cli.progress import progress_bar
from nloskit.core.options import take
from nloskit.io.options import LOAD_OPTIONS
from nloskit.prepare.options import PREPARE_OPTIONS

#: Options that describe a rig's files, and so also hold for a second file of the same kind.
_SHARED = (
    "wall_size",
    "bin_ps",
    "bin_length",
    "axes",
    "variable",
    "units",
    "speed",
    "start",
    "laser_spot",
    "sensor_spot",
)
_FITTING = dict.fromkeys(
    o for method in registry.METHODS.values() if not method.direct for o in method.options
)


@with_options("Fit", _FITTING)
@with_options("Preparation (chosen from the data if left out)", PREPARE_OPTIONS)
@with_options("What the file does not say", LOAD_OPTIONS)
def upsample(
    file: Annotated[Path, typer.Argument(help="A sparse capture.", metavar="FILE")],
    like: Annotated[
        Path,
        typer.Option(
            help="A capture with the scan points and time axis wanted.", metavar="CAPTURE"
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help=".h5, .hdf5, .mat or .npz.", metavar="OUT")
    ],
    method: Annotated[
        str,
        typer.Option("--method", "-m", help=f"{', '.join(registry.UPSAMPLERS)}.", metavar="METHOD"),
    ] = "surfel",
    device: Device = None,
    **options: Any,
) -> None:
    """Predict a dense capture from a sparse one."""
    from nloskit.workflows.load import input_files, load_capture
    from nloskit.workflows.save import check_output, save

    registry.find_upsampler(method)
    check_output(output, "capture")
    reading = take(LOAD_OPTIONS, options)
    same_kind = file.suffix.lower() == like.suffix.lower()
    shared = {name: value for name, value in reading.items() if same_kind and name in _SHARED}
    refuse_overwriting([output], [*input_files(file, **reading), *input_files(like)])

    from nloskit.workflows.upsample import upsample as predict

    capture, wanted = load_capture(file, **reading), load_capture(like, **shared)
    with about(file), progress_bar("fitting") as report:
        predicted = predict(capture, wanted, method, device=device, progress=report, **options)
    for line in predicted.notes:
        note(line)
    save(predicted, output)
    note(f"wrote {output}")
