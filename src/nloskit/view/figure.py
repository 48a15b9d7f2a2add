"""The four views of a result, in metres."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from nloskit.core.reconstruction import Reconstruction
from nloskit.core.surface import volume_of

_SIZE = (10.0, 8.6)


def show_result(result: Reconstruction) -> Figure:
    """Return the figure, known to pyplot so that `pyplot.show` and notebooks display it."""
    from matplotlib import pyplot

    return draw_result(result, pyplot.figure(figsize=_SIZE))


def write_result(result: Reconstruction, target: Path | IO[bytes]) -> None:
    """Write the figure as a PNG."""
    figure = draw_result(result, Figure(figsize=_SIZE))
    figure.savefig(target, format="png", dpi=100, pil_kwargs={"compress_level": 3})


def draw_result(result: Reconstruction, figure: Figure) -> Figure:
    """Draw front, depth, top and side views, as someone standing at the wall sees the scene."""
    spacing = {
        "left": 0.08,
        "right": 0.89,
        "bottom": 0.07,
        "top": 0.91,
        "hspace": 0.27,
        "wspace": 0.25,
    }
    (front, depth), (top, side) = figure.subplots(2, 2, gridspec_kw=spacing)
    draw_front(front, result)
    front.set_title("front, from the wall")
    picture = _draw(depth, result.depth, result, "xy", cmap="viridis_r")
    depth.set(title="depth", facecolor="0.9")
    figure.colorbar(picture, cax=depth.inset_axes((1.03, 0, 0.04, 1)), label="z (m)")
    volume = result.volume
    if volume is None:
        volume = volume_of(result.depth[None], (result.image * result.mask)[None], result.z)
    _draw(top, volume.amax(1), result, "xz", cmap="inferno", vmin=0)
    top.set_title("top")
    _draw(side, volume.amax(0).T, result, "zy", cmap="inferno", vmin=0)
    side.set_title("side")
    title = "{}: brightest at x = {:.3f}, y = {:.3f}, z = {:.3f} m"
    figure.suptitle(title.format(result.method, *result.peak), parse_math=False)
    return figure


def draw_front(axes: Axes, result: Reconstruction) -> None:
    """Draw the front image, with +x to the left."""
    _draw(axes, result.image, result, "xy", cmap="inferno", vmin=0)


def _draw(axes: Axes, values: Tensor, result: Reconstruction, names: str, **style: Any) -> Any:
    across, up = (_edges(getattr(result, name).cpu().numpy()) for name in names)
    pixels = values.detach().cpu().numpy().T
    picture = axes.imshow(
        pixels, origin="lower", extent=(*across, *up), interpolation="nearest", **style
    )
    axes.set(xlabel=f"{names[0]} (m)", ylabel=f"{names[1]} (m)")
    axes.set(adjustable="datalim", facecolor="0.15")
    axes.locator_params(nbins=6)
    if names[0] == "x":
        axes.invert_xaxis()
    return picture


def _edges(centres: NDArray) -> tuple[float, float]:
    half = np.ptp(centres) / (2 * len(centres) - 2) if len(centres) > 1 else 0.005
    return centres[0] - half, centres[-1] + half
