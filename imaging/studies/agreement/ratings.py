"""Reads observers' ratings from a tidy table, or from a workbook laid out as by Raes et al. (2023)."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imaging.data.patients import NO_GROUPS, column_kind, find_groups, normalise_id
from imaging.data.tables import (
    MAX_TITLE_ROWS,
    Grid,
    Table,
    column_key,
    is_workbook,
    read_grids,
    read_table,
    whole_number_text,
)
from imaging.errors import UserError
from imaging.runs.random_share import selection_warnings
from imaging.studies.agreement.values import Coding, parse_values
from imaging.tasks.gardner.grades import parse_grade

UNNAMED_METHOD = "value"
MAX_GRADES = 11  # whole numbers on a scale up to this long are grades
MAX_OBSERVERS = 100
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
    groups: np.ndarray  # (ids,) the patient of each id, or its own number
    grades: list[str] = field(default_factory=list)  # the names of the values 1, 2…, unless they are numbers

    @property
    def levels(self) -> dict[float, str]:
        """The name of each grade that was given. Empty if the ratings are measurements."""
        seen = np.unique(self.values[~np.isnan(self.values)])
        if self.grades:
            return {value: self.grades[int(value) - 1] for value in seen}
        is_score = seen.size and np.ptp(seen) < MAX_GRADES and not (seen % 1).any()
        return {value: f"{value:g}" for value in seen} if is_score else {}


class RatingStudy(NamedTuple):
    """What `read_ratings` found."""

    methods: list[Ratings]
    warnings: list[str]  # about what was passed over
    group_columns: list[str]
    grouping: str  # a sentence on which columns were used


class _Entry(NamedTuple):
    method: str
    id: str
    observer: str
    repetition: str
    text: str
    place: str


def read_ratings(path: Path, coding: Coding | None = None, group: str | None = None) -> RatingStudy:
    """Return the ratings by each method. `group` names the column of patients, if it is not found."""
    problems: list[str] = []
    warnings: list[str] = []
    coding, named = coding or Coding(), [group] if group and group.casefold() != NO_GROUPS else []
    groups: dict[str, int] = {}
    columns, sentence = list[str](), ""
    if not (entries := list(_wide_entries(path, problems, warnings))):
        if table := _graders_table(path, named):
            entries, ids = list(_grader_entries(table)), [row["image"] for row in table.rows]
            warnings += selection_warnings([row.cells for row in table.rows])
        else:
            table = read_table(path, ["id", "observer", "value", *named])
            entries = list(_tidy_entries(table))
            ids = [entry.id for entry in entries]
        groups, columns, sentence = _read_groups(table, ids, group, problems)
    elif named:
        problems.append(f"{path} has no place for groups. For --group, save it with one row for each rating.")
    problems += _label_problems(entries)
    by_method, parsed = defaultdict(list), {}
    for entry in entries:
        by_method[entry.method].append(entry)
    problems += coding.unknown_methods(list(by_method))
    for method, own in by_method.items():
        if len({entry.observer for entry in own}) > MAX_OBSERVERS:
            problems.append(f"{path}: {method} has over {MAX_OBSERVERS} observers. Check that column.")
        try:
            texts, places = [entry.text for entry in own], [entry.place for entry in own]
            parsed[method] = parse_values(method, texts, places, coding, is_workbook(path))
        except UserError as error:
            problems += error.problems
    if problems:
        raise UserError(*dict.fromkeys(problems))
    if errors := [entry for entry in entries if entry.text.startswith("#")]:
        more = f" So are {len(errors) - 1} more such cells." if errors[1:] else ""
        warnings.append(f"{errors[0].place}: '{errors[0].text}' is taken as a missing rating.{more}")
    methods = [_arrange(own, *parsed[method], groups) for method, own in by_method.items()]
    return RatingStudy(methods, warnings, columns, sentence or "Subjects count as unrelated.")


def _read_groups(
    table: Table, ids: list[str], group: str | None, problems: list[str]
) -> tuple[dict[str, int], list[str], str]:
    """Return each id's group, the columns used and a sentence on them. One row of an id may name it."""
    chosen, subjects = table.headers.get(column_key(group or "")), list(dict.fromkeys(ids))
    columns, clashes = {}, {}
    for key, header in table.headers.items():
        if header == chosen or column_kind(header):
            cells: dict[str, str] = {}
            for name, row in zip(ids, table.rows, strict=True):
                if (own := normalise_id(row[key])) and normalise_id(cells.setdefault(name, row[key])) != own:
                    clashes[header] = (
                        f"{table.where(row)}: id {name} has another '{header}' elsewhere. Give each subject "
                        "an id that no other patient's has, or add --group none."
                    )
            # A `group` that differs within a subject describes the observers.
            if header == chosen or column_kind(header) != "group" or header not in clashes:
                columns[header] = [cells.get(name, "") for name in subjects]
    found = find_groups(columns, columns.__getitem__, len(subjects), chosen or group)
    problems += [clashes[header] for header in found.columns if header in clashes]
    problems += [
        f"{table.where(table.rows[ids.index(subjects[index])])}: '{found.columns[0]}' is empty. "
        "Fill it in, or add --group none."
        for index in found.unidentified
    ]
    groups = dict(zip(subjects, found.groups.tolist(), strict=True)) if found.columns else {}
    return groups, found.columns, found.sentence.replace("Rows are", "Subjects are")


