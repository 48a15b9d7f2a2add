"""The scenes of an evaluation, each as a recipe for a capture with its truth."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.options import take
from nloskit.prepare.detector import are_counts
from nloskit.simulate import files
from nloskit.simulate.options import RIG_OPTIONS, SCENE_OPTIONS, SHAPES
from nloskit.simulate.pipeline import simulate
from nloskit.simulate.rigs import make_rig
from nloskit.simulate.scene import Scene
from nloskit.simulate.staging import make_scene, settle
from nloskit.simulate.training import SceneSource
from nloskit.workflows.evaluation import options as groups
from nloskit.workflows.evaluation.attempt import blank
from nloskit.workflows.evaluation.fingerprint import fingerprint
from nloskit.workflows.evaluation.names import distinct, naming
from nloskit.workflows.load import load_capture

Named = str | Path | Scene | Capture


@dataclass(frozen=True)
class Case:
    """One scene on the full scan. Cases with one `key` are equal."""

    key: str  #: A digest of all that the capture depends on.
    name: str = field(compare=False)
    make: Callable[[], Capture] = field(compare=False)
    scan_shape: tuple[int, ...] = field(compare=False)
    is_simulated: bool = field(default=True, compare=False)
    is_noisy: bool = field(default=False, compare=False)  #: Its photons are already counted.


def cases(
    scenes: Named | Iterable[Named], like: Capture | None, seed: int, given: dict[str, Any]
) -> list[Case]:
    """Return the named scenes and then the random ones, with the options `given` for them."""
    named = [scenes] if isinstance(scenes, Named) else list(scenes)
    source = take(groups.SOURCE_OPTIONS, given)
    if all(map(_is_capture, named)):
        if placement := take(SCENE_OPTIONS, given):
            raise InputError(f"{_flag(placement)} places a named shape or mesh. Name one.")
        if named and not source and (given or like is not None):
            raise InputError(f"{_flag(given or ['like'])} cannot change a capture. Leave it out.")
    given = groups.with_defaults(given, like is None)
    rig = _rig(like, take(RIG_OPTIONS, given))
    placement, light = take(SCENE_OPTIONS, given), take(groups.RENDER_OPTIONS, given)
    setting = fingerprint(rig, light, placement)
    found = [
        _recorded(scene) if _is_capture(scene) else _staged(scene, rig, placement, light, setting)
        for scene in named
    ]
    if source or not named:
        count = source.pop("random", groups.RANDOM_SCENES)
        # compiled=None: a few scenes do not repay the compiling that training would.
        stream = SceneSource(rig, seed=seed, compiled=None, **source, **light)
        setting = fingerprint(rig, light, seed, stream.families, stream.files)
        found += [
            Case(
                fingerprint(setting, index),
                f"{index} {stream.scene(index).name}",
                partial(stream.__getitem__, index),
                rig.scan_shape,
            )
            for index in range(count)
        ]
    names = distinct(case.name for case in found)
    return [dataclasses.replace(case, name=name) for case, name in zip(found, names, strict=True)]


def _rig(like: Capture | None, layout: dict[str, Any]) -> Capture:
    if like is None:
        return make_rig(**layout)
    if not isinstance(like, Capture):
        raise TypeError(f"like must be a Capture, as from nloskit.load; got {type(like).__name__}.")
    if layout:
        raise InputError(f"--like already fixes what {_flag(layout)} sets. Give only one of them.")
    return blank(like)


def _flag(names: Iterable[str]) -> str:
    return "--" + next(iter(names)).replace("_", "-")


def _is_capture(scene: Named) -> bool:
    if isinstance(scene, Scene | Capture):
        return isinstance(scene, Capture)
    path = Path(scene)
    is_scene = path.suffix.lower() in files.MESH_SUFFIXES + files.PICTURE_SUFFIXES
    if is_scene or scene in SHAPES or str(scene).startswith("text:"):
        return False
    if not path.exists():
        raise InputError(
            f"{scene}: There is no such file. A scene is a mesh, a picture, a capture with a "
            f"truth, text:WORDS, or one of {', '.join(SHAPES)}."
        )
    return True


def _staged(
    source: Any, rig: Capture, placement: dict[str, Any], light: dict[str, Any], setting: str
) -> Case:
    scene = make_scene(source, rig, **placement)
    with naming(scene.name):  # Refuse a misplaced scene now, not hours later at its turn.
        settle(scene, rig, [], may_move=False)
    make = partial(simulate, scene, rig, **light)
    return Case(fingerprint(scene, setting), scene.name, make, rig.scan_shape)


def _recorded(source: Any) -> Case:
    # A file is read again when its turn comes, so that many need not fit in memory.
    in_memory = isinstance(source, Capture)
    make = source.replace if in_memory else partial(load_capture, Path(source).absolute())
    capture, name = make(), "capture" if in_memory else Path(source).name
    if capture.truth is None:
        raise InputError(
            f"{name}: This capture holds no truth to score against. Use nlos compare for a real "
            "capture, or make one with nlos simulate."
        )
    is_noisy = are_counts(capture.histograms)
    return Case(fingerprint(capture), name, make, capture.scan_shape, False, is_noisy)
