"""The surfel fit: a surface that explains the counts, for any scan pattern."""

import dataclasses
import math

import torch
from torch import Tensor

from nloskit.core.errors import InputError
from nloskit.methods.clock import Clock
from nloskit.methods.fitted import Fitted, Progress
from nloskit.methods.surface.fit import Stage, descend
from nloskit.methods.surface.instrument import Instrument
from nloskit.methods.surface.layers import main_parts, sheets_of
from nloskit.methods.surface.model import Model
from nloskit.methods.surface.picture import picture_of
from nloskit.methods.surface.regrow import regrown
from nloskit.methods.surface.seed import find_cloud
from nloskit.methods.surface.sheets import Maps, grow
from nloskit.physics.reflectance import DIFFUSE, Reflectance
from nloskit.prepare.counts import Counts, is_worse

_FEWEST_HISTOGRAMS = 8
_DETAILS = 48  # Features across the scene that the prior expects.
_CELLS = (48, 64, 112)  # Across the scene: to find it, to compare settings, and to finish.
_STEPS = (150, 90, 260)
_WEIGHT_RATIO = 2.2
_ENOUGH_TO_REGROW = 400  # Histograms; fewer seldom show a part that the first search missed.


@torch.inference_mode(False)
@torch.enable_grad()
def surfel(
    counts: Counts,
    *,
    progress: Progress | None = None,
    weight: float = 1.0,
    iterations: int | None = None,
    bounds: tuple[float, ...] | None = None,
    threshold: float | None = None,
    budget: float | None = None,
) -> Fitted:
    """Fit a few height fields, the reflectance and the instrument to `counts`.

    Parameters
    ----------
    weight
        Multiplies the strength of the prior, which is chosen by predicting withheld scan points.
    iterations
        Steps of the last stage.
    bounds
        ``x0, x1, y0, y1, z0, z1`` in metres, within which the scene is looked for.
    threshold
        Share of the typical albedo below which there is no surface.
    budget
        Seconds after which to stop. Ctrl-C also returns the fit so far.
    """
    n = len(counts.histograms)
    if n < _FEWEST_HISTOGRAMS:
        raise InputError(f"surfel needs {_FEWEST_HISTOGRAMS} histograms or more; got {n}. Use bp.")
    iterations = iterations or round(_STEPS[2] * min(max(1, math.sqrt(n / 128)), 4))
    clock = Clock(_STEPS[0] + 5 * _STEPS[1] + iterations, progress, budget)
    known, withheld = counts.split()
    model = rough_fit(known, bounds, clock)
    model = _refined(model, known, _CELLS[1])
    stage = Stage(
        steps=_STEPS[1],
        weight=_first_weight(known, model.dispersion),
        detail=_extent(model.maps) / _DETAILS,
    )
    trial, stage = _validated(model, stage, known, withheld, bounds, clock)

    # More points call for more weight, as in `_first_weight`.
    strength = weight * stage.weight * _first_weight(counts, 1.0) / _first_weight(known, 1.0)
    last = Stage(steps=iterations, weight=strength, detail=stage.detail)
    model = descend(_refined(trial, counts, _CELLS[2]), counts, last, clock)

    law = model.law
    steps = (
        f"reflectance: range to the power -{law.range_power:.1f}, cosines to "
        f"{law.surfel_power:.1f} at the surface and {law.wall_power:.1f} at the wall",
        *model.instrument.describe(),
        f"prior: strength {strength:.2g}, from the photons and the withheld scan points",
        f"fit: deviance {model.dispersion:.2f} times that of counting noise",
        *clock.steps,
    )
    result = picture_of(model.maps, model.light(counts), threshold)
    given = {"weight": weight, "iterations": iterations, "bounds": bounds, "threshold": threshold}
    options = {name: value for name, value in given.items() if value is not None}
    return Fitted(
        result.replace(options=options, steps=steps),
        model.predict,
        trial.predict,
        bool(clock.steps),
    )


def rough_fit(
    counts: Counts,
    bounds: tuple[float, ...] | None = None,
    clock: Clock | None = None,
    *,
    law: Reflectance | None = DIFFUSE,
) -> Model:
    """Find the scene on coarse cells, without shadows. If `law` is None, it is estimated too."""
    with torch.inference_mode(False), torch.enable_grad():
        maps = _regridded(*sheets_of(find_cloud(counts, bounds)), _CELLS[0])
        weight, detail = _first_weight(counts, 1.0), _extent(maps) / _DETAILS
        stage = Stage(
            steps=_STEPS[0],
            weight=weight,
            detail=detail,
            anneal=maps.pitch,
            reach=6,
            learn_law=law is None,
        )
        return descend(
            Model(maps, Instrument(counts), law or DIFFUSE),
            counts,
            stage,
            clock or Clock(stage.steps, None, None),
        )


