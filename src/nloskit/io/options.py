"""What the user may tell a reader: as keywords, as flags, or in a TOML file beside the data."""

from pathlib import Path

from nloskit.core.options import Option


def _file(name: str, text: str) -> Option:
    return Option(name, Path, text, metavar="FILE")


def _point(name: str, text: str, counts: tuple[int, ...]) -> Option:
    return Option(name, float, text, counts=counts, metavar="X,Y[,Z]" if 2 in counts else "X,Y,Z")


LOAD_OPTIONS: tuple[Option, ...] = (
    Option(
        "wall_size",
        float,
        "Full distance from the first to the last scan point, in metres; one value, or x and y.",
        counts=(1, 2),
        positive=True,
        metavar="M[,M]",
    ),
    Option("bin_ps", float, "Bin width in picoseconds.", positive=True, metavar="PS"),
    Option(
        "bin_length", float, "Bin width in metres of round-trip path.", positive=True, metavar="M"
    ),
    Option(
        "axes",
        str,
        "Order of the array's axes, such as xyt or tyx; nt or tn for a list of points. "
        "A minus marks a descending axis: x-yt. MAT files count in MATLAB's order.",
        metavar="xyt",
    ),
    Option("variable", str, "Which array of the file holds the histograms.", metavar="NAME"),
    _file(
        "points",
        "Scan points in metres, as CSV or an array, a row per histogram: x, y and optionally z; "
        "or the laser spot and then the sensor spot.",
    ),
    Option(
        "units",
        float,
        "Metres per unit of the scan points' coordinates: 0.001 for millimetres; "
        "DEPTH,LATERAL for CC-SOCR's grid indices.",
        counts=(1, 2),
        positive=True,
        metavar="M[,M]",
    ),
    Option(
        "scan_shape",
        int,
        "Points per axis, slowest first, if a grid is stored as one row per histogram.",
        counts=(2,),
        minimum=2,
        metavar="N,N",
    ),
    Option("serpentine", bool, "Every other row of the scan runs backwards."),
    _point("laser_spot", "The laser stays on this wall point, in metres.", (2, 3)),
    _point("sensor_spot", "The sensor stays on this wall point, in metres.", (2, 3)),
    Option("start", float, "Path at which the first bin starts, in metres.", metavar="M"),
    _file("delay_map", "Time of the wall return at each scan point, laid out like the scan."),
    Option("delay_unit", str, "Unit of --delay-map.", choices=("m", "ps", "bins")),
    _point("laser_position", "Where the laser stands, if time includes its leg to the wall.", (3,)),
    _point("sensor_position", "Where the sensor stands, if time includes its leg.", (3,)),
    _file("response", "Measured timing response of the detector: one curve."),
    Option(
        "response_bin_ps",
        float,
        "Bin width of --response in picoseconds, if its file does not say.",
        positive=True,
        metavar="PS",
    ),
    Option(
        "spot_size",
        float,
        "Blur over the wall in metres, full width at half maximum.",
        positive=True,
        metavar="M",
    ),
    Option(
        "speed",
        float,
        "Wave speed in m/s, such as 343 for sound. Default: light.",
        positive=True,
        metavar="M/S",
    ),
    Option("channel", int, "Detector channel of a PicoQuant file, from 0.", minimum=0, metavar="N"),
    Option(
        "stride", int, "Read only every Nth point along each scan axis.", minimum=1, metavar="N"
    ),
    Option(
        "keep_bins",
        int,
        "Read only the bins from FIRST up to, but not including, END.",
        counts=(2,),
        minimum=0,
        metavar="FIRST,END",
    ),
    _file(
        "settings", "TOML file with any of these keys. Default: NAME.toml or nlos.toml beside it."
    ),
)
BY_NAME = {option.name: option for option in LOAD_OPTIONS}
