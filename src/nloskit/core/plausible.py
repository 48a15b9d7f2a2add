"""Refuse sizes that only a wrong unit explains. Limits are in path, so they hold at any speed."""

from nloskit.core.errors import InputError
from nloskit.core.units import ps_from_path

_BIN_LENGTHS = (1e-4, 0.5)
_WALL_SIZES = (0.01, 30.0)
_LARGE_WALL = 10.0
_SLACK_FOR_FILES = 10  # A format fixes its units, so its values get the benefit of more doubt.


def check_bin_length(length: float, speed: float, *, is_given: bool = True) -> None:
    """Raise `InputError` unless `length`, typed by the user if `is_given`, can be metres."""
    if not _within(length, _BIN_LENGTHS, is_given):
        low, high = (ps_from_path(limit, speed) for limit in _BIN_LENGTHS)
        raise InputError(
            f"A bin width of {ps_from_path(length, speed):.3g} ps ({length:.3g} m of path) is "
            f"probably in the wrong unit. Give --bin-ps in picoseconds ({low:.2g} to {high:.4g}) "
            "or --bin-length in metres ({:g} to {:g}); for sound, --speed too.".format(
                *_BIN_LENGTHS
            )
        )


def check_wall_size(size: float, last_path: float, mend: str, *, is_given: bool = True) -> None:
    """Raise `InputError` unless `size` can be metres, for histograms that end at `last_path`."""
    dwarfs_scene = is_given and size > max(_LARGE_WALL, 2 * last_path)
    if dwarfs_scene or (size and not _within(size, _WALL_SIZES, is_given)):
        raise InputError(f"A wall size of {size:.4g} m is probably in the wrong unit. {mend}")


def _within(value: float, limits: tuple[float, float], is_given: bool) -> bool:
    slack = 1 if is_given else _SLACK_FOR_FILES
    return limits[0] / slack <= value <= limits[1] * slack
