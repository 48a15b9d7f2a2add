"""Scenes from pictures and text. Each reads the right way round for someone at the wall."""

from pathlib import Path
from typing import Any

import numpy as np

from nloskit.core.errors import InputError
from nloskit.simulate.scene import Scene, from_quads

FONTS = ("DejaVuSans-Bold", "DejaVuSans", "DejaVuSerif-Bold", "DejaVuSansMono-BoldOblique")
_FONT_PIXELS = 192
_MOST_PIXELS = 384
_STEEPEST = 4.0  # A steeper rise between two pixels is a gap between surfaces, not a slope.


def from_text(text: str, *, font: str = FONTS[0]) -> Scene:
    """Return flat letters at the origin, 1 m along their longer side, in one of `FONTS`."""
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    if font not in FONTS:
        raise InputError(f"font must be one of {', '.join(FONTS)}; got {font!r}.")
    file = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{font}.ttf"
    style: dict[str, Any] = {"font": ImageFont.truetype(file, _FONT_PIXELS), "align": "center"}
    left, top, right, bottom = ImageDraw.Draw(Image.new("1", (1, 1))).textbbox(
        (0, 0), text, **style
    )
    page = Image.new("L", (int(right - left) + 2, int(bottom - top) + 2))
    ImageDraw.Draw(page).text((-left, -top), text, fill=255, **style)
    ink = np.asarray(page) > 127
    if not ink.any():
        raise InputError(f"The text {text!r} draws nothing. Give some letters, as in text:AB.")
    return from_mask(ink).replace(name=f"text:{text}")


def from_mask(mask: np.ndarray) -> Scene:
    """Return the true pixels of a ``(rows, columns)`` picture as a plate 1 m long at the origin."""
    x, y = np.nonzero(np.diff(_to_axes(mask).astype(int), axis=1, prepend=0, append=0))
    x, low, high = x[::2], y[::2], y[1::2]  # Runs start and end in turn.
    corners = [(x, low), (x, high), (x + 1, high), (x + 1, low)]
    plate = from_quads([np.stack([*corner, 0 * x], 1) for corner in corners])
    return plate.placed(size=1, center=(0, 0, 0))


def from_images(albedo: Any = None, depth: Any = 1.0, *, size: float = 1.0) -> Scene:
    """Return the surface that a picture and a depth map show, centred on the z axis.

    Parameters
    ----------
    albedo
        ``(rows, columns)``, as seen from the wall, top row first; 0 is empty. Default: all 1.
    depth
        z in metres: a number, or a picture like `albedo` in which 0 and NaN are empty.
    size
        The picture's longer side, in metres.
    """
    albedo, depth = np.asarray(1.0 if albedo is None else albedo, float), np.asarray(depth, float)
    shapes = {albedo.shape, depth.shape} - {()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 2:
        raise InputError(
            f"albedo and depth must be (rows, columns) alike; got {albedo.shape} and {depth.shape}."
        )
    step = -(-max(shape) // _MOST_PIXELS)
    albedo, depth = (_to_axes(a[::step, ::step]) for a in np.broadcast_arrays(albedo, depth))
    there = (albedo > 0) & (depth > 0) & np.isfinite(depth)
    if not there.any():
        raise InputError("The picture is empty: no pixel has both albedo and depth above 0.")
    pitch, z = size / max(there.shape), np.where(there, depth, np.nan)
    middle = np.column_stack([(np.argwhere(there) + 0.5 - np.divide(z.shape, 2)) * pitch, z[there]])
    along_x, along_y = (
        np.column_stack([np.broadcast_to(unit * pitch, (len(middle), 2)), rise[there]]) / 2
        for unit, rise in zip(np.eye(2), (_rise(z, pitch), _rise(z.T, pitch).T), strict=True)
    )
    corners = [middle + a * along_x + b * along_y for a, b in ((-1, -1), (-1, 1), (1, 1), (1, -1))]
    return from_quads(corners, albedo[there], "picture")


def _to_axes(picture: np.ndarray) -> np.ndarray:
    """Index a picture by x and y: seen from the wall, +x points left and +y up."""
    return picture[::-1, ::-1].T


def _rise(z: np.ndarray, pitch: float) -> np.ndarray:
    """Return the change of depth per pixel along the first axis, from the joined neighbours."""
    steps = np.diff(z, axis=0, prepend=np.nan, append=np.nan)
    joined = np.abs(steps) < _STEEPEST * pitch
    steps = np.where(joined, steps, 0)
    return (steps[1:] + steps[:-1]) / (1 + (joined[1:] & joined[:-1]))
