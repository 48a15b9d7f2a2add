"""Put a scene in front of a rig, and check that the rig can see it."""

from pathlib import Path
from typing import Any

import numpy as np

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.options import check
from nloskit.physics.scan import Scan
from nloskit.simulate import files, shapes
from nloskit.simulate.options import SCENE_OPTIONS, SHAPES
from nloskit.simulate.pictures import from_images, from_text
from nloskit.simulate.rigs import make_rig
from nloskit.simulate.sampling import nearest_triangles
from nloskit.simulate.scene import Scene

_TOO_LARGE = 10  # Times the longest path that the rig records.
_STRAY_FACES = 0.02  # Share of the front view that may be back faces, as at a hole.


def stage(rig: Capture) -> tuple[np.ndarray, float]:
    """Return the centre and the size, in metres, of an object that `rig` would see well."""
    low, high = (corner.numpy() for corner in rig.layout.bounds)
    first, last = _window(rig)
    if last <= 0:
        raise InputError(f"The time window ends at {last:.3g} m, before light leaves the wall.")
    wall = max(*rig.wall_size, 0.25 * (last - first))
    near, far = max(first, 0) / 2, last / 2
    depth = np.clip(wall / 2, near + 0.2 * (far - near), near + 0.5 * (far - near))
    center = np.array([*(low + high)[:2] / 2, high[2] + depth])
    return center, float(min(0.4 * wall, depth))


def make_scene(source: Scene | str | Path, like: Capture | None = None, **options: Any) -> Scene:
    """Return the scene that `source` names, placed by `SCENE_OPTIONS`.

    A `Scene` or a mesh file keeps its coordinates, and a depth map its depths, unless the options
    say otherwise. Shapes, text (``"text:AB"``) and pictures stand where `like` sees them well.
    """
    given = check(SCENE_OPTIONS, options, "A scene")
    center, size = stage(make_rig() if like is None else like)
    name, suffix = str(source), Path(str(source)).suffix.lower()
    is_picture = suffix in files.PICTURE_SUFFIXES and not name.startswith("text:")
    if "depth_map" in given and not is_picture:
        raise InputError("--depth-map goes with a picture, which gives the albedo.")
    if isinstance(source, Scene):
        scene = source
    elif is_picture:
        # The size is the frame's, and must leave the depths alone.
        depth = files.read_depth(given["depth_map"]) if "depth_map" in given else center[2]
        scene = from_images(files.read_albedo(Path(name)), depth, size=given.pop("size", size))
        shifted = scene.triangles + np.array([*center[:2], 0])
        scene = scene.replace(triangles=shifted, name=Path(name).name)
    elif name in SHAPES or name.startswith("text:"):
        scene = getattr(shapes, name)() if name in SHAPES else from_text(name[len("text:") :])
        size *= given.pop("scale", 1)
        scene = scene.placed(size=size, center=center).replace(name=name)
    elif suffix in files.MESH_SUFFIXES:
        scene = files.read_mesh(name)
    else:
        raise InputError(
            f"{name} is not a scene. Give a mesh ({', '.join(files.MESH_SUFFIXES)}), a picture, "
            f"text:WORDS, or one of {', '.join(SHAPES)}."
        )
    if "scale" in given:
        scene = scene.scaled(given["scale"])
    placement = {key: given[key] for key in ("size", "rotate", "center") if key in given}
    return scene.placed(**placement) if placement else scene


def settle(scene: Scene, rig: Capture, notes: list[str], *, may_move: bool) -> Scene:
    """Return the scene ready to render, or say why `rig` cannot see it. Changes go in `notes`."""
    if scene.size > _TOO_LARGE * max(_window(rig)[1], 1):
        raise InputError(
            f"The scene is {scene.size:.4g} m across, so it is probably in millimetres. "
            "Give --scale 0.001 (0.01 for centimetres), or --size and --center in metres."
        )
    wall = min(float(rig.layout.bounds[0][2]), 0.0)
    if scene.bounds[0, 2] < wall - 1e-6 or scene.bounds[1, 2] <= wall + 1e-6:
        center = stage(rig)[0]
        center[2] = max(center[2], wall + np.ptp(scene.bounds[:, 2]))
        spelled = ",".join(f"{value:.3g}" for value in center.round(3) + 0)
        if not may_move:
            raise InputError(
                f"The scene reaches z = {scene.bounds[0, 2]:.3g} m, but must lie in front of the "
                f"wall, at z > {wall:.3g}. Move it, as with --center {spelled}."
            )
        scene = scene.placed(center=center)
        notes.append(
            f"The scene was not in front of the wall, so it was moved: --center {spelled}."
        )
    _check_window(scene, rig, notes)
    return _lit_side_out(scene, rig, notes)


def _check_window(scene: Scene, rig: Capture, notes: list[str]) -> None:
    """Compare the time window with the paths to the box round the scene."""
    low, high = scene.bounds
    ends = np.stack([rig.layout.laser.numpy(), rig.layout.sensor.numpy()])
    shortest = np.linalg.norm(ends.clip(low, high) - ends, axis=2).sum(0)
    longest = np.linalg.norm(np.maximum(ends - low, high - ends), axis=2).sum(0)
    start = Scan.of(rig).start.numpy()
    first, last = _window(rig)
    covers = f"the window covers {first:.3g} to {last:.3g} m"
    if not ((shortest < start + last - first) & (longest > start)).any():
        mend = "Move it with --center, or use a time axis that reaches it."
        if shortest.min() > _TOO_LARGE * max(last, 1):
            mend = "If it is in millimetres, give --scale 0.001."
        raise InputError(
            f"The scene is outside the time window: its paths are about {shortest.min():.3g} to "
            f"{longest.max():.3g} m long, and {covers}. {mend}"
        )
    near, far = shortest.min(), 2 * (high[2] - ends[..., 2].max())
    if near < first or far > last:
        part, path = ("front", near) if near < first else ("back", far)
        notes.append(f"The {part} of the scene is cut off: its path is {path:.3g} m, and {covers}.")


def _window(rig: Capture) -> tuple[float, float]:
    """Return the paths in the hidden scene that a typical histogram covers."""
    delay = 0.0 if rig.delay is None else float(rig.delay.median())
    return rig.start - delay, rig.end - delay


def _lit_side_out(scene: Scene, rig: Capture, notes: list[str]) -> Scene:
    """Mend a mesh whose triangles are wound the wrong way, which would render black."""
    x, y = (np.linspace(low, high, 130)[1:-1] for low, high in scene.bounds.T[:2])
    nearest = nearest_triangles(scene, x, y)[1]
    middle = rig.layout.midpoints.mean(0).numpy()
    away = ((middle - scene.triangles[:, 0]) * scene.normals).sum(1) < 0
    shown = nearest[nearest >= 0]
    backs = scene.normals[shown, 2] > 0
    if (backs & away[shown]).sum() <= _STRAY_FACES * len(shown):
        return scene
    notes.append("The mesh showed the backs of its triangles, so they were turned to the wall.")
    return scene.flipped(True if backs.mean() > 1 - _STRAY_FACES else away)
