"""Rows of scores as CSV and Markdown, in which names stay text."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nloskit.io.atomic import replacing
from nloskit.workflows.evaluation.options import SCORES

Row = dict[str, Any]

_DECIMALS = SCORES | {"peak_depth_m": 3}
_FORMULA = ("=", "+", "-", "@")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def write_csv(rows: Sequence[Row], path: Path) -> None:
    """Write rows. Undefined scores are empty, and no name can be taken for a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.6g}"
        return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in _FORMULA else value

    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(map(cell, row.values()) for row in rows)])


def markdown(rows: Iterable[Row], columns: Sequence[str]) -> str:
    """Return a table that also lines up as plain text."""
    lines = [list(columns), *([_cell(row[name], name) for name in columns] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    shapes = [(name in _DECIMALS, width) for name, width in zip(columns, widths, strict=True)]
    lines.insert(1, ["-" * (width - 1) + (":" if right else "-") for right, width in shapes])
    padded = (
        [
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (right, width) in zip(line, shapes, strict=True)
        ]
        for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def escape(text: str) -> str:
    """Return `text` so that Markdown shows it as it is."""
    return _MARKUP.sub(r"\\\g<0>", text)


def _cell(value: Any, column: str) -> str:
    if column not in _DECIMALS:
        return escape(str(value))
    return "" if math.isnan(value) else f"{value:.{_DECIMALS[column]}f}"
