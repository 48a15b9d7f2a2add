"""Predict a dense capture from a sparse one."""

from typing import Any

from nloskit import registry
from nloskit.core.capture import Capture
from nloskit.core.options import check
from nloskit.methods.fitted import Progress


def upsample(
    capture: Capture,
    like: Capture,
    method: str = "surfel",
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Capture:
    """Predict the histograms of `capture`'s scene at the scan points and time axis of `like`.

    Parameters
    ----------
    like
        Only its geometry is read.
    method
        ``nearest``, ``cubic``, or a fitted method, whose scene is then rendered again.
    **options
        For a fitted method, the options of `reconstruct`.

    Returns
    -------
    Capture
        Expected values, in the units of `capture`.
    """
    entry = registry.find_upsampler(method)
    options = options | {"progress": progress} if entry.configurable else check((), options, method)
    predicted = entry.load()(capture, like, method, **options)
    line = f"Predicted by {method} from {capture.layout.n_pairs} histograms."
    return predicted.replace(notes=(*capture.notes, *predicted.notes, line))
