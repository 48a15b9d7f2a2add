"""Methods that read geometry from the times of edges."""

from typing import TYPE_CHECKING

from nloskit.registry.entries import Method, Needs

if TYPE_CHECKING:
    from nloskit.core.capture import Capture

_FEWEST_POINTS, _WIDEST_PITCH = 9, 0.075


def _is_dense(capture: "Capture") -> bool:
    """Tell whether an edge can be followed from one scan point to the next."""
    layout = capture.layout
    if layout.kind not in ("confocal", "single spot") or layout.grid is None:
        return False
    return min(layout.grid.shape) >= _FEWEST_POINTS and layout.spacing <= _WIDEST_PITCH


METHODS: tuple[Method, ...] = (
    Method(
        name="fermat",
        summary="Oriented points from the times of the histograms' edges; needs many photons",
        paper="Xin et al., CVPR 2019",
        target="nloskit.methods.geometric.fermat:fermat",
        needs=Needs(
            f"a regular grid of {_FEWEST_POINTS} x {_FEWEST_POINTS} or more points at most "
            f"{100 * _WIDEST_PITCH:g} cm apart on a flat wall, confocal or with one spot held",
            _is_dense,
        ),
        kind="plain",
    ),
)
