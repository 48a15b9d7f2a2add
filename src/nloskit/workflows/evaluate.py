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
from nloskit.core.errors import InputError
from nloskit.core.options import check, take
from nloskit.core.tensors import choose_device
from nloskit.simulate.detector import check_counting
from nloskit.view.sheet import Panel
from nloskit.workflows.evaluation import options as groups
from nloskit.workflows.evaluation.cases import Case, Named, cases
from nloskit.workflows.evaluation.contestants import Contestant, Methods, contestants
from nloskit.workflows.evaluation.report import Evaluation
from nloskit.workflows.evaluation.store import Store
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
    sweep: dict[str, Any] = {
        "strides": groups.STRIDES,
        "photons": groups.PHOTONS,
        "fill": "nearest",
    }
    sweep |= {"seed": groups.SEED} | take(groups.SWEEP_OPTIONS, rest := dict(given))
    noise = {"ambient": groups.AMBIENT, "seed": sweep["seed"]} | take(groups.NOISE_OPTIONS, rest)
    for level in sweep["photons"]:
        check_counting(noise | {"photons": level or None})
    store = None if output is None else Store(Path(output))
    direct = [name for name, method in registry.METHODS.items() if method.direct]
    entrants = contestants(direct if methods is None else methods)
    found = cases(scenes, like, sweep["seed"], rest)
    common = {"noise": tuple(sorted(noise.items())), "device": str(choose_device(device))}
    plans = [_plan(case, entrants, sweep, "strides" in given, common) for case in found]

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
    settings = {"nloskit": __version__, "device": common["device"]} | _described(given, found, like)
    evaluation = Evaluation(rows, settings | sweep | noise, panels, reused)
    if store:
        evaluation.write(store.folder)
    return evaluation


def _plan(
    case: Case,
    entrants: list[Contestant],
    sweep: dict[str, Any],
    strides_given: bool,
    common: dict[str, Any],
) -> list[list[Trial]]:
    """Return the trials of a scene, in one list for each density and photon level."""
    longest, lines = max(case.scan_shape), []
    for stride in dict.fromkeys(sweep["strides"]):
        kept = zip(kept_points(case.scan_shape, stride), case.scan_shape, strict=True)
        if any(n < min(2, whole) for n, whole in kept):
            if not strides_given:
                continue
            raise InputError(
                f"{case.name}: A stride of {stride} leaves too little of a scan that has "
                f"{longest} points along its longest axis. Lower --strides."
            )
        fills = {"nearest": [True], "none": [False], "both": [True, False]}[sweep["fill"]]
        for photons in [0.0] if case.is_noisy else dict.fromkeys(sweep["photons"]):
            lines.append(
                [
                    Trial(case, entrant, stride, photons, filled, **common)
                    for entrant in entrants
                    for filled in (fills if stride > 1 and _is_direct(entrant) else [False])
                ]
            )
    return lines


def _is_direct(entrant: Contestant) -> bool:
    return entrant.entry is not None and entrant.entry.direct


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
    panels = [Panel(first["scene"], f"{first['scan']}, {first['photons']}{unit}", truth)]
    for row, outcome in zip(rows, outcomes, strict=True):
        title = row["method"] + (", filled" if row["input"] == "nearest fill" else "")
        caption = "" if row["error"] else f"F {row['f_score']:.2f}, {row['psnr_crop']:.1f} dB"
        panels.append(Panel(title, caption, outcome.picture, outcome.error))
    return panels


def _described(given: dict[str, Any], found: list[Case], like: Capture | None) -> dict[str, Any]:
    """Return what the report says of the scenes and the rig."""
    simulated = {} if "response" in given else {"jitter_ps": groups.JITTER_PS}
    rig = groups.RIG if like is None else {"like": like}
    unused = {"bin_ps"} if "bin_length" in given else set()
    settings = {"scenes": [case.name for case in found]} | rig | simulated | given
    return {name: value for name, value in settings.items() if name not in unused}
