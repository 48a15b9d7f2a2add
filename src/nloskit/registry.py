"""The list of methods. Flags, help, `auto`, the docs table and the shared tests come from it.

Nothing here imports torch: a method's code is imported when it is first used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nloskit.core.errors import InputError
from nloskit.core.options import Option

if TYPE_CHECKING:
    from nloskit.core.capture import Capture


@dataclass(frozen=True)
class Needs:
    """The captures that a method accepts."""

    text: str
    test: Callable[["Capture"], bool]


ANY_SCAN = Needs("any scan", lambda capture: True)
GRID_SCAN = Needs(
    "a regular grid on a flat wall", lambda capture: capture.layout.midpoint_grid is not None
)


@dataclass(frozen=True, kw_only=True)
class Method:
    """One way from a capture to a reconstruction."""

    name: str
    summary: str
    paper: str
    target: str  #: ``"module:name"`` of a `Plan` class if `direct`, else of a function.
    options: tuple[Option, ...] = ()
    needs: Needs = ANY_SCAN
    direct: bool = True

    def load(self) -> Callable[..., Any]:
        return _load(self.target)

    def require(self, capture: "Capture") -> None:
        """Raise `InputError`, naming methods that would do, unless this one takes `capture`."""
        if not self.needs.test(capture):
            raise InputError(
                f"{self.name} needs {self.needs.text}, but this scan is "
                f"{capture.layout.describe()}. Use {' or '.join(applicable(capture))}."
            )


FALLOFF = Option(
    "falloff", float, "Power of range undone: 4 for diffuse, 2 for retroreflective.", minimum=0
)
SNR = Option("snr", float, "Wiener signal-to-noise ratio; lower is smoother.", positive=True)
SIGMA = Option("sigma", float, "Width of the Laplacian of Gaussian, in voxels.", minimum=0.5)
WAVELENGTH = Option("wavelength", float, "Virtual wavelength, in metres.", positive=True)
CYCLES = Option("cycles", float, "Length of the virtual pulse, in wavelengths.", minimum=2)
BOUNDS = Option(
    "bounds", float, "Box to reconstruct, in metres.", counts=(6,), metavar="X0,X1,Y0,Y1,Z0,Z1"
)
VOXELS = Option(
    "voxels", int, "Voxels along each axis.", counts=(1, 3), minimum=2, metavar="N[,N,N]"
)
THRESHOLD = Option(
    "threshold", float, "Share of the peak below which a pixel has no depth.", minimum=0
)

WEIGHT = Option("weight", float, "Strength of the priors; 1 is the automatic choice.", minimum=0)
ITERATIONS = Option("iterations", int, "Most steps of the solver.", minimum=1, metavar="N")

_DIRECT = "nloskit.methods.direct"
METHODS = {
    method.name: method
    for method in (
        Method(
            name="lct",
            summary="Light-cone transform: Wiener deconvolution",
            paper="O'Toole, Lindell and Wetzstein, Nature 2018",
            target=f"{_DIRECT}.lct:Lct",
            options=(FALLOFF, SNR, THRESHOLD),
            needs=GRID_SCAN,
        ),
        Method(
            name="dlct",
            summary="Directional light-cone transform, with normals",
            paper="Young et al., CVPR 2020",
            target=f"{_DIRECT}.dlct:Dlct",
            options=(FALLOFF, SNR, THRESHOLD),
            needs=GRID_SCAN,
        ),
        Method(
            name="fk",
            summary="f-k migration",
            paper="Lindell, Wetzstein and O'Toole, SIGGRAPH 2019",
            target=f"{_DIRECT}.fk:Fk",
            options=(FALLOFF, THRESHOLD),
            needs=GRID_SCAN,
        ),
        Method(
            name="phasor",
            summary="Phasor fields: a virtual wave focused on each voxel",
            paper="Liu et al., Nature 2019 and Nature Communications 2020",
            target=f"{_DIRECT}.phasor:Phasor",
            options=(FALLOFF, WAVELENGTH, CYCLES, BOUNDS, VOXELS, THRESHOLD),
        ),
        Method(
            name="fbp",
            summary="Back-projection sharpened by a Laplacian of Gaussian",
            paper="Laurenzis and Velten, Journal of Electronic Imaging 2014",
            target=f"{_DIRECT}.bp:Fbp",
            options=(FALLOFF, SIGMA, BOUNDS, VOXELS, THRESHOLD),
        ),
        Method(
            name="bp",
            summary="Plain back-projection",
            paper="Velten et al., Nature Communications 2012",
            target=f"{_DIRECT}.bp:Bp",
            options=(FALLOFF, BOUNDS, VOXELS, THRESHOLD),
        ),
        Method(
            name="surfel",
            summary="A surface fitted to the counts, with normals; the best for sparse scans",
            paper="This package's own method",
            target="nloskit.methods.surface.surfel:surfel",
            options=(WEIGHT, ITERATIONS, BOUNDS, THRESHOLD),
            direct=False,
        ),
        Method(
            name="csa",
            summary="Poisson likelihood with total variation",
            paper="Ye, Huang, Li and Xu, Optics Express 2021",
            target="nloskit.methods.iterative.csa:csa",
            options=(FALLOFF, WEIGHT, ITERATIONS, BOUNDS, VOXELS, THRESHOLD),
            direct=False,
        ),
        Method(
            name="socr",
            summary="Signal-object collaborative regularisation, with normals",
            paper="Liu et al., Light: Science and Applications 2021 and Nature Communications 2023",
            target="nloskit.methods.iterative.socr:socr",
            options=(FALLOFF, WEIGHT, ITERATIONS, BOUNDS, VOXELS, THRESHOLD),
            direct=False,
        ),
    )
}


@dataclass(frozen=True, kw_only=True)
class Upsampler:
    """One way to predict a capture at other scan points."""

    name: str
    summary: str
    target: str  #: ``"module:function"``, called as ``function(capture, like, name, **options)``.
    fitted: bool = False  #: Whether it takes `progress` and the options of `reconstruct`.

    def load(self) -> Callable[..., Any]:
        return _load(self.target)


_RERENDER, _FILL = "nloskit.workflows.rerender:rerender", "nloskit.prepare.fill:fill"
UPSAMPLERS = {
    entry.name: entry
    for entry in (
        *(
            Upsampler(
                name=name,
                summary=f"Re-render the scene that {name} fits",
                target=_RERENDER,
                fitted=True,
            )
            for name, method in METHODS.items()
            if not method.direct
        ),
        Upsampler(name="nearest", summary="Copy the nearest scan point", target=_FILL),
        Upsampler(name="cubic", summary="Interpolate each bin by cubic splines", target=_FILL),
    )
}


def _load(target: str) -> Callable[..., Any]:
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)


def find_upsampler(name: str) -> Upsampler:
    """Return the upsampler called `name`."""
    if name not in UPSAMPLERS:
        raise InputError(f"There is no upsampler {name!r}. Choose from {', '.join(UPSAMPLERS)}.")
    return UPSAMPLERS[name]


def find(name: str) -> Method:
    """Return the method called `name`."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from auto, {', '.join(METHODS)}.")
    return METHODS[name]


def applicable(capture: "Capture") -> list[str]:
    """Return the names of the methods that take `capture`."""
    return [name for name, method in METHODS.items() if method.needs.test(capture)]


def all_options() -> tuple[Option, ...]:
    """Return every option of any method, once."""
    return tuple(dict.fromkeys(o for method in METHODS.values() for o in method.options))
