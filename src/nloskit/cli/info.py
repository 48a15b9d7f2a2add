"""`nlos info`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nloskit.cli.common import AsJson, note, with_options
from nloskit.io.options import LOAD_OPTIONS
from nloskit.workflows.load import load_with_format


@with_options("Reading the file", LOAD_OPTIONS)
def info(
    file: Annotated[Path, typer.Argument(help="A capture, its folder, or a result.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show a capture's layout, wall, bins, photons, range and the methods that apply."""
    from nloskit.workflows.summary import summarise

    item, format_name = load_with_format(file, **options)
    facts = {"file": str(file), "format": format_name} | summarise(item)
    for line in facts.get("notes", ()):
        note(line)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    rows = _capture_rows(facts) if facts["kind"] == "capture" else _result_rows(facts)
    for label, text in [("file", f"{file} ({format_name})"), *rows]:
        if text:
            print(f"{label:<12}{text}")


def _capture_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    finest = facts["resolution"]
    sizes = [(finest["lateral"], "across"), (finest["depth"], "in depth")]
    detail = " and ".join(f"{size * 1e3:.3g} mm {way}" for size, way in sizes if size)
    photons = f"{facts['total']:.4g} in all; the values are not photon counts"
    if facts["photons"] is not None:
        photons = f"{facts['photons']:,} in all, {facts['photons_per_histogram']:,.0f} a histogram"
    counts = [(facts["missing"], "with NaN or marked invalid"), (facts["empty"], "all zero")]
    return [
        ("layout", facts["layout"]),
        ("histograms", f"{facts['histograms']:,}"),
        ("missing", ", ".join(f"{n:,} {what}" for n, what in counts if n)),
        ("wall size", "{:.4g} x {:.4g} m, first to last spot".format(*facts["wall_size"])),
        (
            "bins",
            f"{facts['bins']} of {facts['bin_ps']:.4g} ps "
            f"({facts['bin_length'] * 1e3:.3g} mm of path)",
        ),
        ("delay", _span(facts["delay"], " of path outside the scene")),
        ("photons", photons),
        ("depth range", _span(facts["depth_range"])),
        (
            "resolution",
            f"at best {detail}, {finest['at']:.2g} m from the wall, "
            f"with {finest['timing_ps']:.3g} ps timing",
        ),
        ("methods", ", ".join(facts["methods"])),
    ]


def _result_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("method", facts["method"]),
        ("options", ", ".join(f"{name} = {value}" for name, value in facts["options"].items())),
        ("voxels", " x ".join(map(str, facts["shape"]))),
        *((axis, _span(facts[axis])) for axis in "xyz"),
        ("surface", _span(facts["depth_range"], " from the wall") or "none found"),
        ("arrays", ", ".join(facts["arrays"])),
        *(("step", step) for step in facts["steps"]),
    ]


def _span(ends: list[float] | None, what: str = "") -> str:
    return "" if ends is None else f"{ends[0]:.3g} to {ends[1]:.3g} m{what}"
