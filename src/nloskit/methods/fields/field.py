"""What the fit needs of a scene."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.fields.grids import Box
from nloskit.methods.fields.networks import BackgroundNetwork
from nloskit.methods.fields.rays import Samples
from nloskit.physics.surfels import Surfels

#: Tensors that are fitted, with their step sizes.
Groups = list[tuple[Sequence[Tensor], float]]


@dataclass(frozen=True, eq=False)
class Glow:
    """The samples that return light, as diffuse surfels."""

    samples: Samples
    surfels: Surfels
    light: Tensor  #: What each adds to its ray; without gradient.


class Field(ABC):
    """A scene that rays can sample."""

    box: Box
    targets: Tensor  #: ``(n, 3)``: points whose outline holds all that is not empty.
    step: float  #: Between samples, in metres.
    groups: Groups
    background: BackgroundNetwork | None = None  #: Replaces the instrument's stray light.

    @abstractmethod
    def update(self, *, survey: bool) -> None:
        """Follow a change of the parameters. With `survey`, also find the empty space anew."""

    @abstractmethod
    def probe(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """See `rays.Probe`."""

    @abstractmethod
    def shine(self, samples: Samples) -> Glow:
        """Return what `samples` send back."""

    @abstractmethod
    def picture(self, threshold: float | None) -> Reconstruction:
        """Return the view from the wall."""

    def penalty(self, glow: Any, rows: Tensor, misfit: float) -> Tensor | float:
        """Return the constraints' cost for a `glow` whose rays left these `rows` of the counts."""
        return 0.0

    def refined(self) -> "Field":
        """Return the field to go on with, once the scene's extent is known."""
        return self
