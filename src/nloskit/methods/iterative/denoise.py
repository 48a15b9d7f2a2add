"""The three denoisers of SOCR: for the object, the measured signal and the virtual signal."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional

from nloskit.physics.blocks import blocks

_SIDE = 3  # Of every block, patch and window.
_RADIUS = 2  # Voxels within which similar blocks are sought.
_GROUP = 4
_LIT_VOXELS = 4  # That a block needs to take part.
_SWEEPS = 10
_TRAINING = 4096  # Examples that a dictionary learns from, at most.


def denoise_object(volume: Tensor, *, lit: float, threshold: float) -> Tensor:
    """Filter groups of similar blocks of ``(x, y, z)`` in two dictionaries learned from them.

    One dictionary describes a block and the other how a group's blocks differ. Coefficients below
    `threshold` are dropped. Blocks with too few voxels above `lit` are empty space.
    """
    margin = _RADIUS + _SIDE
    padded = functional.pad(volume, (margin,) * 6)
    within = _offsets(padded, range(_SIDE))
    count = (padded > lit).to(torch.uint8)
    for axis in range(3):
        count = sum(count.roll(-shift, axis) for shift in range(_SIDE))  # type: ignore[assignment]
    corners = (count.flatten() >= _LIT_VOXELS).nonzero()[:, 0]
    if not len(corners):
        return volume
    places = _similar(padded, corners, within)[..., None] + within
    groups = padded.flatten()[places]

    inside, across = _dct(3, volume), _dct(1, volume, _GROUP)
    examples = _some(groups)
    for _ in range(_SWEEPS):
        columns = (examples @ inside).mT
        across = _learned(columns.reshape(-1, _GROUP), across, threshold)
        inside = _learned((across.T @ examples).flatten(0, 1), inside, threshold)
    filtered = across @ functional.hardshrink(across.T @ groups @ inside, threshold) @ inside.T
    total, cover = (
        torch.zeros_like(padded).view(-1).index_add_(0, places.flatten(), values.flatten())
        for values in (filtered, torch.ones_like(filtered))
    )
    return functional.pad((total / cover.clamp(min=1)).view_as(padded), (-margin,) * 6).clamp(min=0)


def denoise_cube(cube: Tensor, threshold: float) -> Tensor:
    """Drop the small coefficients of all patches of ``(x, y, t)``, in a learned dictionary."""
    padded = functional.pad(cube[None], (1,) * 6, mode="replicate")[0]
    patches = padded.unfold(0, _SIDE, 1).unfold(1, _SIDE, 1).unfold(2, _SIDE, 1).flatten(3)
    # A patch shorter than the threshold has no coefficient above it.
    strong = patches.norm(dim=-1) > threshold
    rows, dictionary = patches[strong], _dct(3, cube)
    for _ in range(_SWEEPS):
        dictionary = _learned(_some(rows), dictionary, threshold)
    filtered = functional.hardshrink(rows @ dictionary, threshold) @ dictionary.T
    corners = functional.pad(strong, (0, 2) * 3).flatten().nonzero()
    places = (corners + _offsets(padded, range(_SIDE))).flatten()
    total = torch.zeros_like(padded).view(-1).index_add_(0, places, filtered.flatten())
    cover = functional.conv3d(torch.ones_like(cube)[None], cube.new_ones(1, 1, 3, 3, 3), padding=1)
    return (total.view_as(padded)[1:-1, 1:-1, 1:-1] / cover[0]).clamp(min=0)


def wiener(signal: Tensor, pilot: Tensor, variance: Tensor) -> Tensor:
    """Filter every short window of ``(n, t)`` in a cosine basis, by the power in `pilot`.

    `variance` is that of the noise in each bin.
    """
    basis = _dct(1, signal)

    def windows(values: Tensor) -> Tensor:
        padded = functional.pad(values, (_SIDE - 1,) * 2, mode="replicate")
        return padded.unfold(1, _SIDE, 1)

    power = (windows(pilot) @ basis).square_()
    gain = power / (power + windows(variance)[..., _SIDE // 2, None])
    filtered = (windows(signal) @ basis * gain) @ basis.T
    n_bins = signal.shape[1]
    parts = [filtered[:, _SIDE - 1 - k :, k][:, :n_bins] for k in range(_SIDE)]
    return torch.stack(parts).mean(0)


def _similar(volume: Tensor, corners: Tensor, within: Tensor) -> Tensor:
    """Return, for the block at each of `corners`, the corners of the nearest ones, itself first."""
    nearby = _offsets(volume, range(-_RADIUS, _RADIUS + 1))
    candidates, which = (corners[:, None] + nearby).unique(return_inverse=True)
    table = volume.flatten()[candidates[:, None] + within]
    distance = torch.empty_like(which, dtype=volume.dtype)
    for run in blocks(len(corners), len(nearby) * len(within), volume.device):
        rows = table[which[run]]
        distance[run] = (rows - rows[:, len(nearby) // 2, None]).square_().sum(-1)
    distance[:, len(nearby) // 2] = -1
    return candidates[which.gather(1, distance.topk(_GROUP, largest=False).indices)]


def _learned(rows: Tensor, dictionary: Tensor, threshold: float) -> Tensor:
    """Return the orthogonal dictionary that best gives `rows` from their large coefficients."""
    fit = rows.T @ functional.hardshrink(rows @ dictionary, threshold)
    # Atoms that nothing uses stay as they are, instead of turning at random.
    left, _, right = torch.linalg.svd(fit + (1e-5 * fit.abs().max() + 1e-30) * dictionary)
    return left @ right


def _some(rows: Tensor) -> Tensor:
    return rows[:: len(rows) // _TRAINING + 1]


def _offsets(volume: Tensor, steps: range) -> Tensor:
    moves = torch.tensor(list(itertools.product(steps, repeat=3)))
    strides = torch.tensor([volume[0].numel(), volume.shape[2], 1])
    return (moves @ strides).to(volume.device)


def _dct(n_axes: int, like: Tensor, n: int = _SIDE) -> Tensor:
    """Return the orthonormal cosine basis of a block with `n` samples an axis, an atom a column."""
    steps = torch.arange(n, dtype=torch.float64)
    line = functional.normalize(torch.cos(math.pi / n * (steps[:, None] + 0.5) * steps), dim=0)
    basis = line
    for _ in range(n_axes - 1):
        basis = torch.kron(basis, line)
    return basis.to(like)
