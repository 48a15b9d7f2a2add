"""Methods of one pass."""

from nloskit.registry.entries import GRID_SCAN, Method
from nloskit.registry.options import (
    BOUNDS,
    CYCLES,
    FALLOFF,
    SIGMA,
    SNR,
    THRESHOLD,
    VOXELS,
    WAVELENGTH,
)

_DIRECT = "nloskit.methods.direct"
METHODS: tuple[Method, ...] = (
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
)
