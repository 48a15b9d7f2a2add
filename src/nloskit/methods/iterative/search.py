"""Find the voxels worth fitting, from coarse to fine.

A scene is mostly empty. A quick fit on a coarse grid shows where it is not, and only that part
is kept for the next grid. The light from the rest is carried along as a known background.
"""

import dataclasses
import math

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.grid import VoxelGrid
from nloskit.core.memory import require_memory
from nloskit.methods.direct.voxels import choose_voxels
from nloskit.methods.fitted import Progress
from nloskit.methods.iterative.gain import WallGain
from nloskit.methods.iterative.model import Optics, cone_route
from nloskit.methods.iterative.poisson import Fit, fit, part
from nloskit.methods.iterative.scene import Scene, mean_under
from nloskit.physics.transport import Cells
from nloskit.prepare.counts import Counts

_FIRST_CELLS = 20_000
_MARGIN = 0.15  # Share of the wall's size that is searched beyond each of its edges.
_FEWEST_PAIRS, _MOST_PAIRS, _ENOUGH_PHOTONS = 448, 2048, 1e5
_RUNS = (8, 8, 8, 16)
_FAINT = 0.07  # Share of a typical lit voxel below which one counts as empty.
_ASPECT = 2.0  # Lateral pitch over depth pitch.
_MOST_ACROSS = 96
_MOST_CELLS, _FEWEST_CELLS, _MOST_CONE_CELLS = 50_000, 10_000, 300_000
_WORK = 1.5e8  # Pairs times cells in one pass.
_BYTES_A_VOXEL, _COPIES_OF_COUNTS = 150, 24


def search(
    counts: Counts,
    falloff: float | None,
    weight: float,
    bounds: tuple[float, ...] | None,
    voxels: tuple[int, ...] | None,
    progress: Progress,
) -> Scene:
    """Return a rough scene on the final voxels. `bounds` and `voxels`, if given, set their grid."""
    capture = counts.capture
    asked = choose_voxels(capture, bounds, voxels)
    _require_memory(capture, asked)
    few = sample(counts)
    # Voxels much smaller than a bin, or than the data's finest detail, would cost and not show.
    detail = min(counts.period / 6, max(capture.wall_size) / 40)
    finest = max(1.2 * capture.bin_length, detail)
    scene = _blank(counts, Optics.of(counts, falloff), bounds, finest)
    level = 0
    while True:
        coarse = _rebinned(few, 2 * scene.cells.grid.pitch[2])
        share = 0.5 ** (level + 1)
        rough = fit(scene, coarse, _RUNS, weight, part(progress, 1 - 2 * share, share))
        kept = _occupied(rough)
        grid, last = _next_grid(capture, kept, finest, bounds, voxels)
        _require_memory(capture, grid)
        scene, level = _moved(rough.scene, kept, grid), level + 1
        if last:
            return scene


def sample(counts: Counts) -> Counts:
    """Return enough of the histograms to show the scene roughly: more, the darker they are."""
    enough = round(_ENOUGH_PHOTONS / max(counts.photons, 1.0))
    return counts.thinned(min(max(enough, _FEWEST_PAIRS), _MOST_PAIRS))


def _require_memory(capture: Capture, grid: VoxelGrid) -> None:
    like = capture.transients
    require_memory(
        _BYTES_A_VOXEL * math.prod(grid.shape) + _COPIES_OF_COUNTS * like.nbytes,
        "Fitting {} x {} x {} voxels to {} histograms".format(*grid.shape, len(like)),
        "Use fewer --voxels, or --rebin or --window to shorten the time axis.",
        like.device,
    )


def _require_light(capture: Capture, bounds: tuple[float, ...]) -> None:
    low, high = torch.tensor(bounds).view(3, 2).T
    spots = torch.stack([capture.layout.laser, capture.layout.sensor])
    shortest = (spots - spots.clamp(low, high)).norm(dim=-1).sum(0)
    longest = torch.maximum(spots - low, high - spots).norm(dim=-1).sum(0)
    in_front = high[2] > spots[..., 2].amax(0)
    if not (in_front & (shortest < capture.end) & (longest > capture.start)).any():
        raise InputError(
            f"No recorded light comes from within --bounds: the signal covers paths of "
            f"{capture.start:.3g} to {capture.end:.3g} m at z > 0. Move the box, or leave it out."
        )


