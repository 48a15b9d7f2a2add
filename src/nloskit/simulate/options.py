"""The simulator's options, for Python and the command line. This file imports no torch."""

from functools import partial
from pathlib import Path

from nloskit.core.options import Option
from nloskit.io.options import BY_NAME

_above_zero = partial(Option, kind=float, positive=True)
_from_zero = partial(Option, kind=float, minimum=0)

SHAPES = ("plate", "disc", "sphere", "box", "cylinder", "cone", "torus", "demo")
FAMILIES = ("letters", "plates", "curved", "articulated", "thin")

SCENE_OPTIONS = (
    _above_zero("scale", help="Multiply the coordinates: 0.001 for a mesh in millimetres."),
    _above_zero("size", help="Resize so that the longest side is this many metres.", metavar="M"),
    Option("rotate", float, "Turn by degrees about x, then y, then z.", (3,), metavar="X,Y,Z"),
    Option("center", float, "Put the scene's middle here, in metres.", (3,), metavar="X,Y,Z"),
    Option("depth_map", Path, "Depth for a picture: metres (.npy, .tif) or 16-bit millimetres."),
)
RIG_OPTIONS = (
    Option(
        "scan",
        str,
        "Pattern on the wall. Default: confocal.",
        choices=("confocal", "single", "exhaustive", "circular"),
        metavar="PATTERN",
    ),
    Option(
        "points",
        int,
        "Scan points along x and y. Default: 64; exhaustive 16; 360 round a circle.",
        (1, 2),
        minimum=2,
        metavar="N[,N]",
    ),
    _above_zero(
        "wall_size", help="First to last scan point. Default: 2.", counts=(1, 2), metavar="M[,M]"
    ),
    Option("laser_spot", float, "Where a single scan's laser points.", (2,), metavar="X,Y"),
    Option("spots", Path, "Table of any scan points: x y z, or laser x y z and sensor x y z."),
    Option("wall_radius", float, "Curve the wall about y; below 0 it bulges.", metavar="M"),
    Option("bins", int, "Length of each histogram. Default: 512.", minimum=2),
    _above_zero("bin_ps", help="Bin width in picoseconds. Default: 32.", metavar="PS"),
    _above_zero("bin_length", help="Bin width in metres of path.", metavar="M"),
    Option("start", float, "Path at which the first bin starts. Default: 0.", metavar="M"),
)
LIGHT_OPTIONS = (
    Option(
        "material",
        str,
        "diffuse (the default), glossy or retroreflective.",
        choices=("diffuse", "glossy", "retroreflective"),
        metavar="NAME",
    ),
    Option("occlusion", bool, "Let the scene shadow itself. Default: on."),
    Option("laser_falloff", bool, "Dim spots far from a known laser position. Default: on."),
    _above_zero("surfel_size", help="Sampling of the surface. Default: about a bin.", metavar="M"),
    _from_zero("spot_size", help="Full width at half maximum of a spot on the wall.", metavar="M"),
)
TIMING_OPTIONS = (
    _from_zero("jitter_ps", help="Gaussian jitter, full width at half maximum.", metavar="PS"),
    _from_zero("tail_ps", help="Mean delay of the photons in the jitter's tail.", metavar="PS"),
    _from_zero("tail_share", help="Share of the photons in that tail. Default: 0.2."),
    BY_NAME["response"],
    BY_NAME["response_bin_ps"],
)
COUNTING_OPTIONS = (
    _above_zero("photons", help="Draw counts, with this mean signal in a histogram."),
    _from_zero("ambient", help="Flat ambient light, as a share of the signal."),
    _from_zero("dark_counts", help="Mean dark counts in a histogram."),
    _from_zero("afterpulsing", help="Chance that a count causes another."),
    Option("pulses", int, "Laser pulses a histogram; each yields one count at most.", minimum=1),
    _from_zero("gain_spread", help="Relative spread of a smooth random gain over the wall."),
    Option("seed", int, "Seed of the noise and the gain. Default: 0.", minimum=0),
)
ALL_OPTIONS = SCENE_OPTIONS + RIG_OPTIONS + LIGHT_OPTIONS + TIMING_OPTIONS + COUNTING_OPTIONS
