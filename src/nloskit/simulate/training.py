"""A seeded, endless source of varied scenes for training and evaluation."""

import functools
import itertools
import operator
import string
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.simulate import shapes
from nloskit.simulate.files import MESH_SUFFIXES, read_mesh
from nloskit.simulate.options import FAMILIES
from nloskit.simulate.pictures import FONTS, from_text
from nloskit.simulate.pipeline import simulate
from nloskit.simulate.rigs import make_rig
from nloskit.simulate.scene import Scene
from nloskit.simulate.staging import stage

_OBJECT_COUNTS = (1, 1, 1, 2, 2, 3)
_TEXTURED = 0.4


class SceneSource:
    """Random scenes that suit a rig. Scene `index` depends only on the arguments and `index`.

    ``source[index]`` is a capture with its truth; iterating gives them without end.

    Parameters
    ----------
    like
        The rig; by default a confocal 64 x 64 scan of 2 m with 256 bins of 64 ps.
    seed
        Different seeds give unrelated scenes.
    families, hold_out
        The kinds of object to use, and to leave out: those in `FAMILIES`, and ``"meshes"``.
    meshes
        A folder of mesh files, which adds the family ``"meshes"``. Units do not matter.
    **options
        For `simulate`, such as `photons` or `jitter_ps`. Each capture gets its own noise.
    """

    def __init__(
        self,
        like: Capture | None = None,
        *,
        seed: int = 0,
        families: Iterable[str] | None = None,
        hold_out: Iterable[str] = (),
        meshes: str | Path | None = None,
        **options: Any,
    ) -> None:
        self.rig = make_rig(bins=256, bin_ps=64) if like is None else like
        self.seed, self.options = seed, options
        self.options.setdefault("compiled", True)  # Many small jobs repay the compiling.
        self.files = [] if meshes is None else _mesh_files(Path(meshes))
        known = [*FAMILIES, "meshes"] if self.files else [*FAMILIES]
        wanted, unwanted = _names(known if families is None else families), _names(hold_out)
        if unknown := sorted((wanted | unwanted) - {*known}):
            raise InputError(f"There is no family {unknown[0]!r}. Choose from {', '.join(known)}.")
        self.families = tuple(name for name in known if name in wanted - unwanted)
        if not self.families:
            raise InputError("No family of scenes is left. Hold out fewer.")

    def scene(self, index: int) -> Scene:
        """Return one to three objects at different depths. The name lists their families."""
        random = self._random(index, 0)
        center, size = stage(self.rig)
        count = random.choice(_OBJECT_COUNTS)
        turn, objects = random.uniform(0, 2 * np.pi), []
        for k, family in enumerate(random.choice(self.families, count)):
            item = self._mesh(random) if family == "meshes" else _MAKERS[family](random)
            # Several objects stand round the middle, near enough to overlap at times.
            angle = turn + 2 * np.pi * k / count
            reach = random.uniform(0, 0.3) if count == 1 else random.uniform(0.25, 0.55)
            shift = [reach * np.cos(angle), reach * np.sin(angle), random.uniform(-0.3, 0.3)]
            item = item.placed(
                size=size * random.uniform(0.7, 1.3) / count**0.4,
                center=center + size * np.array(shift),
            ).replace(albedo=random.uniform(0.4, 1), name=str(family))
            if random.random() < _TEXTURED:
                item = item.painted(_texture(random, item.size), item.size / 24)
            objects.append(item)
        scene = functools.reduce(operator.add, objects)
        # A deep object must keep clear of the wall.
        closest = center[2] - 0.7 * size
        return scene.placed(
            center=scene.center + np.array([0, 0, max(closest - scene.bounds[0, 2], 0)])
        )

    def __getitem__(self, index: int) -> Capture:
        seed = self._random(index, 1).integers(2**48)
        return simulate(self.scene(index), self.rig, seed=seed, **self.options)

    def __iter__(self) -> Iterator[Capture]:
        return (self[index] for index in itertools.count())

    def _random(self, index: int, purpose: int) -> Generator:
        if min(self.seed, index) < 0:
            raise InputError(f"seed and index must be at least 0; got {self.seed} and {index}.")
        return np.random.default_rng([self.seed, index, purpose])

    def _mesh(self, random: Generator) -> Scene:
        mesh = read_mesh(self.files[random.integers(len(self.files))])
        if mesh.is_flat:
            return _tilted(mesh, random, 30)
        return _tilted(mesh.placed(rotate=(0, random.uniform(0, 360), 0)), random, 20)


