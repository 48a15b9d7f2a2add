"""A network together with what it was trained for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nloskit.core.errors import InputError
from nloskit.learning import files
from nloskit.methods.learned.geometry import Geometry
from nloskit.methods.learned.ssn import FACTOR, Ssn
from nloskit.methods.learned.unet import Unet
from nloskit.methods.learned.usm import Usm
from nloskit.methods.learned.volume import Lfe

_NETWORKS = {"usm": Usm, "ssn": Ssn, "lfe": Lfe, "unet": Unet}


def build(method: str, geometry: Geometry, architecture: dict[str, Any]) -> Any:
    """Return an untrained network: a module from sparse cubes and their stride to a `Prediction`.

    One that makes pictures has `z`, its depth planes, and `zoom`, its pixels across a dense cell.
    """
    if method == "ssn" and geometry.strides != (FACTOR,):
        raise InputError(f"ssn enlarges {FACTOR} times, so leave out --strides.")
    if method != "ssn" and geometry.scan != "confocal":
        raise InputError(f"{method} needs a confocal scan. Train ssn for this one.")
    return _NETWORKS[method](geometry, **architecture)


def only_stride(method: str) -> int | None:
    return FACTOR if method == "ssn" else None


@dataclass(frozen=True)
class Model:
    method: str
    geometry: Geometry
    network: Any
    description: dict[str, Any]  #: All of the file's metadata.

    @classmethod
    def load(cls, path: Path, method: str) -> "Model":
        """Open a model of `method`, on the CPU."""
        weights, description = files.read(path, "model")
        if (found := description.get("method")) != method:
            raise InputError(f"{path}: This model is for {found}, not {method}.")
        try:
            geometry = Geometry(**description["geometry"])
            network = build(method, geometry, description["architecture"])
            network.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path}: The model does not fit its own description.") from error
        return cls(method, geometry, network.eval(), description)
