"""nlos train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit.cli.common import Device, note, with_options
from nloskit.cli.progress import progress_bar
from nloskit.core.options import check
from nloskit.registry import learned
from nloskit.workflows.training import options as groups

_METHOD = typer.Argument(help=f"{', '.join(m.name for m in learned.METHODS)}.", metavar="METHOD")
_CAPTURES = typer.Argument(
    help="Three or more dense captures to learn from. Default: simulated scenes.",
    metavar="[CAPTURE]...",
    show_default=False,
)
_OUTPUT = typer.Option("--output", "-o", help="A new .safetensors file.", metavar="MODEL")
_LIKE = typer.Option(help="Train for this capture's rig.", metavar="CAPTURE")


@with_options("How long, and where", groups.SCHEDULE_OPTIONS)
@with_options("Examples", groups.SCENE_OPTIONS + groups.DATA_OPTIONS)
@with_options("Rig (from the preset or --like if left out)", groups.GEOMETRY_OPTIONS)
@with_options("Network", groups.NETWORK_OPTIONS)
def train(
    method: Annotated[str, _METHOD],
    output: Annotated[Path, _OUTPUT],
    captures: Annotated[list[Path] | None, _CAPTURES] = None,
    like: Annotated[Path | None, _LIKE] = None,
    device: Device = None,
    **options: Any,
) -> None:
    """Train a network for sparse scans. After an interruption, the same command resumes."""
    given = check(groups.ALL_OPTIONS, options, "train")

    from nloskit.workflows.train import train as run

    with progress_bar("training") as report:
        settings: dict[str, Any] = {"like": like, "device": device, "progress": report, "log": note}
        if run(method, output, captures or (), **settings, **given):
            note(f"wrote {output}")
