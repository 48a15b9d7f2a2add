"""Front views in a grid."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nloskit.core.reconstruction import Reconstruction
from nloskit.view.figure import draw_front

_SIDE, _GAP, _HEADING, _MARGIN = 1.9, 0.12, 0.42, 0.62  # Inches.
_LETTERS = 28  # That fit across a panel.
_TEXT: dict[str, Any] = {"fontsize": 8, "parse_math": False, "ha": "center"}


@dataclass(frozen=True)
class Panel:
    """One picture, or the reason why there is none."""

    title: str
    caption: str
    result: Reconstruction | None
    error: str = ""


def write_sheet(rows: Sequence[Sequence[Panel]], target: Path, *, one_view: bool = False) -> None:
    """Write panels as a PNG. Each row shows the area of its first picture, on one scale.

    With `one_view`, every row shows the area that a typical picture covers.
    """
    below = 0.0 if one_view else 0.2  # Room for the x ticks of a row that has its own.
    width = _MARGIN + max(map(len, rows)) * (_SIDE + _GAP)
    pitch = _SIDE + _HEADING + below
    height = len(rows) * pitch + _MARGIN - below - _GAP
    figure = Figure(figsize=(width, height))
    everything = [panel for row in rows for panel in row]
    for i, row in enumerate(rows):
        view = _view(everything if one_view else row[:1])
        for j, panel in enumerate(row):
            left, bottom = _MARGIN + j * (_SIDE + _GAP), height - (i + 1) * pitch + below
            axes = figure.add_axes((left / width, bottom / height, _SIDE / width, _SIDE / height))
            _draw(axes, panel, view)
            is_last = i == len(rows) - 1
            axes.set_xlabel("x (m)" if is_last else "", fontsize=8)
            axes.set_ylabel("y (m)", fontsize=8)
            # Ticks are most of the drawing time, so only the first column has them.
            axes.xaxis.set_visible(j == 0 and (is_last or not one_view))
            axes.yaxis.set_visible(j == 0)
            if j == 0:
                axes.tick_params(labelsize=7)
                axes.locator_params(nbins=4)
    dpi = 150 if one_view else 100
    figure.savefig(target, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})


def _view(panels: Sequence[Panel]) -> tuple[float, float, float]:
    """Return the middle, x and y, and the half width of the square to show."""
    ends = [
        [[float(axis[0]), float(axis[-1])] for axis in (panel.result.x, panel.result.y)]
        for panel in panels
        if panel.result is not None
    ]
    box = np.median(ends or [[[-1, 1], [-1, 1]]], axis=0)
    return box[0].mean(), box[1].mean(), np.diff(box).max() / 2 or 1.0


def _draw(axes: Axes, panel: Panel, view: tuple[float, float, float]) -> None:
    if panel.result is None:
        lines = textwrap.fill(panel.error, _LETTERS, max_lines=11)
        axes.text(0.5, 0.5, lines, va="center", color="0.85", transform=axes.transAxes, **_TEXT)
    else:
        draw_front(axes, panel.result)
    x, y, half = view
    axes.set(aspect="auto", facecolor="0.15", xlim=(x + half, x - half), ylim=(y - half, y + half))
    title = panel.title if len(panel.title) <= _LETTERS else panel.title[: _LETTERS - 3] + "..."
    axes.set_title(f"{title}\n{panel.caption}", y=1, pad=4, **_TEXT)
