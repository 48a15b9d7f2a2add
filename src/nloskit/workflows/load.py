"""Open a capture or a result."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nloskit.core.errors import InputError
from nloskit.core.units import path_from_ps
from nloskit.io.folders import companions, main_file
from nloskit.io.settings import Settings

if TYPE_CHECKING:
    from nloskit.core.capture import Capture
    from nloskit.core.reconstruction import Reconstruction
    from nloskit.io.reading import Opened


def load(path: str | os.PathLike[str], **options: Any) -> "Capture | Reconstruction":
    """Open a capture in any known format, or a saved result.

    Parameters
    ----------
    path
        A file, or the folder of a capture that is kept in several files.
    **options
        What the file lacks, such as ``wall_size`` (metres, first to last scan point), ``bin_ps``,
        ``axes`` and ``variable``; `nloskit.io.options.LOAD_OPTIONS` lists all. ``points``,
        ``delay_map`` and ``response`` take a file or an array. Whatever is left out, or None,
        may come from ``NAME.toml`` or ``nlos.toml`` beside the data.

    Returns
    -------
    Capture or Reconstruction
        A capture's `notes` list what was assumed or overridden.

    Raises
    ------
    InputError
        If the file cannot be read, or an option is missing, implausible or cannot apply.
    """
    return load_with_format(path, **options)[0]


def load_with_format(
    path: str | os.PathLike[str], **options: Any
) -> "tuple[Capture | Reconstruction, str]":
    """Return what `load` does, and the name of the file's format."""
    from nloskit.io.reading import read

    try:
        opened = read(Path(path), Settings(options))
        return _with_response(opened), opened.format
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


def _with_response(opened: "Opened") -> "Capture | Reconstruction":
    from nloskit.core.capture import Capture

    item, _, curve, jitter_ps = opened
    if not isinstance(item, Capture) or not (curve or jitter_ps):
        return item
    from nloskit.physics.response import gaussian_response, measured_response

    bins_per_ps = path_from_ps(1, item.speed) / item.bin_length
    if curve:
        return item.replace(response=measured_response(curve.counts, curve.step_ps * bins_per_ps))
    width = min((jitter_ps or 0) * bins_per_ps, item.n_bins)
    return item.replace(response=gaussian_response(width))


def load_capture(path: str | os.PathLike[str], **options: Any) -> "Capture":
    """Like `load`, but refuse a result."""
    from nloskit.core.capture import Capture

    item = load(path, **options)
    if not isinstance(item, Capture):
        raise InputError(f"{path}: This is a reconstruction, not a capture. Give the scan's file.")
    return item


def input_files(path: str | os.PathLike[str], **options: Any) -> list[Path]:
    """Return every file that `load` may read, so that none is overwritten. Needs no torch."""
    files = [Path(path)]
    with suppress(InputError):  # `load` will report it.
        main = main_file(Path(path))
        files += [main, *companions(main)]
        settings = Settings(options)
        settings.add_sidecar(main)
        files += [value for value in settings.values.values() if isinstance(value, Path)]
    return files