def _blank(
    counts: Counts, optics: Optics, bounds: tuple[float, ...] | None, finest: float
) -> Scene:
    """Return an even scene on a coarse grid over all that the scan can reach."""
    capture = counts.capture
    box = torch.tensor(choose_voxels(capture, None, None).bounds).view(3, 2)
    box[:2] += _MARGIN * box[:2].diff() * torch.tensor([-1, 1])
    if bounds is not None:
        _require_light(capture, bounds)
        box = torch.stack(torch.cat([box, torch.tensor(bounds).view(3, 2)], 1).aminmax(dim=1), 1)
    pitch = max((_ASPECT * float(box.diff().prod()) / _FIRST_CELLS) ** (1 / 3), finest)
    grid = _tiled(box.flatten().tolist(), pitch)
    like = counts.histograms
    cells = Cells(grid, like.new_ones(grid.shape, dtype=torch.bool))
    gain = WallGain.even(capture.layout)
    scene = Scene(cells=cells, albedo=like.new_ones(1, len(cells)), optics=optics, gain=gain)
    one = scene.predict(capture.select(slice(None, None, len(like) // 16 + 1))).sum(1).mean()
    return scene.replace(albedo=scene.albedo * max(counts.photons, 1.0) / one.clamp(min=1e-30))


def _rebinned(counts: Counts, length: float) -> Counts:
    """Return `counts` in bins of about that `length`."""
    capture = counts.capture
    factor = max(1, min(round(length / capture.bin_length), capture.n_bins // 8))

    def grouped(values: Tensor) -> Tensor:
        return values.unfold(1, factor, factor)

    return dataclasses.replace(
        counts,
        capture=capture.replace(
            transients=grouped(counts.histograms).sum(-1), bin_length=factor * capture.bin_length
        ),
        background=grouped(counts.background).sum(-1),
        recorded=grouped(counts.recorded).all(-1),
    )


def _occupied(rough: Fit) -> Cells:
    """Return the cells that are lit, and their neighbours."""
    cells = rough.scene.cells
    # By albedo alone, noise far from the wall would stand out; by photons alone, far things fade.
    strength = (rough.photons * rough.scene.albedo).sqrt()
    lit = cells.volume((strength >= _FAINT * mean_under(rough.photons, strength)).float())
    return Cells(cells.grid, functional.max_pool3d(lit, 3, 1, 1)[0] > 0)


def _next_grid(
    capture: Capture,
    kept: Cells,
    finest: float,
    bounds: tuple[float, ...] | None,
    voxels: tuple[int, ...] | None,
) -> tuple[VoxelGrid, bool]:
    """Return a finer grid round the `kept` cells, and whether it is the last."""
    old = kept.grid
    half = torch.tensor(old.pitch, dtype=torch.float64)[:, None] * torch.tensor([-0.5, 0.5])
    box = (torch.stack(kept.points.cpu().aminmax(dim=1), 1) + half).flatten().tolist()
    most_across = max(_MOST_ACROSS, math.isqrt(capture.layout.n_points))
    room = len(kept) * math.prod(old.pitch)

    def pitch_for(n_cells: float) -> float:
        across = max(box[1] - box[0], box[3] - box[2]) / most_across
        return max((_ASPECT * room / n_cells) ** (1 / 3), finest, across)

    now = max(old.pitch[:2])
    pitch = pitch_for(min(max(_WORK / capture.layout.n_pairs, _FEWEST_CELLS), _MOST_CELLS))
    if (scout := pitch_for(_MOST_CELLS / 2)) < now / 1.4 and max(scout, now / 2) > 1.25 * finest:
        return _tiled(box, max(scout, now / 2)), False
    if voxels is not None:
        return choose_voxels(capture, bounds or tuple(box), voxels), True
    if bounds is None and (grid := _on_lattice(capture, box, pitch_for(_MOST_CONE_CELLS))):
        # The cone may cost more than the direct sum if it gives finer voxels.
        finer = min((pitch / max(grid.pitch[:2])) ** 3, 3)
        summed = capture.layout.n_pairs * _ASPECT * room / pitch**3
        if finer > 0.6 and cone_route(capture, grid)[1] < finer * summed:
            return grid, True
    return _tiled(list(bounds or box), pitch), True


def _tiled(box: list[float], pitch: float) -> VoxelGrid:
    sizes = (box[1] - box[0], box[3] - box[2], _ASPECT * (box[5] - box[4]))
    return VoxelGrid.from_bounds(box, [max(2, round(size / pitch)) for size in sizes])


def _on_lattice(capture: Capture, box: list[float], pitch: float) -> VoxelGrid | None:
    """Return a grid of about that `pitch` whose columns suit the light cone, if there is one."""
    lattice = capture.layout.lattice if capture.is_confocal else None
    if lattice is None:
        return None
    edges, shape = [], []
    for k, (axis, step) in enumerate(zip((lattice.x, lattice.y), lattice.pitch, strict=True)):
        step *= round(pitch / step) if pitch > step else 1 / int(step / pitch + 0.25)
        first, last = (round((edge - float(axis[0])) / step) for edge in box[2 * k : 2 * k + 2])
        shape.append(max(2, last + 1 - first))
        edges += [float(axis[0]) + (first + n - 0.5) * step for n in (0, shape[-1])]
    return VoxelGrid.from_bounds([*edges, *box[4:]], [*shape, _tiled(box, pitch).shape[2]])


def _moved(scene: Scene, kept: Cells, grid: VoxelGrid) -> Scene:
    """Return `scene` on the voxels of `grid` that lie in `kept`; the rest of it goes outside."""
    old, volume = scene.cells, scene.cells.volume(scene.albedo)
    sampled = _resampled(torch.cat([kept.mask[None].to(volume), volume]), old.grid, grid)
    mask = sampled[0] > 0.5
    cells = Cells(grid, mask if mask.any() else ~mask)
    albedo = cells.pick(sampled[1:]) * math.prod(grid.pitch) / math.prod(old.grid.pitch)
    # The fit multiplies, so it is slow to raise a voxel from next to nothing.
    albedo += 0.05 * albedo.mean()
    covered = _resampled(cells.mask[None].to(volume), grid, old.grid)[0] > 0.25
    rest = Cells(old.grid, old.mask & ~covered & (volume[0] > 1e-4 * volume.max()))
    outside = (*scene.outside, (rest, rest.pick(volume))) if len(rest) else scene.outside
    return scene.replace(cells=cells, albedo=albedo, outside=outside)


def _resampled(volumes: Tensor, old: VoxelGrid, new: VoxelGrid) -> Tensor:
    places = [
        (2 * (axis - middle) / size).to(volumes)
        for axis, middle, size in zip(new.axes(), old.center, old.size, strict=True)
    ]
    where = torch.stack(torch.meshgrid(*places, indexing="ij")[::-1], -1)
    return functional.grid_sample(volumes[None], where[None], align_corners=False)[0]
