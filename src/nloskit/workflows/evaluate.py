"""Score methods over scenes, scan densities and photon levels."""

import itertools
import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from nloskit import registry
from nloskit.core import __version__
from nloskit.core.capture import Capture
from nloskit.core.options import check, take
from nloskit.core.tensors import choose_device
from nloskit.view.sheet import Panel
from nloskit.workflows.evaluation import options as groups
from nloskit.workflows.evaluation.cases import Case, Named, cases
from nloskit.workflows.evaluation.contestants import Methods, contestants
from nloskit.workflows.evaluation.report import Evaluation
from nloskit.workflows.evaluation.store import Store
from nloskit.workflows.evaluation.sweep import Sweep
from nloskit.workflows.evaluation.tables import Row
from nloskit.workflows.evaluation.trial import Outcome, Trial, forget, kept_points, run

#: Told the share of the work that is done, and what is running.
Report = Callable[[float, str], None]

_PICTURE_ROWS = 12  # Whole scenes are added to the picture grid until it has this many.


def evaluate(
    methods: Methods | None = None,
    scenes: Named | Iterable[Named] = (),
    *,
    output: str | os.PathLike[str] | None = None,
    like: Capture | None = None,
    resume: bool = True,
    device: str | torch.device | None = None,
    progress: Report | None = None,
    **options: Any,
) -> Evaluation:
    """Run methods on scenes with a known truth, and score them beside a black image.

    Parameters
    ----------
    methods
        Names such as ``"fk"``, ``"auto"`` and ``"lct snr=0.5"``; functions, also as
        ``"module:function"`` or ``"file.py:function"``; or a dict that names them. A function
        takes a `Capture` and returns a `Reconstruction`. By default, the direct methods.
    scenes
        Built-in shapes, ``"text:AB"``, meshes, `Scene`s, or captures that hold a truth.
        By default, a few from the seeded `SceneSource`.
    output
        A folder for the CSV, the Markdown report, the picture grid and each finished run.
    like
        A capture whose scan and time axis the scenes are simulated on.
    resume
        Reuse the runs in `output` that had the same scene, settings and code.
    progress
        Called with the share of the work that is done, and a label.
    **options
        The flags of ``nlos evaluate``, such as `strides`, `photons`, `fill`, `random`,
        `families` and the simulator's.
    """
    for name in ("families", "hold_out"):
        if not isinstance(options.get(name), str | None):
            options[name] = ",".join(options[name]) or None
    given = check(groups.ALL_OPTIONS, options, "evaluate")
    rest = dict(given)
    sweep = Sweep(
        **take(groups.SWEEP_OPTIONS, rest),
        noise={"ambient": groups.AMBIENT} | take(groups.NOISE_OPTIONS, rest),
        device=str(choose_device(device)),
    )
    store = None if output is None else Store(Path(output))
    direct = [name for name, method in registry.METHODS.items() if method.direct]
    entrants = contestants(direct if methods is None else methods)
    found = cases(scenes, like, sweep.seed, rest)
    plans = [sweep.trials(case, entrants) for case in found]

    n_trials = sum(1 + sum(map(len, lines)) for lines in plans)
    position, reused = itertools.count(), 0

    def finish(trial: Trial) -> Outcome:
        nonlocal reused
        report = partial(_report, progress, trial, next(position), n_trials)
        if store and resume and (outcome := store.get(trial)):
            reused += trial.contestant is not None
            return outcome
        report(0.0)
        outcome = run(trial, report)
        if store:
            store.put(trial, outcome)
        return outcome

    rows: list[Row] = []
    panels: list[list[Panel]] = []
    try:
        for case, lines in zip(found, plans, strict=True):
            baseline, is_shown = finish(Trial(case)), len(panels) < _PICTURE_ROWS
            for line in lines:
                outcomes = [finish(trial) for trial in line]
                rows.append(_row(line[0], baseline) | {"method": "black", "input": ""})
                rows += map(_row, line, outcomes)
                if is_shown:
                    panels.append(_panels(rows[-len(line) :], outcomes, baseline))
    finally:
        forget()
    evaluation = Evaluation(rows, _settings(given, found, like, sweep), panels, reused)
    if store:
        evaluation.write(store.folder)
    return evaluation


def _report(progress: Report | None, trial: Trial, index: int, total: int, share: float) -> None:
    if progress:
        doing = f"{trial.contestant.name}, {_scan(trial)}" if trial.contestant else "simulating"
        progress((index + share) / total, f"{trial.case.name}: {doing}")


def _scan(trial: Trial) -> str:
    return " x ".join(map(str, kept_points(trial.case.scan_shape, trial.stride)))


def _row(trial: Trial, outcome: Outcome) -> Row:
    level = f"{trial.photons:.10g}" if trial.photons else "no noise"
    return {
        "scene": trial.case.name,
        "scan": _scan(trial),
        "photons": "as recorded" if trial.case.is_noisy else level,
        "method": trial.contestant.name if trial.contestant else "black",
        "input": "nearest fill" if trial.filled else "as scanned",
        **{name: outcome.scores.get(name, math.nan) for name in groups.SCORES},
        "error": outcome.error,
    }


def _panels(rows: list[Row], outcomes: list[Outcome], baseline: Outcome) -> list[Panel]:
    first, truth = rows[0], baseline.picture
    unit = " photons" if first["photons"][0].isdigit() else ""
    scan = first["scan"].replace(" ", "")
    panels = [Panel(first["scene"], f"{scan}, {first['photons']}{unit}", truth)]
    for row, outcome in zip(rows, outcomes, strict=True):
        title = row["method"] + (", filled" if row["input"] == "nearest fill" else "")
        caption = "" if row["error"] else f"F {row['f_score']:.2f}, {row['psnr_crop']:.1f} dB"
        panels.append(Panel(title, caption, outcome.picture, outcome.error))
    return panels


def _settings(
    given: dict[str, Any], found: list[Case], like: Capture | None, sweep: Sweep
) -> dict[str, Any]:
    """Return what the report says of the scenes, the rig and the noise."""
    settings: dict[str, Any] = {"nloskit": __version__, "device": sweep.device, "seed": sweep.seed}
    settings["scenes"] = [case.name for case in found]
    if any(case.is_simulated for case in found):
        settings |= groups.with_defaults(given, like is None)
    if like is not None:
        settings["like"] = like
    return settings | ({} if all(case.is_noisy for case in found) else sweep.noise) | given
