"""The one table reader and writer. Every cell is text, so that 007 stays 007."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from bs4 import UnicodeDammit

from imaging.errors import UserError, some, suggestion
from imaging.files import atomically

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm"}
UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_BYTES = 200 * 2**20
MAX_ROWS = 1_000_000
SHEET_ROWS = 2**20  # a sheet may be formatted, and so saved, down to its last row
MAX_TITLE_ROWS = 30
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "#div/0!"}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Grid = list[list[str]]


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. `row[key]` gives a cell, or "" if there is no such column."""

    number: int  # as a spreadsheet counts
    values: list[str]
    places: dict[str, int]  # `column_key` to its place in `values`; shared by all rows, to save memory

    @property
    def cells(self) -> dict[str, str]:
        return {key: self.values[place] for key, place in self.places.items() if place < len(self.values)}

    def __getitem__(self, key: str) -> str:
        place = self.places.get(key, len(self.values))
        return self.values[place] if place < len(self.values) else ""


@dataclass(frozen=True)
class Table:
    """The rows under a header, without the empty ones."""

    path: Path
    headers: dict[str, str]  # `column_key` to the header as written
    rows: list[Row]
    separator: str = ""  # none in a workbook

    def where(self, row: Row) -> str:
        return f"{self.path}, row {row.number}"

    def locate(self, cell: str) -> Path:
        """Return the file that a cell names, relative to the table."""
        return self.path.parent / cell.replace("\\", "/")


def column_key(header: str) -> str:
    """Return a header in lower case, with underscores for spaces."""
    return "_".join(header.casefold().split())


def read_table(
    path: Path,
    required: Collection[str],
    spelling: Callable[[str], str] = column_key,
    remedies: Mapping[str, str] | None = None,
) -> Table:
    """Read the table whose header, perhaps under a title, has all the `required` columns.

    Two names are the same if `spelling` makes them so. `remedies` has advice for each column that is missing.
    """
    grids, wanted = read_grids(path), set(map(spelling, required))
    found = [
        (name, start)
        for name, grid in grids.items()
        if (start := _header_row(grid, wanted, spelling)) is not None
    ]
    if not found:
        tops = [row for grid in grids.values() for row in grid[:MAX_TITLE_ROWS]]
        filled = [list(filter(None, row)) for row in tops]
        seen = max(filled, key=lambda row: (len(wanted & set(map(spelling, row))), len(row)), default=[])
        absent = [name for name in required if spelling(name) not in map(spelling, seen)]
        hints = "".join(suggestion(name, seen) for name in absent[:3])
        if remedies:
            hints += "".join(dict.fromkeys(f" {remedies[name]}" for name in absent))
        found_instead = f"Its columns are: {some(seen, 60)}.{hints or ' Rename the columns.'}"
        raise UserError(
            f"{path} has no header row with the columns: {', '.join(absent)}. "
            + (found_instead if seen else "It is empty.")
        )
    if len(found) > 1 and is_workbook(path):
        raise UserError(f"{path} has {len(found)} sheets that could be the table. Save the right one alone.")

    def fit(candidate: tuple[str, int]) -> tuple[int, int]:
        """With no name to go by, the separator is the one that gives rows of equal length."""
        widths = [len(row) for row in grids[candidate[0]][candidate[1] :][:MAX_TITLE_ROWS]]
        return 0 if wanted or widths[0] < 2 else widths.count(widths[0]), widths[0]

    name, start = max(found, key=fit)
    grid = grids[name]
    header = grid[start]
    keys = [column_key(name) for name in header]
    problems = [
        f"{path}, row {start + 1}: there are {times} columns named '{key}'. Rename all but one."
        for key, times in Counter(keys).items()
        if key and times > 1
    ]
    rows, places = [], {key: place for place, key in enumerate(keys) if key}
    for number, cells in enumerate(grid[start + 1 :], start + 2):
        if any(cells[len(keys) :]):
            problems.append(
                f"{path}, row {number}: more cells than the header has. "
                "Put quotes around text that contains the separator, or name the column."
            )
        elif any(cells) and cells != header:
            rows.append(Row(number, cells, places))
    if problems or not rows:
        raise UserError(*problems or [f"{path} has no rows under its header."])
    return Table(
        path, {key: header[place] for key, place in places.items()}, rows, name * (not is_workbook(path))
    )


def _header_row(grid: Grid, wanted: set[str], spelling: Callable[[str], str]) -> int | None:
    top = grid[:MAX_TITLE_ROWS]
    filled = [sum(map(bool, row)) for row in top]
    for index, row in enumerate(top):
        # With no name to look for, a title is told from the header by its few cells.
        if wanted <= set(map(spelling, row)) if wanted else 2 * filled[index] > max(filled):
            return index
    return None


