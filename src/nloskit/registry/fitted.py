"""Methods that are fitted to the counts of any scan."""

from nloskit.registry.entries import Method
from nloskit.registry.options import BOUNDS, BUDGET, FALLOFF, ITERATIONS, THRESHOLD, VOXELS, WEIGHT

METHODS: tuple[Method, ...] = (
    Method(
        name="surfel",
        summary="A surface fitted to the counts, with normals; the best for sparse scans",
        paper="This package's own method",
        target="nloskit.methods.surface.surfel:surfel",
        options=(WEIGHT, ITERATIONS, BOUNDS, THRESHOLD, BUDGET),
        kind="fitted",
    ),
    Method(
        name="csa",
        summary="Poisson likelihood with total variation",
        paper="Ye, Huang, Li and Xu, Optics Express 2021",
        target="nloskit.methods.iterative.csa:csa",
        options=(FALLOFF, WEIGHT, ITERATIONS, BOUNDS, VOXELS, THRESHOLD),
        kind="fitted",
    ),
    Method(
        name="socr",
        summary="Signal-object collaborative regularisation, with normals",
        paper="Liu et al., Light: Science and Applications 2021 and Nature Communications 2023",
        target="nloskit.methods.iterative.socr:socr",
        options=(FALLOFF, WEIGHT, ITERATIONS, BOUNDS, VOXELS, THRESHOLD),
        kind="fitted",
    ),
)
