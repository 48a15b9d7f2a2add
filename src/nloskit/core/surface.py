"""From a volume to what is seen from the wall: image, mask, depth and normals."""

import torch
from torch import Tensor

from nloskit.core.reconstruction import Reconstruction

_BELOW_OTSU = 0.85
_EDGE = 0.55
_NEARER_SHARE = 0.6  # A nearer peak hides the brightest one if it is at least this bright.


def surface_of(
    volume: Tensor,
    axes: tuple[Tensor, Tensor, Tensor],
    *,
    threshold: float | None = None,
    vectors: Tensor | None = None,
) -> Reconstruction:
    """Find the surface in `volume` ``(x, y, z)``, whose voxel centres are `axes`, in metres.

    Pixels below `threshold`, a share of the brightest, get no depth; by default it is found
    from the image. `vectors` ``(x, y, z, 3)`` point out of the surface, at any length.
    """
    x, y, z = (axis.to(volume.device) for axis in axes)
    image = volume.amax(-1).clamp(min=0)
    plane = _nearest_peak(volume, image)
    mask = mask_of(image, threshold)
    depth = z[plane] + _between_planes(volume, plane) * (z[1] - z[0])
    normals = None
    if vectors is not None:
        picked = vectors.gather(2, plane[..., None, None].expand(-1, -1, 1, 3))[:, :, 0]
        normals = (picked / picked.norm(dim=-1, keepdim=True)).where(mask[..., None], torch.nan)
    depth = depth.to(volume.dtype).where(mask, torch.nan)
    return Reconstruction(x=x, y=y, z=z, image=image, depth=depth, volume=volume, normals=normals)


def volume_of(depth: Tensor, brightness: Tensor, z: Tensor) -> Tensor:
    """Draw surfaces ``(layer, x, y)`` into a volume ``(x, y, z)``, each in its nearest plane."""
    plane = torch.bucketize(depth.nan_to_num().to(z), (z[1:] + z[:-1]) / 2)
    volume = brightness.new_zeros((*depth.shape[1:], len(z)))
    return volume.scatter_add_(2, plane.movedim(0, -1), brightness.movedim(0, -1))


def mask_of(image: Tensor, threshold: float | None = None) -> Tensor:
    """Return where `image` shows a surface: above `threshold` times its peak, or Otsu's level."""
    if threshold is not None:
        return image > threshold * image.max()
    ordered = image.detach().flatten().double().sort().values
    n_dark = torch.arange(1, len(ordered), device=image.device)
    n_bright, total = len(ordered) - n_dark, ordered.cumsum(0)
    contrast = (total[-1] - total[:-1]) / n_bright - total[:-1] / n_dark
    level = ordered[int((n_dark * n_bright * contrast**2).argmax()) + 1]
    # One level cannot suit both dim and bright parts, so steep edges are also cut at half height.
    nearby = torch.max_pool2d(image[None], 3, 1, 1)[0]
    return (image > _BELOW_OTSU * level) & (image > _EDGE * nearby)


def _nearest_peak(volume: Tensor, brightest: Tensor) -> Tensor:
    crest = volume >= _NEARER_SHARE * brightest[..., None]
    crest[..., :-1] &= volume[..., :-1] >= volume[..., 1:]
    return crest.view(torch.uint8).argmax(-1)


def _between_planes(volume: Tensor, plane: Tensor) -> Tensor:
    """Return the vertex of the parabola through each peak and its neighbours, in planes."""
    steps = torch.arange(-1, 2, device=plane.device)
    nearby = (plane[..., None] + steps).clamp(0, volume.shape[-1] - 1)
    before, peak, after = volume.gather(-1, nearby).unbind(-1)
    bend = before - 2 * peak + after
    return ((before - after) / (2 * bend.where(bend < 0, -torch.inf))).clamp(-0.5, 0.5)
