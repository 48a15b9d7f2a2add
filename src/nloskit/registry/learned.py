"""Trained networks."""

from pathlib import Path

from nloskit.core.options import Option
from nloskit.registry.entries import Method, Needs, Upsampler
from nloskit.registry.options import THRESHOLD

#: A model put here as ``METHOD.safetensors``, or ``ssn-single.safetensors``, is the default.
WEIGHTS = Path(__file__).parents[1] / "methods" / "learned" / "weights"


def shipped(method: str, scan: str = "confocal") -> Path | None:
    """Return the model that comes with the package, if there is one."""
    name = method if scan == "confocal" else f"{method}-{scan}"
    path = WEIGHTS / f"{name}.safetensors"
    return path if path.is_file() else None


SCANNED_GRID = Needs(
    "a regular grid on a flat wall, confocal or with one spot held",
    lambda capture: (
        capture.layout.kind in ("confocal", "single spot") and bool(capture.layout.grid)
    ),
)
_CONFOCAL_GRID = Needs(
    "a confocal regular grid on a flat wall",
    lambda capture: capture.is_confocal and bool(capture.layout.grid),
)
_MODEL = Option("model", Path, "A trained network, from nlos train.", metavar="MODEL")
_SOLVER = Option("solver", str, "The method that follows ssn.", metavar="METHOD")
_FACTOR = Option("factor", int, "How many times ssn enlarges the grid: 4 or 8.", metavar="N")


def _imaging(name: str, summary: str, paper: str) -> Method:
    return Method(
        name=name,
        summary=summary,
        paper=paper,
        target=f"nloskit.methods.learned.apply:{name}",
        options=(_MODEL, THRESHOLD),
        needs=_CONFOCAL_GRID,
        kind="plain",
        standalone=bool(shipped(name)),
    )


METHODS: tuple[Method, ...] = (
    _imaging(
        "usm",
        "Trained networks that recover the dense scan, then the scene",
        "Li, Zhang, Ye, Xu and Xiong, NeurIPS 2023",
    ),
    Method(
        name="ssn",
        summary="A trained network that enlarges the scan, then any solver",
        paper="Wang, Liu, Xiao, Shi, Qiu and Fu, CVPR 2023",
        target="nloskit.workflows.enlarge:ssn",
        options=(_MODEL, _SOLVER, _FACTOR, THRESHOLD),
        needs=SCANNED_GRID,
        kind="plain",
        standalone=bool(shipped("ssn")),
    ),
    _imaging(
        "lfe",
        "Trained features through the light-cone transform",
        "Chen et al., SIGGRAPH Asia 2020",
    ),
    _imaging(
        "unet",
        "A trained encoder and decoder, without physics",
        "After Grau Chopite et al., CVPR 2020",
    ),
)
UPSAMPLERS: tuple[Upsampler, ...] = tuple(
    Upsampler(
        name=name,
        summary=f"The dense scan that a trained {name} predicts",
        target="nloskit.workflows.enlarge:enlarge",
        configurable=True,
    )
    for name in ("usm", "ssn")
)
