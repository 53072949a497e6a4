"""Reads observers' ratings from a tidy table, or from a workbook laid out as by Raes et al. (2023)."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imaging.data.tables import (
    MAX_TITLE_ROWS,
    MAYBE_THOUSANDS,
    MISSING,
    Grid,
    is_workbook,
    parse_number,
    read_grids,
    read_table,
    whole_number_text,
)
from imaging.errors import UserError

UNNAMED_METHOD = "value"
SUMMARY_IDS = {"total", "sum", "mean", "average", "median", "sd"}
OBSERVER = re.compile(r"observer[ _]?(\d+)", re.IGNORECASE)
REPETITION = re.compile(r"(?:measurement|repetition)[ _]?(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Ratings:
    """All ratings by one method."""

    method: str
    ids: list[str]
    observers: list[str]
    repetitions: list[str]
    values: np.ndarray  # (ids, observers, repetitions); NaN where missing
    places: np.ndarray  # of the same shape: the file and row of each value


class _Entry(NamedTuple):
    method: str
    id: str
    observer: str
    repetition: str
    text: str
    place: str


def read_ratings(path: Path) -> tuple[list[Ratings], list[str]]:
    """The ratings by each method, and warnings about what was passed over."""
    problems: list[str] = []
    warnings: list[str] = []
    entries = list(_wide_entries(path, problems, warnings)) or list(_tidy_entries(path))
    problems += _label_problems(entries)
    by_method = defaultdict(list)
    for entry in entries:
        by_method[entry.method].append(entry)
    for group in by_method.values():
        problems += _value_problems(group, typed_numbers=is_workbook(path))
    if problems:
        raise UserError(*dict.fromkeys(problems))
    warnings += [
        f"{entry.place}: '{entry.text}' is taken as a missing rating."
        for entry in entries
        if entry.text.startswith("#")
    ]
    return [_arrange(method, group) for method, group in by_method.items()], warnings


def _tidy_entries(path: Path) -> Iterator[_Entry]:
    table = read_table(path, ["id", "observer", "value"])
    for row in table.rows:
        # An accent can be stored in two ways that look alike.
        method, name, observer = (
            unicodedata.normalize("NFC", row[key]) for key in ("method", "id", "observer")
        )
        yield _Entry(
            method if "method" in table.headers else UNNAMED_METHOD,
            name,
            _label(observer, OBSERVER),
            _label(row["repetition"], REPETITION) if "repetition" in table.headers else "1",
            row["value"],
            table.where(row),
        )


def _wide_entries(path: Path, problems: list[str], warnings: list[str]) -> Iterator[_Entry]:
    """One sheet a method: a row of repetitions, a row of observers, then a row for each id."""
    grids = read_grids(path)
    tops = [_repetition_row(grid) for grid in grids.values()]
    if all(top is None for top in tops):
        return
    for (key, grid), top in zip(grids.items(), tops, strict=True):
        method = key if is_workbook(path) else UNNAMED_METHOD
        sheet = f"{path}, sheet '{method}'" if is_workbook(path) else str(path)
        if top is None:
            if is_workbook(path) and any(map(any, grid)):
                warnings.append(f"{sheet} was not read: it has no 'measurement1' above 'observer1'.")
            continue
        ids, *columns = zip_longest(*grid[top:], fillvalue="")
        repetition = ""
        for position, (heading, observer, *cells) in enumerate(columns, 2):
            repetition = heading or repetition  # a merged cell has its text in its first column only
            if REPETITION.fullmatch(repetition) and OBSERVER.fullmatch(observer):
                labels = _label(observer, OBSERVER), _label(repetition, REPETITION)
                for number, (name, text) in enumerate(zip(ids[2:], cells, strict=True), top + 3):
                    if name or text:
                        yield _Entry(method, name, *labels, text, f"{sheet}, row {number}, column {position}")
            elif any(cells):
                problems.append(
                    f"{sheet}, row {top + 2}, column {position}: '{observer}' under '{repetition}' is not "
                    "a heading like 'observer1' under 'measurement1'. Rename or delete the column."
                )


def _repetition_row(grid: Grid) -> int | None:
    for index, (upper, lower) in enumerate(pairwise(grid[:MAX_TITLE_ROWS])):
        if any(map(REPETITION.fullmatch, upper[1:2])) and any(map(OBSERVER.fullmatch, lower[1:2])):
            return index
    return None


def _label(cell: str, numbered: re.Pattern[str]) -> str:
    """observer1 and 1.0 are both 1."""
    match = numbered.fullmatch(cell)
    return match[1] if match else whole_number_text(cell)


def _label_problems(entries: list[_Entry]) -> Iterator[str]:
    first: dict[tuple[str, ...], _Entry] = {}
    spellings: dict[tuple[str, str], str] = {}
    for entry in entries:
        labels = {column: getattr(entry, column) for column in ("method", "id", "observer", "repetition")}
        if empty := [column for column, label in labels.items() if not label]:
            yield f"{entry.place}: no {' or '.join(empty)}. Fill it in, or delete the row."
            continue
        if entry.id.casefold() in SUMMARY_IDS:
            yield f"{entry.place}: '{entry.id}' looks like a summary. Delete the row, or change the id."
        earlier = first.setdefault(tuple(labels.values()), entry)
        if earlier is not entry:
            yield (
                f"{entry.place}: observer {entry.observer} has already rated id {entry.id} in repetition "
                f"{entry.repetition} ({earlier.place}). Delete one, or tell them apart by id, repetition "
                "or method."
            )
        for column in ("method", "observer", "repetition"):
            label = labels[column]
            usual = spellings.setdefault((column, _loosely(label)), label)
            if label != usual:
                yield f"{entry.place}: the {column} '{label}' is '{usual}' elsewhere. Spell it one way."


def _loosely(label: str) -> str:
    """The same for labels that differ only as typing makes them: Ann and ann., 01 and 1."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).lstrip("0").rstrip(".")


