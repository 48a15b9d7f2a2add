"""Tables of numbers as spreadsheets and people save them."""

import csv
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from nloskit.core.errors import InputError
from nloskit.io.containers.base import Container, Variable

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan)", re.IGNORECASE)
_SEPARATORS = ("\t", ";", "|", " ", ",")  # The comma last: it may be a decimal mark.
Row = tuple[int, list[str]]  #: A line's number and its cells.


def open_file(path: Path, cleanup: ExitStack) -> Container:
    """Return the numbers as ``table``, and the row above them as ``header`` if it fits them."""
    # Only the numbers matter, so a title in another encoding does no harm.
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = content.replace("\N{MINUS SIGN}", "-").splitlines()
    sample = lines[:: len(lines) // 100 + 1]
    rows = _split(lines, max(_SEPARATORS, key=lambda mark: _widest_block(_split(sample, mark))))
    if not (width := _widest_block(rows)[1]):
        raise InputError("There is no table of numbers in it. Save it as CSV UTF-8.")
    comments = {number for number, line in enumerate(lines, 1) if line.lstrip().startswith("# ")}
    first = next(i for i, (_, cells) in enumerate(rows) if _is_data(cells, width))
    body = [row for row in rows[first:] if row[0] not in comments]
    # A damaged first row must not pass for a title.
    suspects = [row for row in rows[:first][-1:] if sum(map(_is_number, row[1])) > width / 2]
    for number, cells in [row for row in suspects if row[0] not in comments] + body:
        if not _is_data(cells, width):
            raise InputError(
                f"Line {number} should be {width} numbers: {lines[number - 1][:80]!r}."
            )
    text = " ".join(cell for _, cells in body for cell in cells)
    if "." in text and (clash := re.search(r"\S*,\S+", text)):
        raise InputError(f"It mixes decimal points and commas, as in {clash[0]}. Use one mark.")
    table = [[float(cell.replace(",", ".")) for cell in cells] for _, cells in body]
    variables = {"table": Variable.of("table", table)}
    if headers := [cells for _, cells in rows[:first] if len(cells) == width]:
        variables["header"] = Variable.of("header", np.array(headers[-2:]))
    return Container(path, "text", variables)


def _split(lines: list[str], separator: str) -> list[Row]:
    """Return the rows that hold anything, without columns that are empty or only labels."""
    table = []
    for line in lines:
        parts = csv.reader([line.replace("# ", "#")], delimiter=separator, skipinitialspace=True)
        table.append([cell.strip() for cell in next(parts, [])])
    used = sorted({i for cells in table for i, cell in enumerate(cells) if _NUMBER.match(cell)})
    rows = []
    for number, cells in enumerate(table, 1):
        kept = [cells[i] for i in used if i < len(cells)]
        while kept and not kept[-1]:
            kept.pop()
        if kept:
            rows.append((number, kept))
    return rows


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and all(map(_is_number, cells))


def _widest_block(rows: list[Row]) -> tuple[int, int]:
    """Return how many numbers the commonest kind of numeric row gives, and that row's width."""
    widths = np.bincount([len(cells) for _, cells in rows if all(map(_is_number, cells))] or [0])
    width = int(widths.argmax())
    return int(widths[width]) * width, width
