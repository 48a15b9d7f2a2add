"""Score a result against its truth, when the two lie on different grids.

The truth alone decides where to look. A result is read as tiles, in metres: what it does not
cover is black and empty, and surface that it claims beyond the truth's grid is false.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.metrics import images, surfaces
from nloskit.metrics.arrays import floats

_CROP_MARGIN = 0.15  # Metres round the object.
_USM_PIXELS, _USM_SAMPLES = 128, 4
_CHAMFER_POINTS = 2048

Axes = Sequence[np.ndarray]


def score(
    result: Reconstruction, truth: Reconstruction, *, frame: Sequence[float] | None = None
) -> dict[str, float]:
    """Return every score of `result`. One that is undefined, such as a black image's depth, is NaN.

    Parameters
    ----------
    result, truth
        On any grids.
    frame
        The whole picture, ``x0, x1, y0, y1`` in metres: usually the scanned part of the wall.
        By default the truth's own extent.
    """
    if not isinstance(result, Reconstruction) or not isinstance(truth, Reconstruction):
        raise TypeError(
            f"score takes two Reconstructions; got {type(result).__name__} and "
            f"{type(truth).__name__}. A simulated capture's truth is capture.truth."
        )
    if not truth.mask.any() or not truth.image.max() > 0:
        raise InputError("The truth shows no surface, so there is nothing to score against.")
    own = [edges[[0, -1]] for edges in map(_edges, _axes(truth))]
    spans = np.array(own) if frame is None else floats(frame).reshape(-1, 2)
    if spans.shape != (2, 2) or not (np.isfinite(spans).all() and (np.diff(spans) > 0).all()):
        raise InputError(f"frame must be x0, x1, y0, y1, ascending and in metres; got {frame}.")
    return (
        _surface_scores(result, truth)
        | _image_scores(result, truth, spans)
        | _usm_scores(result, truth, spans)
    )


def black(truth: Reconstruction) -> Reconstruction:
    """Return the result that shows nothing: the score that any method has to beat."""
    nothing = torch.zeros_like(truth.image)
    return Reconstruction(
        x=truth.x, y=truth.y, z=truth.z, image=nothing, depth=nothing + torch.nan, method="black"
    )


def _surface_scores(result: Reconstruction, truth: Reconstruction) -> dict[str, float]:
    axes, true_depth = _axes(truth), floats(truth.depth)
    depth = _read(result, "depth", axes, np.nan)
    own_depth, beyond = floats(result.depth), _cells_beyond(result, truth)
    strays = np.isfinite(own_depth) & (beyond > 1e-6)
    stray = float(beyond[strays].sum())
    angle = math.nan
    if result.normals is not None and truth.normals is not None:
        both = np.isfinite(depth)[..., None]
        true_normals = np.where(both, floats(truth.normals), np.nan)
        angle = surfaces.normal_angle(_read(result, "normals", axes, np.nan), true_normals)
    inside = _cloud(axes, depth)
    distance = surfaces.chamfer(
        np.concatenate([inside, _cloud(_axes(result), np.where(strays, own_depth, np.nan))]),
        _cloud(axes, true_depth),
        areas=np.concatenate([np.ones(len(inside)), beyond[strays]]),
        most=_CHAMFER_POINTS,
    )
    return {
        "f_score": surfaces.f_score(depth, true_depth, stray=stray),
        "iou": surfaces.iou(depth, true_depth, stray=stray),
        "depth_mm": 1e3 * surfaces.depth_error(depth, true_depth),
        "normal_deg": angle,
        "chamfer_mm": 1e3 * distance,
    }


def _image_scores(
    result: Reconstruction, truth: Reconstruction, spans: np.ndarray
) -> dict[str, float]:
    axes, mask = _axes(truth), np.isfinite(floats(truth.depth))
    boxes = [axis[mask.any(1 - k)][[0, -1]] for k, axis in enumerate(axes)]
    crops = [box + np.array([-_CROP_MARGIN, _CROP_MARGIN]) for box in boxes]
    regions = {"crop": np.array(crops), "frame": np.concatenate([crops, spans], 1)}
    scores = {}
    for name, region in regions.items():
        cells = [_covering(axis, span) for axis, span in zip(axes, region, strict=True)]
        image, target = _picture(result, cells), _picture(truth, cells)
        # Albedo is white at 1; a truth that is brighter than that is on some other scale.
        target /= max(target.max(), 1)
        image *= images.best_gain(image, target)
        scores[f"psnr_{name}"] = images.psnr(image, target)
        fits = min(image.shape) >= images.SSIM_WINDOW
        scores[f"ssim_{name}"] = images.ssim(image, target) if fits else math.nan
    return scores


def _usm_scores(
    result: Reconstruction, truth: Reconstruction, spans: np.ndarray
) -> dict[str, float]:
    n = _USM_PIXELS * _USM_SAMPLES
    cells = [low + (high - low) * np.arange(0.5, n) / n for low, high in spans]
    blocks = (_USM_PIXELS, _USM_SAMPLES) * 2
    image, target = (
        _picture(item, cells).reshape(blocks).sum(1).sum(2) for item in (result, truth)
    )
    return images.usm_protocol(images.to_peak(image), target)


def _axes(item: Reconstruction) -> Axes:
    axes = floats(item.x), floats(item.y)
    if not all(len(axis) > 1 and (np.diff(axis) > 0).all() for axis in axes):
        raise InputError("x and y must each ascend through two or more pixel centres, in metres.")
    return axes


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _covering(axis: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return the centres of `axis`, continued or cut so that they just cover `span`."""
    pitch = np.ptp(axis) / (len(axis) - 1)
    first, last = np.round((np.array([span.min(), span.max()]) - axis[0]) / pitch)
    return axis[0] + pitch * np.arange(first, last + 1)


def _read(item: Reconstruction, name: str, axes: Axes, empty: float) -> np.ndarray:
    """Return an array of `item` at the points of `axes`, with `empty` where it has no pixel."""
    values = floats(getattr(item, name))
    values = np.where(np.isfinite(values), values, empty)
    values = np.pad(values, [(1, 1), (1, 1), (0, 0)][: values.ndim], constant_values=empty)
    for k, (own, wanted) in enumerate(zip(_axes(item), axes, strict=True)):
        values = values.take(np.searchsorted(_edges(own), wanted), k)
    return values


def _picture(item: Reconstruction, axes: Axes) -> np.ndarray:
    return _read(item, "image", axes, 0.0)


def _cells_beyond(result: Reconstruction, truth: Reconstruction) -> np.ndarray:
    """Return how much of each pixel of `result` is off the truth's grid, in the truth's cells."""
    whole, within = [], []
    for own, true in zip(map(_edges, _axes(result)), map(_edges, _axes(truth)), strict=True):
        pitch = np.diff(true).mean()
        whole.append(np.diff(own) / pitch)
        within.append(np.diff(own.clip(true[0], true[-1])) / pitch)
    return np.outer(*whole) - np.outer(*within)


def _cloud(axes: Axes, depth: np.ndarray) -> np.ndarray:
    i, j = np.nonzero(np.isfinite(depth))
    return np.stack([axes[0][i], axes[1][j], depth[i, j]], 1)
