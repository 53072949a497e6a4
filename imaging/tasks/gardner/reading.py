"""Finds a table's grades: in one column, in three, or in one for each grader."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from imaging.data.dataset import Dataset, Sample
from imaging.errors import UserError, some
from imaging.tasks.classification.graders import grader_columns
from imaging.tasks.gardner.grades import (
    CLASSES,
    STAGE_WORDS,
    UNKNOWN,
    Grade,
    parse_grade,
    parse_part,
    spelling,
)

PART_NAMES = {
    "expansion": ("expansion", "exp"),
    "icm": ("icm", "inner_cell_mass"),
    "te": ("te", "trophectoderm"),
}
EXPECTED = {"expansion": "an expansion from 1 to 6", "icm": "A, B or C", "te": "A, B or C"}


@dataclass
class Reading:
    """A table's grades. An early blastocyst's have no ICM and no TE."""

    columns: list[str]
    grades: dict[str, list[Grade]] = field(default_factory=dict)  # under `label`, or each grader's column
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_aliases(given: dict[str, str]) -> dict[str, str]:
    """Return `task.aliases` as the parser takes them."""
    aliases = {spelling(str(text)): spelling(meant) for text, meant in given.items()}
    if wrong := [
        f"{text}={meant}"
        for text, meant in aliases.items()
        if not text or (meant not in {*CLASSES["icm"], *UNKNOWN} and parse_grade(meant, {}) is None)
    ]:
        raise UserError(
            f"task.aliases has {some(wrong)}. Map each to a grade, an expansion, A, B, C or none."
        )
    return aliases


def read_grades(dataset: Dataset, aliases: dict[str, str]) -> Reading:
    """Return each image's grade. One that is not understood is blank, and is named in `problems`."""
    graders = grader_columns(dataset)
    reading = Reading(graders or _grade_columns(dataset))
    three = len(reading.columns) == 3 and not graders
    written: list[list[Any]] = []  # each column's grades, or its parts
    for key, part in zip(reading.columns, CLASSES if three else [""] * len(reading.columns), strict=True):
        cells = [sample[key] for sample in dataset.samples]
        found = {
            text: parse_part(part, text, aliases) if part else parse_grade(text, aliases) for text in cells
        }
        written.append([found[text] or ("" if part else Grade()) for text in cells])
        if unread := [sample for sample in dataset.samples if found[sample[key]] is None]:
            reading.problems.append(_not_understood(unread, key, dataset.headers.get(key, key), part))
        words = {word: STAGE_WORDS[word] for word in _stage_words(cells) if word not in aliases}
        if words and part in ("", "expansion"):
            read_as = some((f"{word} as expansion {stage}" for word, stage in words.items()), 12)
            reading.notes.append(f"Read {read_as}. If your lab means another, add +task.aliases.WORD=NUMBER.")
    columns: list[list[Grade]] = [list(map(Grade._make, zip(*written, strict=True)))] if three else written
    for key, grades in zip(graders or ["label"], columns, strict=True):
        reading.grades[key] = [grade.defined() for grade in grades]
    if dropped := sum(grade != grade.defined() for grades in columns for grade in grades):
        reading.notes.append(
            f"Grades of expansion 1 or 2 whose ICM and TE were set aside as undefined: {dropped}."
        )
    if not graders:
        headers = ", ".join(f"'{dataset.headers.get(key, key)}'" for key in reading.columns)
        reading.notes.insert(0, f"The grades are read from {headers}.")
    reading.notes = list(dict.fromkeys(reading.notes))
    return reading


def _grade_columns(dataset: Dataset) -> list[str]:
    """Return the key of the grade's column, or the keys of those of expansion, ICM and TE."""
    chosen = dataset.targets
    keys = chosen or [key for sample in dataset.samples[:1] for key in sample.cells]
    # Names decide before the order does, so that ICM and TE cannot change places unseen.
    named = {
        part: [key for key in keys if key in names or (chosen and set(names) & set(key.split("_")))]
        for part, names in PART_NAMES.items()
    }
    if all(len(found) == 1 for found in named.values()) and len(chosen) in (0, 3):
        return [found[0] for found in named.values()]
    if len(chosen) in (1, 3):
        return chosen
    if not chosen and (usual := next(filter(dataset.has, ("grade", "gardner", "label")), None)):
        return [usual]
    raise UserError(
        f"task=gardner needs a column 'grade', or the three columns 'expansion', 'icm' and 'te'. "
        f"{dataset.source} has: {some(dataset.headers.values(), 30)}. "
        "Name yours with columns.label=NAME, or columns.label=[a,b,c] in that order."
    )


def _stage_words(cells: list[str]) -> list[str]:
    words = sorted(STAGE_WORDS, key=len, reverse=True)
    starts = {next(filter(text.startswith, words), "") for text in map(spelling, set(cells))}
    return sorted(starts - {""})


def _not_understood(samples: list[Sample], key: str, header: str, part: str) -> str:
    """One message for all such cells of a column."""
    counts = Counter(sample[key] for sample in samples)
    listed = some((f"'{text[:40]}' ({count})" for text, count in counts.most_common()), 8)
    expected = EXPECTED.get(part, "a Gardner grade such as 4AB, 4A? or 2")
    return (
        f"{samples[0].where}: '{samples[0][key][:40]}' in '{header}' is not {expected}. "
        f"Not understood: {listed}. Correct them, or say what they mean: +task.aliases.EB=4 for a stage, "
        "+task.aliases.D=C for a letter, +task.aliases.M=none for an embryo without a grade."
    )
