"""Any array in any container. The options say what it means."""

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft
from nloskit.io.points import count_points
from nloskit.io.scan import scanned_array
from nloskit.io.settings import Settings

NAME = "plain array"
_CLEARLY_LONGER = 1.5
_MOST_COORDINATES = 6


def recognise(container: Container) -> str:
    """Return the only array that could hold histograms."""
    arrays = [v for v in container.variables.values() if v.is_numeric and len(v.long_axes) >= 2]
    # Points, images and delay maps often lie beside the histograms.
    large = [v for v in arrays if v.long_axes[-1] > _MOST_COORDINATES and v.long_axes[0] > 3]
    cubes = [v for v in large if len(v.long_axes) > 2]
    biggest = max((v.size for v in cubes), default=0)
    candidates = [v for v in large if v in cubes or v.size * 8 > biggest] or arrays
    if len(candidates) > 1:
        raise InputError(
            f"Several arrays could be the histograms: {', '.join(map(str, candidates[:8]))}. "
            f"Choose one, as in --variable {candidates[0].name}."
        )
    if not candidates:
        raise InputError(f"No array has both a scan axis and a time axis. {listing(container)}")
    return candidates[0].name


def listing(container: Container) -> str:
    return f"It holds {', '.join(map(str, list(container.variables.values())[:8])) or 'nothing'}."


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    shape = histograms.long_axes
    if len(shape) not in (2, 3):
        raise InputError(
            f"{histograms} must have a time axis and one or two scan axes. Save one frame per "
            "file; for an exhaustive scan, save a row per pair and give --points."
        )
    is_grid = len(shape) == 3 or settings.has("scan_shape")
    geometry = "wall_size" if is_grid and not settings.has("points") else "points"
    axes = "" if settings.has("axes") else _evident_axes(histograms, settings)
    if axes is None:
        usual = "txy or tyx" if shape[0] == max(shape) > shape[-1] else "xyt, tyx or the like"
        usual = usual if len(shape) == 3 else "nt or tn"
        why = f"The axis order of {histograms} is ambiguous: it may be {usual}."
        settings.require("axes", geometry, "bin_ps", why=why, axes=usual[: len(shape)])
    settings.require(geometry, "bin_ps", why=f"The file does not say how {histograms} was scanned.")
    if axes:
        settings.notes.append(f"Read the axes of {histograms} as {axes}; --axes overrides that.")
    return scanned_array(histograms, settings, axes=axes or "", wall_size=None)


def _evident_axes(histograms: Variable, settings: Settings) -> str | None:
    """Return the axis order if the shape leaves no doubt that it is the usual one."""
    *scan, last = histograms.long_axes
    if len(scan) == 2:
        return "xyt" if scan[0] == scan[1] != last or last >= _CLEARLY_LONGER * max(scan) else None
    if scan[0] == last and settings.has("points", "scan_shape"):
        return None
    return "tn" if count_points(settings, (scan[0], last)) == last else "nt"
