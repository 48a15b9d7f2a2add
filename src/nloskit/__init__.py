"""Non-line-of-sight imaging: open a capture, reconstruct the hidden scene, score the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nloskit.core import __version__
from nloskit.core.errors import InputError

if TYPE_CHECKING:
    from nloskit.core.capture import Capture
    from nloskit.core.grid import VoxelGrid
    from nloskit.core.reconstruction import Reconstruction
    from nloskit.workflows.compare import compare
    from nloskit.workflows.evaluate import evaluate
    from nloskit.workflows.load import load
    from nloskit.workflows.reconstruct import plan, preparation_for, reconstruct
    from nloskit.workflows.save import save
    from nloskit.workflows.train import train
    from nloskit.workflows.upsample import upsample

# Imported on first use, so that `nlos --help` does not wait for torch.
_HOMES = {
    "Capture": "core.capture",
    "VoxelGrid": "core.grid",
    "Reconstruction": "core.reconstruction",
    "compare": "workflows.compare",
    "evaluate": "workflows.evaluate",
    "train": "workflows.train",
    "upsample": "workflows.upsample",
    "load": "workflows.load",
    "plan": "workflows.reconstruct",
    "preparation_for": "workflows.reconstruct",
    "reconstruct": "workflows.reconstruct",
    "save": "workflows.save",
}
_PACKAGES = ("metrics", "physics", "prepare", "registry", "simulate", "solvers")

__all__ = [
    "Capture",
    "InputError",
    "Reconstruction",
    "VoxelGrid",
    "__version__",
    "compare",
    "evaluate",
    "load",
    "plan",
    "preparation_for",
    "reconstruct",
    "save",
    "train",
    "upsample",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"nloskit.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"nloskit.{name}")
    raise AttributeError(f"module 'nloskit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
