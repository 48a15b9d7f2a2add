"""Dense cubes with their true pictures: rendered, or from the user's captures."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.methods.learned.geometry import Geometry, grid_of
from nloskit.methods.learned.placement import Placement, signal_of
from nloskit.physics.banded import Banded, rebinning
from nloskit.simulate.pipeline import simulate
from nloskit.simulate.staging import stage
from nloskit.simulate.training import SceneSource
from nloskit.workflows.evaluation.options import SEED
from nloskit.workflows.reconstruct import Job, reconstruct

SPLITS = ("train", "validation", "test")
#: A dense cube, and the pictures if they are wanted: ``image``, ``cover`` and ``depth``.
Sample = dict[str, Tensor]
#: Gives a split's sample for a process's rank and an example's number.
Scenes = Callable[[str, int, int, Generator], Sample]
Loader = Callable[[Capture | Path], Capture]

_USES, _IN_PLAY = 8, 32  # Of each rendering, and how many renderings take turns.
_ATTEMPTS, _FEWEST_LIT = 64, 0.3  # The latter is a share of the histograms.
_MATERIALS = ("diffuse",) * 6 + ("glossy", "retroreflective")


def scene_seed(seed: int, split: str) -> int:
    """Return a seed for scenes that is no other split's, and never that of `nlos evaluate`."""
    return SEED + 1 + len(SPLITS) * seed + SPLITS.index(split)


def rendered(geometry: Geometry, zoom: int | None, seed: int, **kinds: Any) -> Scenes:
    """Return endless random scenes, with pictures of `zoom` pixels a cell unless it is None."""
    rig = geometry.rig()
    sources = {split: SceneSource(rig, seed=scene_seed(seed, split), **kinds) for split in SPLITS}
    center, size = stage(rig)
    nearest = max(center[2] - 0.75 * size, float(rig.paths[rig.n_bins // 8]) / 2)

    def render(split: str, index: int) -> Sample:
        random = np.random.default_rng([scene_seed(seed, split), index, 2])
        scene = sources[split].scene(index)
        # Real scenes stand nearer, further and further aside than the source's.
        shift = size * random.uniform([-0.2, -0.2, -0.3], [0.2, 0.2, 0.5])
        scene = scene.placed(
            size=scene.size * random.uniform(0.8, 1.3), center=scene.center + shift
        )
        clear = max(nearest - scene.bounds[0, 2], 0)
        scene = scene.placed(center=scene.center + np.array([0, 0, clear]))
        spot = tuple(random.uniform(-0.5, 0.5, 2) * geometry.wall_size)
        like = rig if geometry.scan == "confocal" else geometry.rig(laser_spot=spot)
        capture = simulate(scene, like, material=str(random.choice(_MATERIALS)), compiled=True)
        if capture.histograms.any(-1).float().mean() < _FEWEST_LIT:
            raise InputError("The time window misses most of the light. Raise --bins.")
        assert capture.truth is not None
        pictures = _pictures(capture.truth, *geometry.pixels(zoom)) if zoom else {}
        return {"dense": capture.transients, **pictures}

    @lru_cache(_IN_PLAY + _USES)
    def visible(split: str, index: int) -> Sample:
        """One scene that falls outside the time window must not end a long run."""
        for attempt in range(1, _ATTEMPTS):
            with suppress(InputError):
                return render(split, index * _ATTEMPTS + attempt)
        return render(split, index * _ATTEMPTS)

    def choose(split: str, rank: int, number: int, random: Generator) -> Sample:
        if split == "train":  # Rendering costs more than a step, so each scene serves several.
            number = rank * 2**40 + number // _USES + int(random.integers(_IN_PLAY))
        return visible(split, number)

    return choose


def recorded(
    captures: Sequence[Capture | Path], load: Loader, geometry: Geometry, zoom: int | None
) -> Scenes:
    """Return the user's dense scans, of which the last are kept for validation and the test."""
    if len(captures) < len(SPLITS):
        raise InputError(
            f"Give at least 3 captures, to train, validate and test on; got {len(captures)}. "
            "To train on simulated scenes for one capture's rig, use --like."
        )
    samples = []
    for k, capture in enumerate(captures):
        item = load(capture)
        try:
            samples.append(_from_capture(item, geometry, zoom))
        except InputError as error:
            name = f"Capture {k}" if isinstance(capture, Capture) else capture
            raise InputError(f"{name}: The model cannot learn from this: {error}") from error
    n = max(1, len(samples) // 10)
    parts = dict(zip(SPLITS, (samples[: -2 * n], samples[-2 * n : -n], samples[-n:]), strict=True))

    def choose(split: str, rank: int, number: int, random: Generator) -> Sample:
        part = parts[split]
        return part[int(random.integers(len(part))) if split == "train" else number % len(part)]

    return choose


def prepared(capture: Capture) -> Capture:
    """Return the scene's return in `capture`, as a network would be given it."""
    job = Job.of(capture, "bp", device="cpu")
    return signal_of(job.calibrated, job.preparation)


def _from_capture(capture: Capture, geometry: Geometry, zoom: int | None) -> Sample:
    signal = prepared(capture)
    shape = grid_of(signal).shape
    if any(n < wanted for n, wanted in zip(shape, geometry.points, strict=True)):
        raise InputError(
            "it has {} x {} points, and --points is {},{}.".format(*shape, *geometry.points)
        )
    placement = Placement.whole(signal, geometry)
    sample = {"dense": placement.resampled(placement.x, placement.y).detach().clamp(min=0)}
    if zoom:
        truth = capture.truth or reconstruct(capture, "lct", device="cpu").to("cpu")
        own_x, own_y = (placement.scale * axis for axis in geometry.pixels(zoom))
        sample |= _pictures(truth, own_x + placement.x.mean(), own_y + placement.y.mean())
        sample["depth"] = (sample["depth"] - grid_of(signal).z) / placement.scale
    return sample


def _pictures(truth: Reconstruction, x: Tensor, y: Tensor) -> Sample:
    """Average the truth over each pixel."""
    layers = torch.stack([truth.image, truth.mask.float(), truth.depth.nan_to_num()]).float()
    for dim, new, old in ((-2, x, truth.x), (-1, y, truth.y)):
        shrink = float((old[1] - old[0]) / (new[1] - new[0]))
        layers = Banded(rebinning(_edges(new), _edges(old)), dim=dim)(layers) * shrink
    image, cover, depth = layers
    return {
        "image": image / image.max().clamp(min=1e-30),
        "cover": cover.clamp(0, 1),
        "depth": depth / cover.clamp(min=1e-6),
    }


def _edges(centres: Tensor) -> np.ndarray:
    first, step = float(centres[0]), float(centres[-1] - centres[0]) / (len(centres) - 1)
    return first + step * (np.arange(len(centres) + 1) - 0.5)
