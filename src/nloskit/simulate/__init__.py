"""Scenes to captures: `simulate` renders a `Scene` for a rig, and `count_photons` adds noise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nloskit.simulate.detector import count_photons
    from nloskit.simulate.files import read_mesh
    from nloskit.simulate.pictures import from_images, from_text
    from nloskit.simulate.pipeline import simulate
    from nloskit.simulate.rigs import make_rig
    from nloskit.simulate.sampling import front_view, to_surfels
    from nloskit.simulate.scene import Scene
    from nloskit.simulate.staging import make_scene
    from nloskit.simulate.training import SceneSource

__all__ = [
    "Scene",
    "SceneSource",
    "count_photons",
    "from_images",
    "from_text",
    "front_view",
    "make_rig",
    "make_scene",
    "read_mesh",
    "simulate",
    "to_surfels",
]

# Imported on first use: the command line reads `options` without waiting for torch.
_MODULES = (
    "scene",
    "sampling",
    "pictures",
    "files",
    "rigs",
    "staging",
    "detector",
    "pipeline",
    "training",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
