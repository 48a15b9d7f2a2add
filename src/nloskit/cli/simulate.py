"""`nlos simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit.cli.common import Device, about, load_like, note, refuse_overwriting, with_options
from nloskit.simulate import options as groups
from nloskit.workflows.load import input_files
from nloskit.workflows.save import check_output, save_with_report

_SCENE = typer.Argument(
    help="A mesh (.obj, .ply, .stl, .glb, .gltf), a picture, text:WORDS, or a built-in shape: "
    f"{', '.join(groups.SHAPES)}.",
    metavar="MESH",
)
_OUTPUT = typer.Option(
    "--output", "-o", help="Capture to write: .h5, .hdf5, .mat or .npz. Repeatable.", metavar="OUT"
)
_LIKE = typer.Option(
    help="Copy this capture's scan and time axis, and take the mesh in its coordinates.",
    metavar="CAPTURE",
)


@with_options("Counting (no noise without --photons)", groups.COUNTING_OPTIONS)
@with_options("Timing", groups.TIMING_OPTIONS)
@with_options("Light", groups.LIGHT_OPTIONS)
@with_options("Rig (without --like)", groups.RIG_OPTIONS)
@with_options("Scene", groups.SCENE_OPTIONS)
def simulate(
    scene: Annotated[str, _SCENE],
    output: Annotated[list[Path], _OUTPUT],
    like: Annotated[Path | None, _LIKE] = None,
    device: Device = None,
    **options: Any,
) -> None:
    """Render a scene into a capture, with the truth stored in it."""
    for path in output:
        check_output(path, "capture")
    refuse_overwriting(output, [scene, *options.values(), *(input_files(like) if like else ())])

    from nloskit.simulate.pipeline import simulate as run

    rig = load_like(like, options)
    with about(Path(scene)):
        capture = run(scene, rig, device=device, **options)
    for line in (*(rig.notes if rig else ()), *capture.notes):
        note(line)
    for path in output:
        # y-tal's layout has no room for the truth: say so, rather than refuse.
        layout = "ytal" if path.suffix.lower() == ".hdf5" else None
        for line in save_with_report(capture, path, format=layout):
            note(line)
        note(f"Wrote {path}: {capture.layout.describe()}, {capture.n_bins} bins")
