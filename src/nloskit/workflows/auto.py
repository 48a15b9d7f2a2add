"""Choose the method that suits a capture."""

import dataclasses

import torch
from torch import Tensor

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.fitted import Fitted, Progress
from nloskit.prepare.counts import Counts, is_worse

_FEWEST_PAIRS = 16  # With fewer, too few can be withheld to judge a fit.
_SPARSE_GRID = 600
_SPARSE_PATTERN = 2000
_WELL_EXPLAINED = 0.7


def direct_choice(capture: Capture) -> str:
    """Return the direct method that gives the best picture of this kind of scan."""
    return "lct" if capture.is_confocal and capture.layout.grid else "phasor"


def is_sparse(capture: Capture) -> bool:
    """Tell whether the scan is so thin that a fit is worth its time."""
    layout = capture.layout
    return _FEWEST_PAIRS <= layout.n_pairs <= (_SPARSE_GRID if layout.grid else _SPARSE_PATTERN)


def best_fit(counts: Counts, progress: Progress | None, **options: object) -> Reconstruction | None:
    """Return the fit that best predicts withheld scan points; None if none shows a scene.

    The surface fit comes first. A volume is tried only if that leaves much unexplained.
    """
    known, withheld = counts.split()
    signal = (known.histograms - known.background) * known.recorded
    # A fit that knows where the scene is must do better than the average histogram.
    average = (signal.sum(0) / known.recorded.sum(0).clamp(min=1)).expand_as(withheld.histograms)
    ignorant = withheld.misfit(average)

    def run(name: str, data: Counts) -> Fitted:
        method = registry.find(name)
        shared = {o.name: options[o.name] for o in method.options if o.name in options}
        return method.load()(data, progress=progress, **shared)

    name, fitted = "surfel", run("surfel", counts)
    predicted = (fitted.predict_blind or fitted.predict)(withheld.capture)
    misfit = withheld.misfit(predicted)
    explained = _explained(withheld, predicted, misfit, ignorant)
    if explained < _WELL_EXPLAINED and not fitted.cut_short:
        predicted = run("csa", known).predict(withheld.capture)
        if is_worse(misfit, other := withheld.misfit(predicted), 2.0, 0.01):
            name, fitted, misfit = "csa", run("csa", counts), other
            explained = _explained(withheld, predicted, misfit, ignorant)
    if not is_worse(ignorant, misfit, 1.0, 0.0):
        return None
    line = f"method: {name}, which explains {explained:.0%} of {len(misfit)} withheld histograms"
    return fitted.result.replace(method=name, steps=(line, *fitted.result.steps))


def _explained(withheld: Counts, predicted: Tensor, misfit: Tensor, ignorant: Tensor) -> float:
    """Return how far `misfit` has come from `ignorant` towards that of counting noise alone."""
    expected = (predicted.clamp(min=0) + withheld.background).cpu()
    drawn = torch.poisson(expected, torch.Generator().manual_seed(0)).to(predicted)
    ideal = dataclasses.replace(withheld, capture=withheld.capture.replace(transients=drawn))
    room = (ignorant - ideal.misfit(predicted)).sum().clamp(min=1e-9)
    return min(max(float((ignorant - misfit).sum() / room), 0.0), 1.0)
