"""Find a file's format by its content, and read it."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from nloskit.core.capture import Capture
from nloskit.core.errors import InputError
from nloskit.core.reconstruction import Reconstruction
from nloskit.core.units import ps_from_path
from nloskit.io.assemble import assemble, require_room
from nloskit.io.calibration import calibrate
from nloskit.io.containers.base import Container
from nloskit.io.containers.detect import open_container
from nloskit.io.folders import companions, main_file
from nloskit.io.formats import array, native, ytal
from nloskit.io.plausible import check_units
from nloskit.io.response import Curve, read_response
from nloskit.io.settings import Settings

_IN_FOLDERS = ("stanford_fk", "ccsocr", "serpentine")
_FORMATS = (
    "native",
    "ytal",
    "stanford_lct",
    *_IN_FOLDERS,
    "surfopt",
    "nlosdata",
    "long_range",
    "zaragoza",
    "netf",
    "wisconsin",
    "nlost",
    "picoquant",
)


class Opened(NamedTuple):
    """What a file holds. Its timing response is left for the physics to put on the bins."""

    item: Capture | Reconstruction
    format: str
    response: Curve | None = None
    jitter_ps: float | None = None


def read(path: Path, settings: Settings) -> Opened:
    """Read a file, or the folder of a capture."""
    main = main_file(path)
    path = main if main == path or path.is_dir() or _is_set(main) else path
    with ExitStack() as cleanup:
        container = cleanup.enter_context(open_container(path))
        if native.is_result(container):
            settings.refuse_unused("a reconstruction")
            return Opened(native.read_result(container), native.NAME)
        # A converted file often lies beside its source, whose settings it already includes.
        is_converted = native.recognise(container) or ytal.extras(container)
        settings.add_sidecar(path, shared=not is_converted)
        layout, container, name = _choose(container, settings, cleanup)
        require_room(container[name], settings)
        draft = layout.read(container, container[name], settings)
        calibrate(draft, settings)
        check_units(draft, settings)
        bin_ps = ps_from_path(draft.fields["bin_length"], draft.fields["speed"])
        response = read_response(settings, bin_ps) if settings.has("response") else None
        for option in ("stride", "keep_bins"):
            settings.get(option)
        settings.refuse_unused(f"this file ({layout.NAME}), or another option replaces it")
        return Opened(assemble(draft, settings), layout.NAME, response, draft.jitter_ps)


def _is_set(main: Path) -> bool:
    """Whether `main` and its neighbours are one capture, and do not just have such names."""
    with ExitStack() as cleanup:
        whole = _with_companions(cleanup.enter_context(open_container(main)), cleanup)
        return any(_module(name).recognise(whole) for name in _IN_FOLDERS)


def _module(name: str) -> ModuleType:
    return import_module(f"nloskit.io.formats.{name}")


def _choose(
    container: Container, settings: Settings, cleanup: ExitStack
) -> tuple[ModuleType, Container, str]:
    """Return the format's module, the variables that it needs, and the histograms' name."""
    whole = _with_companions(container, cleanup)
    chosen = settings.get("variable")
    if chosen is not None:
        chosen = chosen if container.holds(chosen) else chosen.strip("/").replace(".", "/")
        if not container.holds(chosen):
            raise InputError(f"--variable {chosen} is not in the file. {array.listing(container)}")
    for layout in map(_module, _FORMATS):
        if (name := layout.recognise(whole)) and chosen in (None, name):
            return layout, whole, name
    return array, container, chosen or array.recognise(container)


def _with_companions(container: Container, cleanup: ExitStack) -> Container:
    variables = dict(container.variables)
    for name in container.variables if container.kind == "mat" else ():
        for file in companions(container.path, name):
            try:
                variables = cleanup.enter_context(open_container(file)).variables | variables
            except InputError as error:
                raise InputError(f"{file.name}, which belongs with it: {error}") from None
    return Container(container.path, container.kind, variables)
