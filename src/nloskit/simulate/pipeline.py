"""From a scene to a capture."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.options import check, take
from nloskit.core.tensors import choose_device
from nloskit.core.units import FWHM_PER_SIGMA
from nloskit.physics.reflectance import MATERIALS, Reflectance
from nloskit.physics.response import blur
from nloskit.physics.scan import Scan
from nloskit.physics.surfels import WORTH_COMPILING, render
from nloskit.physics.visibility import Visibility, find_visibility
from nloskit.simulate import options as groups
from nloskit.simulate.detector import check_counting, count_photons, timing_response
from nloskit.simulate.rigs import make_rig, require_room
from nloskit.simulate.sampling import front_view, to_surfels
from nloskit.simulate.scene import Scene
from nloskit.simulate.staging import make_scene, settle

_FEWEST_ACROSS, _MOST_SURFELS = 48, 100_000
_VIEWS = 256


def simulate(
    scene: Scene | str | Path,
    like: Capture | None = None,
    *,
    material: Reflectance | str | None = None,
    spots: Any = None,
    response: Any = None,
    device: str | torch.device | None = None,
    compiled: bool | None = None,
    **options: Any,
) -> Capture:
    """Render a scene, and return the capture with its `truth`. There is no noise unless asked for.

    Parameters
    ----------
    scene
        A `Scene`, a mesh file, a picture, ``"text:AB"`` or a built-in shape; see `make_scene`.
    like
        A capture whose scan, time axis and delay are copied; the result is on its device.
        Without it, `make_rig` makes one from `spots` and the options.
    material
        The name of one, or any `Reflectance`.
    response
        A measured timing response: a file, or an array with `response_bin_ps`.
    device, compiled
        Where to compute, by default the best at hand, and as for `render`.
    **options
        Those in `nloskit.simulate.options`, which are also the flags of ``nlos simulate``.
    """
    if not isinstance(material, Reflectance):
        options["material"] = material
    given = check(groups.ALL_OPTIONS, options, "simulate")
    layout, placement = take(groups.RIG_OPTIONS, given), take(groups.SCENE_OPTIONS, given)
    counting = check_counting(take(groups.COUNTING_OPTIONS, given))
    if like is not None and not isinstance(like, Capture):
        raise InputError(f"like must be a Capture, as from nloskit.load; got {like!r}.")
    if like is not None and (layout or spots is not None):
        flag = next(iter(layout), "spots").replace("_", "-")
        raise InputError(f"--like gives the scan and the time axis, so leave out --{flag}.")
    rig = make_rig(spots=spots, **layout) if like is None else like
    timing = timing_response(rig, response=response, **take(groups.TIMING_OPTIONS, given))
    before = 0 if timing is None else len(timing) - 1 - int(timing.argmax())
    after = 0 if timing is None else int(timing.argmax())
    require_room(math.prod(rig.scan_shape), before + rig.n_bins + after)

    notes: list[str] = []
    may_move = like is None and "center" not in placement
    scene = settle(make_scene(scene, rig, **placement), rig, notes, may_move=may_move)
    if not isinstance(material, Reflectance):
        material = MATERIALS[given.get("material", "diffuse")]
    # Light from just outside the window is blurred into it, so render a longer one.
    scan = Scan.of(rig).padded(before, after)
    device = choose_device(device, rig.transients.device)
    light = _render(scene, scan, material, given, device, compiled)
    if not light[:, before : before + rig.n_bins].any():
        raise InputError(
            "No light comes back: the scene is black, faces away from the scan or lies outside "
            "the time window. Turn it with --rotate, or move it with --center."
        )
    if timing is not None:
        light = blur(light, timing)[:, before : before + rig.n_bins].clamp_min(0)
    if given.get("laser_falloff", True) and (falloff := _laser_falloff(rig, scan)) is not None:
        light *= falloff.to(light)[:, None]
        if (ratio := float(falloff.max() / falloff.min())) > 1.05:
            notes.append(f"Applied the laser's falloff over the wall, {ratio:.3g} to 1.")
    if (valid := rig.per_histogram("valid")) is not None:
        light *= valid.to(light)[:, None]
    clean = rig.replace(
        transients=light.to(rig.transients.device).reshape(rig.transients.shape),
        response=timing,
        spot_size=given.get("spot_size") or None,
        truth=front_view(scene),
        notes=(f"Simulated from {scene.name}.", *notes),
    )
    return count_photons(clean, **counting)


def _render(
    scene: Scene,
    scan: Scan,
    material: Reflectance,
    given: dict[str, Any],
    device: torch.device,
    compiled: bool | None,
) -> Tensor:
    fine = min(scan.bin_length, scene.size / _FEWEST_ACROSS)
    size = given.get("surfel_size", max(fine, math.sqrt(scene.areas.sum() / _MOST_SURFELS)))
    surfels = to_surfels(scene, size).to(device)
    visibility = None
    if given.get("occlusion", True) and not scene.is_flat:
        visibility = find_visibility(surfels.position, surfels.normal, size, scan, n_views=_VIEWS)
        # The far side of a solid has cast its shadow, and costs time from here on.
        lit = visibility.seen.any(0) & _faces_a_spot(surfels.position, surfels.normal, scan)
        surfels, visibility = surfels[lit], Visibility(visibility.seen[:, lit], visibility.views)
    offsets = _spot_offsets(given.get("spot_size", 0.0), scan)
    if compiled is None:
        compiled = len(offsets) * len(scan) * len(surfels) > WORTH_COMPILING
    total = torch.zeros(len(scan), scan.n_bins, dtype=torch.float32, device=device)
    for offset in offsets:
        moved = _moved(scan, offset)
        total += render(
            surfels, moved, reflectance=material, visibility=visibility, compiled=compiled
        )
    return total.div_(len(offsets))


def _faces_a_spot(position: Tensor, normal: Tensor, scan: Scan) -> Tensor:
    low, high = scan.laser.to(position).aminmax(dim=0)
    return torch.maximum(normal * (low - position), normal * (high - position)).sum(1) > 0


def _spot_offsets(fwhm: float, scan: Scan) -> Tensor:
    """Return ``(n, 2 ends, 2)`` offsets that sample Gaussian spots, with their exact covariance."""
    if not fwhm:
        return torch.zeros(1, 2, 2, dtype=torch.float64)
    sigma = fwhm / FWHM_PER_SIGMA
    n = min(max(math.ceil(8 * sigma / scan.bin_length), 4), 24)
    sequence = torch.quasirandom.SobolEngine(4, scramble=True, seed=0)
    half = torch.special.ndtri(sequence.draw(n, dtype=torch.float64))
    offsets = sigma * math.sqrt(2 * n) * torch.linalg.qr(torch.cat([half, -half])).Q
    return offsets[:, [0, 1, 0, 1] if scan.is_confocal else [0, 1, 2, 3]].reshape(-1, 2, 2)


def _moved(scan: Scan, offsets: Tensor) -> Scan:
    """Return the scan with its laser and its sensor spots moved along the wall."""
    moved = dataclasses.replace(scan, table=scan.table.clone())
    ends = (moved.laser, moved.laser_normal), (moved.sensor, moved.sensor_normal)
    for (spots, normals), (a, b) in zip(ends, offsets, strict=True):
        along = normalize(torch.linalg.cross(normals.new_tensor([[0, 1, 0]]), normals), dim=1)
        spots += a * along + b * torch.linalg.cross(normals, along)
    return moved


def _laser_falloff(rig: Capture, scan: Scan) -> Tensor | None:
    """Return cos / d^2 from the laser to each spot, with mean 1, if it stands before the wall."""
    if rig.laser_position is None:
        return None
    offset = rig.laser_position - scan.laser
    falloff = (offset * scan.laser_normal).sum(1) / offset.norm(dim=1) ** 3
    return falloff / falloff.mean() if (falloff > 0).all() else None
