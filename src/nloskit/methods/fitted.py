"""What every fitted method returns."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.reconstruction import Reconstruction

#: Told the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Fitted:
    """A scene fitted to `Counts`, by a function ``method(counts, *, progress=None, **options)``."""

    result: Reconstruction
    #: Maps an aligned capture, whose own counts are not read, to the scene's return ``(n, t)``
    #: at its pairs and on its time axis, in photons and without background.
    predict: Callable[[Capture], Tensor]
    #: The same from a fit that never saw the withheld part of `Counts.split`, if one was made.
    predict_blind: Callable[[Capture], Tensor] | None = None
    cut_short: bool = False  #: By a time budget or an interruption.
