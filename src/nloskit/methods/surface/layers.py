"""Turn a cloud of voxels into height fields, one for each group of depths."""

import numpy as np
import torch
from torch import Tensor

from nloskit.methods.surface.seed import Cloud
from nloskit.methods.surface.sheets import Maps
from nloskit.physics.banded import Banded, smoothing

_LEAST_LIGHT = 0.008  # Share of the photons that earns a group of depths its own sheet.
_LEAST_ISLAND = 0.012  # Share of the brightest island.
_BORDER = 6  # Voxels.


def sheets_of(cloud: Cloud, most: int = 3) -> tuple[Maps, Tensor]:
    """Return the maps, and a mask of the cells in which the cloud shows a surface."""
    low = cloud.position.amin(0) - _BORDER * cloud.pitch
    index = ((cloud.position - low) / cloud.pitch).round().long()
    light = cloud.light.new_zeros((index.amax(0) + 1 + _BORDER).tolist())
    light[index.unbind(1)] = cloud.light
    # Surfaces survive smoothing, and specks of noise fade.
    support = _blurred(light, (1.5, 1.5, 1.5))
    z = low[2] + torch.arange(light.shape[2], device=light.device) * cloud.pitch[2]
    depths, albedos, masks = [], [], []
    for planes in _groups(support, most):
        column = support[..., planes].sum(-1)
        sharp = (support[..., planes] / support[..., planes].max()) ** 3
        sharp = sharp * (sharp >= 0.2 * sharp.amax(-1, keepdim=True))
        depth = (sharp * z[planes]).sum(-1) / sharp.sum(-1).clamp(min=1e-30)
        depths.append(_continued(depth, sharp.sum(-1) ** (2 / 3)))
        albedo = _blurred(light[..., planes].sum(-1, keepdim=True), (1.0, 1.0))[..., 0]
        albedos.append(albedo * ((depths[-1] * column).sum() / column.sum()) ** 3)
        masks.append(
            main_parts(column[None], column[None] > 0.15 * column.square().sum() / column.sum())[0]
        )
    corner = (low - cloud.pitch / 2).tolist()
    maps = Maps(
        torch.stack(depths), torch.stack(albedos), (corner[0], corner[1]), float(cloud.pitch[0])
    )
    return maps, torch.stack(masks)


def _groups(support: Tensor, most: int) -> list[slice]:
    """Split the depth planes at the gaps between objects, nearest first."""
    strength, light = support.amax((0, 1)), support.sum((0, 1))
    # A gap is a deep valley, whether the hills beside it are high or low.
    hills = torch.minimum(strength.cummax(0).values, strength.flip(0).cummax(0).values.flip(0))
    solid = (strength > 0.15 * hills) & (strength > 0.01 * strength.max())
    edges = torch.nn.functional.pad(solid.int(), (1, 1)).diff().nonzero()[:, 0].view(-1, 2).tolist()
    groups = sorted((slice(*pair) for pair in edges), key=lambda planes: -light[planes].sum())
    groups = groups[:1] + [g for g in groups[1:most] if light[g].sum() > _LEAST_LIGHT]
    return sorted(groups, key=lambda planes: planes.start)


def _blurred(volume: Tensor, sigmas: tuple[float, ...]) -> Tensor:
    for dim, sigma in enumerate(sigmas, -3):
        volume = Banded(smoothing(sigma, volume.shape[dim]), dim=dim).to(volume)(volume)
    return volume


def _continued(depth: Tensor, confidence: Tensor) -> Tensor:
    """Smooth `depth` where there is `confidence`, and carry it outward to where there is none."""
    pair = torch.stack([depth * confidence, confidence], -1).double()
    total = 1e-9 * pair.mean((0, 1))
    for sigma, trust in ((1.0, 1.0), (3.0, 0.1), (9.0, 0.01)):
        total = total + trust * _blurred(pair, (sigma, sigma))
    return (total[..., 0] / total[..., 1]).to(depth)


def main_parts(light: Tensor, mask: Tensor) -> Tensor:
    """Drop from `mask` ``(sheet, x, y)`` the islands that hold little of the `light`."""
    from scipy import ndimage

    within_sheet = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    labels = (
        torch.from_numpy(ndimage.label(mask.cpu().numpy(), within_sheet)[0]).to(mask.device).long()
    )
    totals = light.new_zeros(int(labels.max()) + 1).index_add_(
        0, labels.flatten(), (light * mask).flatten()
    )
    return mask & (totals >= _LEAST_ISLAND * totals.max())[labels]
