"""From clean scenes to batches, each with its own view, timing, gain and noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from nloskit.core.capture import Capture
from nloskit.learning.task import Batch
from nloskit.methods.learned.geometry import Geometry, thinned
from nloskit.methods.learned.layers import unit_of
from nloskit.physics.banded import Banded, convolution
from nloskit.physics.response import gaussian_response
from nloskit.simulate.detector import count_photons
from nloskit.workflows.training.scenes import SPLITS, Sample, Scenes

_MOST_AMBIENT, _MOST_GAIN_SPREAD, _MOST_TAIL = 0.3, 0.35, 0.25


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Batches that depend only on these fields, the split, the process's rank and the step."""

    scenes: Scenes
    geometry: Geometry
    z: Tensor | None  #: The network's depth planes, if it makes pictures.
    seed: int
    batch: int
    photons: Sequence[float]  #: Lowest and highest.
    jitter: Sequence[float]  #: Likewise, in bins.

    def draw(self, rank: int, step: int, split: str = "train") -> Batch:
        strides, size = self.geometry.strides, self.batch if split == "train" else 1
        stride = strides[(step + rank) % len(strides)]
        rows = [self._example(split, rank, step * size + k, stride) for k in range(size)]
        return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}

    @cached_property
    def _rig(self) -> Capture:
        return self.geometry.rig()

    def _example(self, split: str, rank: int, number: int, stride: int) -> Batch:
        random = np.random.default_rng([self.seed, SPLITS.index(split), rank, number])
        sample = self._turned(self.scenes(split, rank, number, random), random)
        dense = count_photons(
            self._rig.replace(transients=self._blurred(sample.pop("dense"), random)),
            gain_spread=random.uniform(0, _MOST_GAIN_SPREAD),
            seed=random.integers(2**48),
        )
        clean = dense.select((thinned(stride), thinned(stride)))
        photons = math.exp(random.uniform(*np.log(sorted(self.photons))[[0, -1]]))
        ambient = _MOST_AMBIENT * random.random() ** 2
        counts = count_photons(clean, photons=photons, ambient=ambient, seed=random.integers(2**48))
        # The preparation finds the background only roughly.
        sparse = counts.transients - random.normal(1, 0.05) * ambient * photons / clean.n_bins
        unit = unit_of(sparse)
        target = dense.transients * (photons / clean.transients.sum(-1).mean() / unit)
        sparse = sparse / unit
        if self.z is not None:
            sample["plane"] = ((sample.pop("depth") - self.z[0]) / self.z.diff()[0]).float()
        elif split == "train":
            kept = _busy_half(target, random)
            sparse, target = sparse[..., kept], target[..., kept]
        return sample | {"sparse": sparse, "dense": target, "stride": torch.tensor(stride)}

    def _turned(self, sample: Sample, random: Generator) -> Sample:
        """Mirror and turn the scene, which also moves the scan points under it."""
        flips = [axis for axis in (0, 1) if random.random() < 0.5]
        square = len({*self.geometry.points}) == 1 and math.isclose(*self.geometry.wall_size)
        turn = int(square and random.random() < 0.5)
        return {name: values.transpose(0, turn).flip(flips) for name, values in sample.items()}

    def _blurred(self, dense: Tensor, random: Generator) -> Tensor:
        width = random.uniform(min(self.jitter), max(self.jitter))
        tail = _MOST_TAIL * random.random() ** 2
        response = gaussian_response(width, tail_share=tail, tail_decay=max(width, 0.1)).numpy()
        peak = int(response.argmax())
        taps = np.pad(response, (len(response) - 1 - peak, peak))
        return Banded(convolution(taps, dense.shape[-1]))(dense)


def _busy_half(dense: Tensor, random: Generator) -> slice:
    """Return half of the bins, near the light: a network blind to time learns little elsewhere."""
    light, n = dense.sum((0, 1)), dense.shape[-1]
    middle = float((light * torch.arange(n)).sum() / light.sum()) + random.normal(0, n / 16)
    first = int(np.clip(middle - n / 4, 0, n // 2))
    return slice(first, first + n // 2)


@dataclass(frozen=True)
class HeldOut:
    """The fixed batches of a split, made on first use."""

    examples: Examples
    split: str
    count: int

    @cached_property
    def _batches(self) -> list[Batch]:
        return [self.examples.draw(0, k, self.split) for k in range(self.count)]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._batches)