def _first_weight(counts: Counts, dispersion: float) -> float:
    """More photons could fit finer noise, so the prior must grow too, though more slowly."""
    photons = max(counts.photons, 0.1) * len(counts.histograms) / dispersion
    return max(1.25 * (photons / 7e4) ** 0.45, 0.2)


def _validated(
    model: Model,
    stage: Stage,
    known: Counts,
    withheld: Counts,
    bounds: tuple[float, ...] | None,
    clock: Clock,
) -> tuple[Model, Stage]:
    """Choose reflectance, shadows, more parts and the prior's weight by predicting `withheld`."""

    def attempt(start: Model, **changes: float) -> tuple[Model, Tensor]:
        fitted = descend(start, known, dataclasses.replace(stage, **changes), clock)  # type: ignore[arg-type]
        return fitted, fitted.misfit(withheld)

    best, misfit = attempt(model)
    if clock.hurried:
        return best, stage
    other, other_misfit = attempt(model, learn_law=True)
    if is_worse(misfit, other_misfit, 2.0, 0.015):
        model, best, misfit = other, other, other_misfit
    if model.shaded_share(known) > 0.01:
        other, other_misfit = attempt(dataclasses.replace(model, shadows=True))
        if is_worse(misfit, other_misfit, 1.0, 0.008):
            model, best, misfit = other, other, other_misfit
    if len(known.histograms) > _ENOUGH_TO_REGROW and (more := regrown(best, known, bounds)):
        other, other_misfit = attempt(more)
        best, misfit = attempt(best)  # It must have had as many steps.
        if is_worse(misfit, other_misfit, 2.0, 0.02):
            best, misfit = other, other_misfit
        model = best
    tried = {0: (best, misfit)}
    for side in (1, -1):
        tried[side] = attempt(model, weight=stage.weight * _WEIGHT_RATIO**side)
    power = _best_power(tried)
    if power:
        side = 1 if power > 0 else -1
        tried[2 * side] = attempt(tried[side][0], weight=stage.weight * _WEIGHT_RATIO ** (2 * side))
        power = _best_power(tried)
    return tried[math.ceil(power)][0], dataclasses.replace(
        stage, weight=stage.weight * _WEIGHT_RATIO**power
    )


def _best_power(tried: dict[int, tuple[Model, Tensor]]) -> float:
    """Choose among the fits that predict about as well as the best.

    If only noise is left, take the middle one. If not, a weak prior also draws surfaces for light
    that the model lacks, such as further bounces, so take the smoothest.
    """
    lowest = min((misfit for _, misfit in tried.values()), key=torch.sum)
    unexplained = tried[0][0].dispersion - 1
    share = min(max(0.1 * unexplained, 0.005), 0.02)
    good = [key for key, (_, misfit) in tried.items() if not is_worse(misfit, lowest, 1.0, share)]
    return max(good) if unexplained > 0.07 else (min(good) + max(good)) / 2


def _refined(model: Model, counts: Counts, cells: int) -> Model:
    """Crop to the parts that matter, on finer cells."""
    mask = main_parts(model.light(counts), model.maps.albedo > 0.25 * model.maps.levels)
    rest = dataclasses.replace(model.maps, albedo=model.maps.albedo * ~grow(mask, 3))
    dropped = (
        (Model(rest, model.instrument, model.law),) if mask.any() and rest.albedo.any() else ()
    )
    return dataclasses.replace(
        model, maps=_regridded(model.maps, mask, cells), dropped=model.dropped + dropped
    )


def _regridded(maps: Maps, mask: Tensor, cells: int) -> Maps:
    mask = mask if mask.any() else torch.ones_like(mask)
    box, used = maps.outline(mask, 0.15), mask.flatten(1).any(1)
    maps = dataclasses.replace(
        maps, depth=maps.depth[used], albedo=(maps.albedo * grow(mask, 3))[used]
    )
    return maps.resampled(box, max(box[1] - box[0], box[3] - box[2]) / cells)


def _extent(maps: Maps) -> float:
    return max(maps.depth.shape[1:]) * maps.pitch
