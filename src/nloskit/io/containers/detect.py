"""Tell from a file's first bytes what kind it is, and open it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, decoding

_HDF5 = b"\x89HDF\r\n\x1a\n"
PICKLE = (
    "This is a pickle, which can run code when opened and is never read. "
    "Where you trust it, load it and save its arrays with numpy.savez."
)


@contextmanager
def open_container(path: Path, *, allow_text: bool = False) -> Iterator[Container]:
    """Open a file of arrays; with `allow_text`, anything else is read as a table of numbers."""
    try:
        with path.open("rb") as file:
            head = file.read(520)
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from None
    module = _module_for(head)
    if module is None and not allow_text:
        raise InputError(
            "This is not a MAT, HDF5, NumPy, TIFF or PicoQuant .ptu file, or it is truncated. "
            "Save the histograms in one of those formats."
        )
    with ExitStack() as cleanup:
        opener = import_module(f"nloskit.io.containers.{module or 'table'}")
        with decoding():
            container = opener.open_file(path, cleanup)
        yield container


def _module_for(head: bytes) -> str | None:
    if not head:
        raise InputError("The file is empty. Copy or export it again.")
    if head[0] == 0x80 and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        raise InputError(PICKLE)
    if head.startswith((b"cnumpy", b"(dp0\n", b"(lp0\n")):  # Pickle's first protocols.
        raise InputError(PICKLE)
    if _HDF5 in (head[:8], head[512:]):
        return "hdf5"
    if head.startswith(b"MATLAB") or head[124:128] in (b"\x00\x01IM", b"\x01\x00MI"):
        return "mat"
    if head.startswith((b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")):
        return "numpy_files"
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "tiff"
    return "ptu" if head.startswith(b"PQTTTR") else None