def read_grids(path: Path) -> dict[str, Grid]:
    """Return the cells of a workbook by sheet, or of a text file by each separator that it may use."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() not in {*TABLE_SUFFIXES, *UNPACKERS, ".zip"}:
        raise UserError(f"{path} is not a table that can be read. Save it as CSV or xlsx.")
    _check_size(path, path.stat().st_size)
    grids = _read_workbook(path) if is_workbook(path) else _read_text(path)
    for grid in grids.values():
        if len(grid) > SHEET_ROWS or (len(grid) > MAX_ROWS and sum(map(any, grid)) > MAX_ROWS):
            raise UserError(f"{path} has more than {MAX_ROWS:,} rows, the limit. Split it.")
        while grid and not any(grid[-1]):
            grid.pop()
    return grids


def is_workbook(path: Path) -> bool:
    return path.suffix.lower().startswith(".xls")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} holds more than {MAX_BYTES >> 20} MB, the limit for a table. Split it.")


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    try:
        with _open_only_table(path) if suffix == ".zip" else UNPACKERS.get(suffix, open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)  # an archive's own statement of its size is not trusted
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{path} cannot be read ({error}). Copy it again, or unpack it yourself.") from None
    _check_size(path, len(content))
    return content


def _open_only_table(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = map(PurePosixPath, archive.namelist())
        # macOS adds a hidden ._NAME beside each file.
        names = [str(m) for m in members if m.suffix.lower() in (".csv", ".tsv") and m.name[0] != "."]
        if len(names) != 1:
            raise UserError(
                f"{path} must hold one CSV or TSV file, but holds: {some(archive.namelist()) or 'nothing'}. "
                "Unpack it, and give the table itself."
            )
        return archive.open(names[0])


def _read_text(path: Path) -> dict[str, Grid]:
    text = UnicodeDammit(_unpacked(path), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    grids, clean = {}, cache(_clean)  # equal cells become one object
    for separator in [mark for mark in ",;\t|" if mark in text[:20_000]] or [","]:
        # A quote that is never closed swallows the rows after it, and this last one with them.
        lines = io.TextIOWrapper(io.BytesIO(f"{text}\nend".encode()), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            grid = [list(map(clean, row)) for row in islice(reader, SHEET_ROWS + 2)]
            if grid.pop() == ["end"] or len(grid) > SHEET_ROWS:
                grids[separator] = grid
    if not grids:
        raise UserError(f"{path} has a quote that is never closed, or is not text. Save it again as CSV.")
    return grids


def _read_workbook(path: Path) -> dict[str, Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            grids = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
                rows = islice(sheet.iter_rows(), SHEET_ROWS + 1)
                grids[sheet.title] = [
                    [_shown(cell.value, cell.number_format) for cell in row] for row in rows
                ]
            return grids
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again as xlsx.") from None


def _shown(value: object, number_format: str | None) -> str:
    """Keep the zeros that a number format adds, as in the ids 007 and 1.10, but never rounds."""
    if isinstance(value, int | float) and re.fullmatch(r"0+(\.0+)?", number_format or ""):
        decimals = len(str(number_format).partition(".")[2])
        padded = f"{value:0{len(str(number_format))}.{decimals}f}"
        if float(padded) == value:
            return padded
    if isinstance(value, datetime):
        # Only the format tells whether Excel made this date of 1.4 or of 4.23.
        if re.fullmatch(r"d+\W+mmm", number_format or "", re.IGNORECASE):
            return f"{value:%d-%b}"
        if re.fullmatch(r"mmm\W+yy", number_format or "", re.IGNORECASE):
            return f"{value:%b-%y}"
    return "" if value is None else _clean(str(value))


def _clean(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def parse_number(cell: str) -> float | None:
    """Return the number in a cell, with a decimal point or comma; None for anything else."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def whole_number_text(cell: str) -> str:
    """Return "3" for a spreadsheet's "3.0", and any other text unchanged."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a CSV file with the columns of all rows. None and NaN become empty cells."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_rows(path, columns, ([row.get(column) for column in columns] for row in rows))


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Like `write_table`, for rows too many to hold as dictionaries."""
    text = cache(_cell)
    with atomically(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [text(value) if type(value) is str else _cell(value) for value in row]
            for row in chain([header], rows)
        )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else ""
    text = "" if value is None else str(value)
    # A spreadsheet would run this as a formula. The reader takes the apostrophe off again.
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(text) else text
