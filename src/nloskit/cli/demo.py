"""`nlos demo`."""

from pathlib import Path
from typing import Annotated

import typer

from nloskit.cli.common import Device, note
from nloskit.core.errors import InputError
from nloskit.workflows.save import check_output, save

_FOLDER = typer.Option("--output", "-o", help="Folder to write into.", metavar="FOLDER")


def demo(folder: Annotated[Path, _FOLDER] = Path("nlos-demo"), device: Device = None) -> None:
    """Simulate two hidden letters with photon noise, reconstruct them, and write the picture."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: That is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    scan, arrays, picture = (folder / f"demo{end}" for end in ("_capture.h5", "_result.h5", ".png"))
    for path in (scan, arrays, picture):
        check_output(path, "any")

    from nloskit.simulate.pipeline import simulate
    from nloskit.workflows.reconstruct import reconstruct

    capture = simulate(
        "demo",
        size=1.0,
        center=(0, 0, 0.8),
        jitter_ps=70,
        photons=2000,
        ambient=0.05,
        device=device,
        compiled=False,  # Compiling would take longer than the whole demo.
    )
    note(f'Simulated "R2" behind a corner: {capture.layout.describe()}, with photon noise.')
    result = reconstruct(capture, device=device)
    for step in result.steps:
        note(step)
    for item, path in ((capture, scan), (result, arrays), (result, picture)):
        save(item, path)
        note(f"Wrote {path}")
