"""What the user may override in the preparation. Imports no torch."""

from nloskit.core.options import Option

PREPARE_OPTIONS: tuple[Option, ...] = (
    Option("prepare", bool, "Gate, subtract the background, rebin and crop. Default: yes."),
    Option(
        "align",
        bool,
        "Move each histogram's wall return to time zero. Default: if the timing is plainly raw.",
    ),
    Option("time_offset", float, "Path to subtract from all times, in metres.", metavar="M"),
    Option("autofocus", bool, "Find an unknown time offset from the data."),
    Option(
        "pile_up",
        float,
        "Undo pile-up, given the laser pulses fired at each scan point.",
        positive=True,
        metavar="PULSES",
    ),
    Option("gate", float, "Drop all light before this path, in metres.", minimum=0, metavar="M"),
    Option("background", float, "Counts per bin to subtract.", minimum=0, metavar="COUNTS"),
    Option("window", float, "Paths to keep, in metres.", counts=(2,), minimum=0, metavar="FROM,TO"),
    Option("rebin", int, "Bins to add together.", minimum=1, metavar="N"),
    Option("smooth", float, "Deviation of the blur in time, in metres.", minimum=0, metavar="M"),
)
