"""Predict a capture at other scan points from a fitted scene."""

from typing import Any

import torch
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.methods.fitted import Progress
from nloskit.prepare.align import like_timing
from nloskit.prepare.detector import valid_points
from nloskit.prepare.fill import rebinned
from nloskit.prepare.kriging import Kriging
from nloskit.workflows.reconstruct import Job


def rerender(
    capture: Capture,
    like: Capture,
    method: str,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Capture:
    """Fit a scene with `method` and render it for `like`; `options` are those of `reconstruct`.

    What the scene does not explain, such as the wall's own return, is interpolated and added.
    """
    job = Job.of(capture, method, **options)
    counts = job.preparation.counts(job.calibrated)
    fitted = job.method.load()(counts, progress=progress, **job.options)
    source = valid_points(job.calibrated)
    measured, scene = source.histograms.detach(), fitted.predict(source) * counts.unit

    def histograms(target: Capture) -> Tensor:
        kriging = Kriging(source.layout, target.layout, measured.device)
        wanted = ((counts.histograms - counts.background) * counts.recorded).sum(-1, keepdim=True)
        rendered = (fitted.predict(counts.capture) * counts.recorded).sum(-1, keepdim=True)
        # The added photons keep the ratio of a dark histogram near 1.
        steady = 0.05 * rendered.mean() + 1
        gain = ((wanted.clamp(min=0) + steady) / (rendered + steady)).log()
        known_gain, new_gain = kriging.values(gain)
        known = scene * known_gain.exp()
        rest = rebinned(kriging.counts(measured / counts.unit, known / counts.unit), source, target)
        new = fitted.predict(target) * new_gain.exp()
        return torch.maximum(new + rest, 0.01 * new).mul_(counts.unit).to(capture.transients.device)

    notes = (*job.preparation.steps, *fitted.result.steps)
    return like_timing(like, histograms).replace(notes=notes)
