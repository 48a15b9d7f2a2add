"""The options of training, for Python and the command line. This file imports no torch."""

from pathlib import Path

from nloskit.core.options import Option
from nloskit.simulate.options import RIG_OPTIONS
from nloskit.workflows.evaluation.options import SOURCE_OPTIONS

MINUTES = 60.0
HELD_OUT = 12

_RIG = {option.name: option for option in RIG_OPTIONS}
NETWORK_OPTIONS = (
    Option("preset", str, "Sizes and rig. Default: small.", choices=("small", "paper")),
    Option("sizes", str, "Changes to the preset's architecture, as JSON.", metavar="JSON"),
    Option("from_model", Path, "Start from this model's weights and rig.", metavar="MODEL"),
)
GEOMETRY_OPTIONS = (
    Option("points", int, "The dense grid.", (1, 2), minimum=4, metavar="N[,N]"),
    Option(
        "strides",
        int,
        "The sparse scans keep every Nth point.",
        (1, 2, 3, 4),
        minimum=2,
        metavar="N[,N...]",
    ),
    _RIG["wall_size"],
    Option("bins", int, "Length of each histogram, a multiple of 32.", minimum=32),
    Option("bin_ps", float, "Bin width in picoseconds.", positive=True, metavar="PS"),
    _RIG["bin_length"],
    Option("start", float, "Path at which the first bin starts.", minimum=0, metavar="M"),
    Option("scan", str, "single, for ssn, holds one spot.", choices=("confocal", "single")),
)
SCENE_OPTIONS = tuple(option for option in SOURCE_OPTIONS if option.name != "random")
DATA_OPTIONS = (
    Option(
        "photons",
        float,
        "Range of the signal at a scan point. Default: 300,100000.",
        (1, 2),
        minimum=1,
        metavar="LOW[,HIGH]",
    ),
    Option(
        "jitter_ps",
        float,
        "Range of the timing jitter. Default: half a bin to 2.5 bins.",
        (1, 2),
        minimum=0,
        metavar="LOW[,HIGH]",
    ),
    Option("batch", int, "Examples a step in each process.", minimum=1, metavar="N"),
    Option(
        "held_out",
        int,
        f"Validation examples, and as many for the test. Default: {HELD_OUT}.",
        minimum=1,
        metavar="N",
    ),
    Option("seed", int, "Of the weights, scenes and noise. Default: 0.", minimum=0, metavar="N"),
)
SCHEDULE_OPTIONS = (
    Option("minutes", float, f"Time budget. Default: {MINUTES:g}, unless --steps.", positive=True),
    Option("steps", int, "Most steps.", minimum=1, metavar="N"),
    Option("rate", float, "Highest learning rate. Default: the preset's.", positive=True),
    Option(
        "precision",
        str,
        "Default: mixed bf16 if the device has it.",
        choices=("auto", "bf16", "32"),
    ),
    Option("processes", int, "GPUs, or CPU processes, on each machine.", minimum=1, metavar="N"),
    Option("machines", int, "Machines that run this command.", minimum=1, metavar="N"),
)
ALL_OPTIONS = NETWORK_OPTIONS + GEOMETRY_OPTIONS + SCENE_OPTIONS + DATA_OPTIONS + SCHEDULE_OPTIONS
