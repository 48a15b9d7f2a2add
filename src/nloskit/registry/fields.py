"""Methods that fit a neural field."""

from nloskit.core.options import Option
from nloskit.registry.entries import Method, Needs
from nloskit.registry.options import BOUNDS, BUDGET, ITERATIONS, THRESHOLD, WEIGHT

_PRESET = Option(
    "preset", str, "Voxels, or the published networks: far slower.", choices=("fast", "paper")
)
_WITHOUT = Option(
    "without",
    str,
    "Leave out the zero-level-set loss, the entropy loss or both.",
    choices=("zero", "entropy", "both"),
)

METHODS: tuple[Method, ...] = (
    Method(
        name="neus",
        summary="NLOS-NeuS: a signed distance field, volume-rendered with shadows",
        paper="Fujimura, Kushida, Funatomi and Mukaigawa, ICCV 2023",
        target="nloskit.methods.fields.neus:neus",
        options=(_PRESET, _WITHOUT, WEIGHT, ITERATIONS, BOUNDS, THRESHOLD, BUDGET),
        needs=Needs("a confocal scan", lambda capture: capture.is_confocal),
        kind="fitted",
    ),
    Method(
        name="netf",
        summary="Neural transient field: density, and reflectance that depends on direction",
        paper="Shen et al., IEEE TPAMI 2021",
        target="nloskit.methods.fields.netf:netf",
        options=(_PRESET, ITERATIONS, BOUNDS, THRESHOLD, BUDGET),
        kind="fitted",
    ),
)