def _tidy_entries(table: Table) -> Iterator[_Entry]:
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


def _graders_table(path: Path, named: list[str]) -> Table | None:
    """Return the table if it has `image` and `label_<observer>` columns, as `imaging label` writes."""
    try:
        table = read_table(path, ["image", *named])
    except UserError:
        return None
    graded = any(key.startswith("label_") for key in table.headers)
    return table if graded and "observer" not in table.headers else None


def _grader_entries(table: Table) -> Iterator[_Entry]:
    """Each part of Gardner grades is a method of its own."""
    cells = [
        (row, key) for row in table.rows for key in table.headers if key.startswith("label_") and row[key]
    ]
    grades = {row[key]: parse_grade(row[key], {}) for row, key in cells}
    gardner = all(grades.values()) and any(grade and grade.icm for grade in grades.values())
    for row, key in cells:
        grade = grades[row[key]]
        for method, text in (grade._asdict() if gardner and grade else {"label": row[key]}).items():
            yield _Entry(method, row["image"], key.removeprefix("label_"), "1", text, table.where(row))


def _wide_entries(path: Path, problems: list[str], warnings: list[str]) -> Iterator[_Entry]:
    """Read one sheet a method: a row of repetitions, a row of observers, then a row for each id."""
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
    """Return 1 for both observer1 and 1.0."""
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
    """Return the same for labels that differ only as typing makes them: Ann and ann., 01 and 1."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).lstrip("0").rstrip(".")


def _arrange(
    entries: list[_Entry], numbers: np.ndarray, grades: list[str], groups: dict[str, int]
) -> Ratings:
    keys = [(entry.id, entry.observer, entry.repetition) for entry in entries]
    # Sorted, so that the order of the rows changes nothing; by length first, so that 2 precedes 10.
    axes = [sorted(set(labels), key=lambda label: (len(label), label)) for labels in zip(*keys, strict=True)]
    positions = [{label: index for index, label in enumerate(axis)} for axis in axes]
    values = np.full([len(axis) for axis in axes], np.nan)
    places = np.empty(values.shape, dtype=object)
    for key, entry, number in zip(keys, entries, numbers, strict=True):
        at = tuple(position[label] for position, label in zip(positions, key, strict=True))
        values[at], places[at] = number, entry.place
    ids, observers, repetitions = axes
    patients = np.array([groups.get(name, index) for index, name in enumerate(ids)])
    return Ratings(entries[0].method, ids, observers, repetitions, values, places, patients, grades)
