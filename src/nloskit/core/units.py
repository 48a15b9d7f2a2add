"""Conversions used at the edges; inside, time is optical path in metres."""

import math

SPEED_OF_LIGHT = 299_792_458.0
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def path_from_ps(picoseconds: float, speed: float = SPEED_OF_LIGHT) -> float:
    """Return the metres that a wave of `speed` (m/s) travels in that time."""
    return picoseconds * 1e-12 * speed


def ps_from_path(metres: float, speed: float = SPEED_OF_LIGHT) -> float:
    """Return the picoseconds that a wave of `speed` (m/s) takes to travel that far."""
    return metres / speed * 1e12
