"""nlos evaluate"""

from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit import registry
from nloskit.cli.common import Device, load_like, note, refuse_overwriting, with_options
from nloskit.cli.progress import progress_bar
from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.simulate import options as simulator
from nloskit.workflows.evaluation import options as groups

_SCENES = typer.Argument(
    help="Meshes, pictures, captures that hold a truth, text:WORDS, or built-in shapes: "
    f"{', '.join(simulator.SHAPES)}. Default: random scenes.",
    metavar="SCENE",
    show_default=False,
)
_METHODS = typer.Option(
    "--method",
    "-m",
    help=f"auto, all, {', '.join(registry.METHODS)}; one with options, as 'lct snr=0.5'; or your "
    "own, as FILE.py:FUNCTION or MODULE:FUNCTION. Repeat it or use commas. Default: the direct "
    "methods.",
    metavar="METHOD",
)
_OUTPUT = typer.Option(
    "--output", "-o", help="Folder for the tables, the pictures and the runs.", metavar="FOLDER"
)
_LIKE = typer.Option(help="Simulate on this capture's scan and time axis.", metavar="CAPTURE")
_RESUME = typer.Option(help="Reuse finished runs that had the same scene, settings and code.")
_SCORES = typer.Option(
    help=f"Columns to print; the files hold all: {', '.join(groups.SCORES)}.", metavar="A,B"
)


@with_options("Noise (default here: --ambient 0.05)", groups.NOISE_OPTIONS)
@with_options("Light and timing (default here: --jitter-ps 70)", groups.RENDER_OPTIONS)
@with_options("Rig (defaults here: --bins 256 --bin-ps 64)", simulator.RIG_OPTIONS)
@with_options("Placing named scenes", simulator.SCENE_OPTIONS)
@with_options("Random scenes", groups.SOURCE_OPTIONS)
@with_options("What to vary", groups.SWEEP_OPTIONS)
def evaluate(
    scenes: Annotated[list[str] | None, _SCENES] = None,
    method: Annotated[list[str] | None, _METHODS] = None,
    output: Annotated[Path, _OUTPUT] = Path("nlos-evaluation"),
    scores: Annotated[str | None, _SCORES] = None,
    like: Annotated[Path | None, _LIKE] = None,
    resume: Annotated[bool, _RESUME] = True,
    device: Device = None,
    **options: Any,
) -> None:
    """Score methods on scenes with a known truth, over scan densities and photon levels."""
    columns = groups.check_scores(scores.split(",")) if scores else None
    given = check(groups.ALL_OPTIONS, options, "evaluate")
    reports = [output / name for name in groups.REPORTS]
    refuse_overwriting(reports, [*(scenes or ()), *given.values()])

    from nloskit.workflows.evaluate import evaluate as run

    rig = load_like(like, given)
    with progress_bar("evaluating") as report:
        settings: dict[str, Any] = {"output": output, "like": rig, "resume": resume}
        evaluation = run(
            method or None, scenes or (), device=device, progress=report, **settings, **given
        )
    print(evaluation.table(columns))
    if evaluation.reused:
        note(f"reused {evaluation.reused} finished runs; --no-resume repeats them")
    for line in evaluation.failures():
        note(line)
    note(f"wrote {', '.join(map(str, reports))}")
    if all(row["error"] for row in evaluation.rows if row["method"] != "black"):
        raise InputError("No method gave a result. The reasons are above.")
