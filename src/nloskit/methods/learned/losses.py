"""What the networks minimise."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from nloskit.learning.task import Batch
from nloskit.methods.learned.layers import Prediction

_SIMILARITY_SIGMA = 1.5  # Voxels.


def losses(network: nn.Module, batch: Batch, weights: Mapping[str, float]) -> dict[str, Tensor]:
    """Return each term that `weights` names, and their weighted sum as ``loss``.

    `batch` holds ``sparse`` and ``dense`` cubes and the ``stride``; for a network that makes
    pictures also ``image``, ``cover`` (each pixel's share with a surface) and ``plane``.
    """
    made = network(batch["sparse"], int(batch["stride"][0]))
    with torch.autocast(batch["sparse"].device.type, enabled=False):
        terms = {name: _term(name, made, batch) for name in weights}
    return {"loss": torch.stack([weights[name] * terms[name] for name in terms]).sum(), **terms}


def _term(name: str, made: Prediction, batch: Batch) -> Tensor:
    if name == "transients" and made.transients is not None:
        return rmse(made.transients, batch["dense"])
    if name == "squared" and made.transients is not None:
        return functional.mse_loss(made.transients, batch["dense"])
    if name == "image" and made.image is not None:
        return rmse(made.image, batch["image"])
    if name == "outline" and made.presence is not None:
        return functional.binary_cross_entropy_with_logits(made.presence, batch["cover"])
    if name == "depth" and made.scores is not None:
        return depth_entropy(made.scores, batch["plane"], batch["cover"])
    if name == "depth" and made.depth is not None:
        return ((made.depth - batch["plane"]).abs() * batch["cover"]).mean()
    if name == "similarity" and made.features is not None:
        return local_similarity(made.features)
    if name == "variation" and made.features is not None:
        return total_variation(made.features)
    raise ValueError(f"This network has no loss term {name!r}.")


def rmse(values: Tensor, target: Tensor) -> Tensor:
    return (functional.mse_loss(values, target) + 1e-12).sqrt()


def local_similarity(volumes: Tensor) -> Tensor:
    """Sum, over the channels, the distance from a 3 x 3 Gaussian blur across the view."""
    taps = (-0.5 * (torch.arange(-1, 2).to(volumes) / _SIMILARITY_SIGMA) ** 2).softmax(0)
    blurred = functional.pad(volumes, (0, 0, 1, 1, 1, 1), "replicate")
    for axis in (2, 3):
        blurred = blurred.unfold(axis, 3, 1) @ taps
    return ((blurred - volumes).square().mean((0, 2, 3, 4)) + 1e-12).sqrt().sum()


def total_variation(volumes: Tensor) -> Tensor:
    """Return the mean absolute difference of neighbours; a mean suits a volume of any size."""
    return torch.stack([volumes.diff(dim=axis).abs().mean() for axis in (2, 3, 4)]).mean()


def depth_entropy(scores: Tensor, plane: Tensor, cover: Tensor) -> Tensor:
    """Return the cross-entropy of each column of voxels choosing its surface's plane, or none."""
    plane, cover = (
        functional.pixel_unshuffle(values[:, None], 2).movedim(1, -1) for values in (plane, cover)
    )
    plane = plane.clamp(0, scores.shape[-1] - 1.001)
    near, far = scores.gather(-1, torch.cat([plane.long(), plane.long() + 1], -1)).chunk(2, -1)
    chosen = (cover * near.lerp(far, plane.frac())).mean()
    return functional.softplus(scores.logsumexp(-1)).mean() - chosen
