"""Models and checkpoints, as safetensors files with JSON in their metadata."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from nloskit.core import __version__
from nloskit.core.errors import InputError

VERSION = 1
SUFFIX = ".safetensors"

#: Gives a temporary path that becomes its argument, as `nloskit.io.atomic.replacing` does.
Replacing = Callable[[Path], AbstractContextManager[Path]]


def write(
    path: Path,
    kind: str,
    tensors: Mapping[str, Tensor],
    description: Mapping[str, Any],
    replacing: Replacing,
) -> None:
    """Write a ``model`` or a ``checkpoint``; each entry of `description` is stored as JSON."""
    metadata = {name: json.dumps(value) for name, value in description.items()}
    metadata |= {"format": f"nloskit-{kind}", "version": str(VERSION), "package": __version__}
    plain = {name: values.detach().cpu().contiguous() for name, values in tensors.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(plain, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the description that `write` was given."""
    if not path.is_file():
        raise InputError(f"{path}: There is no such {kind} file.")
    foreign = f"{path}: This is not a {kind} written by nlos train"
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.pop("format", None) != f"nloskit-{kind}":
                raise InputError(f"{foreign}. Check the name.")
            if int(metadata.pop("version")) > VERSION:
                raise InputError(f"{path}: A newer nloskit wrote this {kind}. Upgrade to open it.")
            metadata.pop("package", None)
            description = {name: json.loads(text) for name, text in metadata.items()}
            # Copies, since the file may be replaced while they are in use.
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, description
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{foreign}, or it is damaged ({error}).") from error
