"""CC-SOCR's folders (Liu et al., 2023): pairs of spots, as grid indices with no units."""

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable
from nloskit.io.draft import Draft, fit_vectors
from nloskit.io.frame import spots_of
from nloskit.io.settings import Settings

NAME = "CC-SOCR"


def recognise(container: Container) -> str | None:
    has_points = container.holds("C_i") or container.holds("C_d")
    return "sub_Sig" if container.holds("sub_Sig") and has_points else None


def read(container: Container, histograms: Variable, settings: Settings) -> Draft:
    draft = Draft(source=histograms, time_axis=-1)
    indices = {}
    for end, name in (("laser", "C_i"), ("sensor", "C_d")):
        if not container.holds(name):
            raise InputError(f"{name}.mat, with the {end}'s spots, is missing. Put it beside this.")
        stored = fit_vectors(container.numbers(name), draft.scan_shape, name)
        indices[end] = stored[..., [1, 2, 0]]  # From depth, horizontal, vertical.
    depth, lateral = _units(spots_of(indices), settings)
    draft.fields |= {end: spots * [lateral, lateral, depth] for end, spots in indices.items()}
    return draft


def _units(indices: np.ndarray, settings: Settings) -> tuple[float, float]:
    """Return metres per index in depth and along the wall."""
    is_level = not indices[:, 2].any()
    extent = np.ptp(indices[:, :2], axis=0)
    why = "CC-SOCR files give neither their coordinates' units nor their bin width."
    if is_level and extent.any() and settings.has("wall_size") and not settings.has("units"):
        settings.require("bin_ps", why=why)
        size = settings.get("wall_size")
        unit = max(size) / extent.max()
        if len(size) == 2 and not np.allclose(size, unit * extent, rtol=0.01):
            raise InputError(
                f"--wall-size must keep the scan's ratio, {extent[0]:g}:{extent[1]:g}."
            )
        settings.notes.append(f"The wall size makes one grid index {unit:.4g} m; or give --units.")
        return unit, unit
    settings.require("units", "bin_ps", why=why)
    units = settings.get("units")
    if len(units) == 1 and not is_level:
        raise InputError("This wall has relief, so give both units: --units DEPTH,LATERAL.")
    return units[0], units[-1]
