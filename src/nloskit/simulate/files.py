"""The simulator's input files: meshes, pictures and scan points."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import decoding
from nloskit.io.containers.detect import open_container
from nloskit.io.side_files import only_array
from nloskit.simulate.scene import Scene

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".npy")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path}: There is no such file.")
    try:
        with decoding():
            yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_mesh(path: str | Path) -> Scene:
    """Read an OBJ, PLY, STL or glTF file in its own coordinates, with albedo 1."""
    import trimesh

    path = Path(path)
    kind = path.suffix.lower()
    with _reading(path), np.errstate(all="ignore"):
        if kind not in MESH_SUFFIXES:
            raise InputError(f"A mesh must be one of {', '.join(MESH_SUFFIXES)}.")
        # Comments and names in an OBJ come in any encoding, and none of them is needed.
        source = io.StringIO(path.read_text("utf-8-sig", "replace")) if kind == ".obj" else path
        mesh = trimesh.load_mesh(source, kind[1:], process=False, skip_materials=True)
        return Scene(np.reshape(mesh.triangles, (-1, 3, 3)), name=path.name)


def read_albedo(path: Path) -> np.ndarray:
    """Read a picture as grey levels whose brightest is 1. Transparent pixels are 0."""
    grey = _read_picture(path).astype(float)
    return grey / np.nanmax(grey, initial=1e-30)


def read_depth(path: Path) -> np.ndarray:
    """Read a depth map in metres, from floating-point metres or 16-bit millimetres."""
    values = _read_picture(path)
    if values.itemsize == 1:
        raise InputError(
            f"{path}: An 8-bit picture does not say how deep it is. Save the depth as "
            "floating-point metres (.npy, .tif) or as 16-bit millimetres (.png)."
        )
    return values if values.dtype.kind == "f" else values / 1000


def _read_picture(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    with _reading(path):
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False) * 1
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
        if picture.mode[0] in "IF":
            return np.asarray(picture)
        black = Image.new("RGBA", picture.size, "black")
        return np.asarray(Image.alpha_composite(black, picture.convert("RGBA")).convert("L"))


def read_spots(path: Path) -> np.ndarray:
    """Read a table with a row for each pair: a point, or a laser and a sensor point."""
    with _reading(path), open_container(path, allow_text=True) as container:
        wanted = "rows of x y z, or of laser x y z and sensor x y z"
        return only_array(container, lambda v: v.shape[1:] in ((3,), (6,)), wanted).numbers()
