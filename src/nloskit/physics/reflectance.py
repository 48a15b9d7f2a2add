"""How a hidden surface and the wall return light."""

import math
from dataclasses import astuple, dataclass

from nloskit.core.errors import InputError


@dataclass(frozen=True, kw_only=True, slots=True)
class Reflectance:
    """The powers in the three-bounce law; the defaults are Lambertian.

    A surfel at distances ``r_l``, ``r_s`` from the laser and sensor spots returns its weight times

        (cos_l cos_s) ** surfel_power * (wall_l wall_s) ** wall_power
        / (r_l r_s) ** (range_power / 2)
        * (1 - gloss + gloss * (shininess + 8) / 8 * cos_h ** shininess) * cos_b ** retro_power

    ``cos`` are the cosines at the surfel and ``wall`` those at the wall. ``cos_h`` is the cosine
    between the normal and the bisector of the two legs, and ``cos_b`` between it and either leg.
    """

    range_power: float = 4.0  #: Of the distance in a confocal scan.
    surfel_power: float = 1.0  #: For each leg, so a confocal scan sees twice this.
    wall_power: float = 1.0  #: For each leg.
    gloss: float = 0.0  #: Share of the Blinn-Phong lobe, from 0 to 1.
    shininess: float = 40.0
    retro_power: float = 0.0  #: Narrows the return towards the laser spot; no effect if confocal.

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in astuple(self)) or self.gloss > 1:
            raise InputError(f"Powers must be at least 0, and gloss from 0 to 1; got {self}.")

    @property
    def lobe_peak(self) -> float:
        """Height of the glossy lobe, which keeps its energy about the same at any shininess."""
        return self.gloss * (self.shininess + 8) / 8


DIFFUSE = Reflectance()
GLOSSY = Reflectance(gloss=0.5)
#: Light goes back to the spot that it came from, so the second leg loses nothing with distance.
RETROREFLECTIVE = Reflectance(range_power=2.0, surfel_power=0.5, wall_power=0.5, retro_power=200.0)
MATERIALS = {"diffuse": DIFFUSE, "glossy": GLOSSY, "retroreflective": RETROREFLECTIVE}