def _names(names: Iterable[str]) -> set[str]:
    return set(names.split(",") if isinstance(names, str) else names)


def _mesh_files(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
    if not found:
        raise InputError(f"{folder}: that is not a folder with {', '.join(MESH_SUFFIXES)} files.")
    return found


def _tilted(scene: Scene, random: Generator, most: float, spin: float = 20) -> Scene:
    return scene.placed(rotate=(random.uniform(-1, 1, 3) * [most, most, spin]).tolist())


def _letters(random: Generator) -> Scene:
    signs = random.choice([*string.ascii_letters, *string.digits], random.choice([1, 1, 2, 3]))
    return _tilted(from_text("".join(signs), font=random.choice(FONTS)), random, 25)


def _plates(random: Generator) -> Scene:
    n = random.integers(3, 13)
    angle = (np.arange(n) + random.uniform(-0.2, 0.2, n)) * 2 * np.pi / n
    radius = random.uniform(random.choice([0.3, 0.95]), 1, n)
    outline = shapes.polygon(radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1))
    return _tilted(outline.scaled([1, random.uniform(0.4, 1), 1]), random, 35, 180)


def _curved(random: Generator) -> Scene:
    kind = random.integers(3)
    if kind == 0:
        solid = shapes.torus(random.uniform(0.15, 0.4), 40)
    elif kind == 1:
        height = np.linspace(-1, 1, 25)
        swell = np.cos(random.uniform(1.5, 5) * height + random.uniform(0, 2 * np.pi))
        radius = random.uniform(0.3, 0.6) * (1 + 0.45 * swell)
        solid = shapes.revolved(np.r_[0, radius, 0], np.r_[-1, height, 1], 40)
    else:
        corners = shapes.sphere(48).triangles
        bumps = np.cos(corners @ random.normal(0, 4, (3, 5)) + random.uniform(0, 2 * np.pi, 5))
        solid = Scene(corners * (1 + random.uniform(0, 0.12) * bumps.sum(-1, keepdims=True)))
    return _tilted(solid.scaled(random.uniform(0.6, 1, 3).tolist()), random, 40, 180)


def _articulated(random: Generator) -> Scene:
    """Return a figure with a trunk, a head and four limbs of two joints, in a random pose."""
    up, girth = np.array([0.0, 1, 0]), random.uniform(0.07, 0.13)
    parts = [
        shapes.rod(0 * up, 0.7 * up, 2 * girth),
        shapes.rod((0.82 + 2 * girth) * up, (0.9 + 2 * girth) * up, 1.6 * girth),
    ]
    for side, (height, heading) in itertools.product((-1, 1), ((0.7, 0.0), (-0.1, -1.1))):
        joint = np.array([1.5 * girth * side, height, 0])
        for _ in range(2):
            heading += random.normal(0, 0.5)
            step = [side * np.cos(heading), np.sin(heading), random.normal(0, 0.3)]
            parts.append(shapes.rod(joint, joint := joint + 0.5 * np.array(step), girth))
    return _tilted(functools.reduce(operator.add, parts), random, 25)


def _thin(random: Generator) -> Scene:
    """Return a tree of rods with some loops, like a frame or a branch."""
    joints = random.uniform(-0.5, 0.5, (random.integers(4, 9), 3)) * [1, 1, 0.3]
    links = [(k, random.integers(k)) for k in (*range(1, len(joints)), len(joints) - 1)]
    radius = random.uniform(0.01, 0.03)
    rods = [shapes.rod(joints[a], joints[b], radius, 8) for a, b in sorted(set(links))]
    return functools.reduce(operator.add, rods)


def _texture(random: Generator, size: float) -> Callable[[np.ndarray], np.ndarray]:
    """Return stripes, checks or blotches, soft or sharp."""
    n = random.choice([1, 2, 6])
    waves, phases = random.normal(0, 12 / size, (3, n)), random.uniform(0, 2 * np.pi, n)
    sharpness, contrast = random.choice([1, 8]), random.uniform(0.2, 0.45)
    return lambda points: (
        1 - contrast * (1 + np.tanh(sharpness * np.cos(points @ waves + phases).sum(1)))
    )


_MAKERS = dict(zip(FAMILIES, (_letters, _plates, _curved, _articulated, _thin), strict=True))