def _value_problems(entries: list[_Entry], typed_numbers: bool) -> Iterator[str]:
    numbers = [entry.text for entry in entries if math.isfinite(_number(entry.text))]
    decimal_marks = _decimal_marks(numbers) | ({"."} if typed_numbers else set())
    for entry in entries:
        text = entry.text
        if text.casefold() not in MISSING and not math.isfinite(_number(text)):
            yield (
                f"{entry.place}: '{text}' is not a number. Write a plain number, without units or "
                "thousands separators, or leave the cell empty."
            )
        elif (match := MAYBE_THOUSANDS.fullmatch(text)) and decimal_marks != {match[1]}:
            yield (
                f"{entry.place}: the '{match[1]}' in {text} could mark thousands or decimals. "
                f"Write {text.replace(match[1], '')} or {text.replace(',', '.')}0."
            )


def _decimal_marks(numbers: list[str]) -> set[str]:
    """The marks that clear cases, such as 1,5 or 0.125, show to be decimal."""
    clear = [text for text in numbers if not MAYBE_THOUSANDS.fullmatch(text)]
    # ImageJ writes three decimals throughout, which leaves no clear case.
    return {mark for text in clear for mark in ".," if mark in text} if clear else {"."}


def _number(text: str) -> float:
    value = parse_number(text.replace("−", "-"))
    return math.nan if value is None else value


def _arrange(method: str, entries: list[_Entry]) -> Ratings:
    keys = [(entry.id, entry.observer, entry.repetition) for entry in entries]
    # Sorted, so that the order of the rows changes nothing; by length first, so that 2 precedes 10.
    axes = [sorted(set(labels), key=lambda label: (len(label), label)) for labels in zip(*keys, strict=True)]
    positions = [{label: index for index, label in enumerate(axis)} for axis in axes]
    values = np.full([len(axis) for axis in axes], np.nan)
    places = np.empty(values.shape, dtype=object)
    for key, entry in zip(keys, entries, strict=True):
        at = tuple(position[label] for position, label in zip(positions, key, strict=True))
        values[at], places[at] = _number(entry.text), entry.place
    ids, observers, repetitions = axes
    return Ratings(method, ids, observers, repetitions, values, places)
