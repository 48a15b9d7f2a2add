"""Write a capture or a result. The suffix picks the format."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nloskit.core.errors import InputError
from nloskit.core.options import Option
from nloskit.io.atomic import replacing
from nloskit.io.meshes import MESH_FORMATS, write_mesh

if TYPE_CHECKING:
    from nloskit.core.capture import Capture
    from nloskit.core.reconstruction import Reconstruction

FORMAT = Option(
    "format",
    str,
    "Layout of a capture in HDF5. Default: nloskit for .h5, ytal for .hdf5. Naming ytal also "
    "accepts changes that its layout forces.",
    choices=("nloskit", "ytal"),
)
_CONTAINERS = {".h5": "hdf5", ".hdf5": "hdf5", ".mat": "mat", ".npz": "npz"}
_SUFFIXES = {"capture": (*_CONTAINERS,), "result": (*_CONTAINERS, ".png", *MESH_FORMATS)}
_SUFFIXES["any"] = _SUFFIXES["result"]


def check_output(path: str | os.PathLike[str], kind: str) -> None:
    """Raise `InputError` unless a `kind` (capture, result or any) can be written to `path`."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES[kind]:
        raise InputError(
            f"{path}: Cannot write {'this' if kind == 'any' else 'a ' + kind} as "
            f"{path.suffix or 'a file without a suffix'}. "
            f"End the name in one of {', '.join(_SUFFIXES[kind])}."
        )
    if path.is_dir():
        raise InputError(f"{path}: That is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path}: You may not write there. Choose another place.")


def meshes_last(paths: Iterable[Path]) -> list[Path]:
    """Order outputs so that a result without a surface, which has no mesh, loses no other."""
    return sorted(paths, key=lambda path: path.suffix.lower() in MESH_FORMATS)


def save(
    item: "Capture | Reconstruction", path: str | os.PathLike[str], *, format: str | None = None
) -> None:
    """Write a capture or a result. An interrupted write leaves any old file whole.

    Parameters
    ----------
    item
        What to write.
    path
        ``.h5``, ``.mat`` and ``.npz`` hold everything, and `load` returns it unchanged. ``.png``
        is a result's figure, and ``.ply``, ``.obj`` or ``.glb`` the mesh of its surface.
        ``.hdf5`` is y-tal's layout for a capture, and ``.h5`` for a result.
    format
        ``"nloskit"`` or ``"ytal"``, to choose a capture's HDF5 layout whatever the suffix.
        A capture that y-tal's layout would change is written only with ``"ytal"``, with a warning.
    """
    for line in save_with_report(item, path, format=format):
        warnings.warn(line, stacklevel=2)


def save_with_report(
    item: "Capture | Reconstruction", path: str | os.PathLike[str], *, format: str | None = None
) -> list[str]:
    """Like `save`, but return the changes that the format forced, a line each."""
    from nloskit.core.capture import Capture
    from nloskit.core.reconstruction import Reconstruction
    from nloskit.io.formats import native

    if not isinstance(item, Capture | Reconstruction):
        raise TypeError(f"save takes a Capture or Reconstruction, then a path; got {type(item)}.")
    check_output(path, "capture" if isinstance(item, Capture) else "result")
    suffix = Path(path).suffix.lower()
    if format is not None:
        FORMAT.convert(format)
    try:
        with replacing(path) as temporary:
            if format == "ytal" or (not format and suffix == ".hdf5" and isinstance(item, Capture)):
                if not isinstance(item, Capture) or _CONTAINERS[suffix] != "hdf5":
                    raise InputError("--format ytal writes captures, to a name ending in .hdf5.")
                from nloskit.io.formats import ytal_writer

                return ytal_writer.write(item, temporary, may_change=format == "ytal")
            if isinstance(item, Reconstruction) and suffix == ".png":
                from nloskit.view.figure import write_result

                write_result(item, temporary)
            elif isinstance(item, Reconstruction) and suffix in MESH_FORMATS:
                from nloskit.core.mesh import mesh_of

                write_mesh(mesh_of(item), temporary)
            else:
                native.write(item, temporary, _CONTAINERS[suffix])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return []
