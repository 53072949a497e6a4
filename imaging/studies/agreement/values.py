"""Turns one method's cells into numbers: measurements, scores, letter grades and codes for unknown."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from imaging.data.missing_codes import find_missing_codes
from imaging.data.tables import MAYBE_THOUSANDS, MISSING, parse_number
from imaging.errors import UserError, some

LETTERS = "ABCDEF"
Option = str | float | Sequence[str | float] | None


@dataclass(frozen=True)
class Coding:
    """What the user declared. Each option is `A,B`, or `METHOD=A,B` for one method, or a list of such."""

    missing: Option = None
    not_missing: Option = None
    grades: Option = None

    def entries(self, option: str) -> list[tuple[str, list[str]]]:
        """Return each entry's method in lower case, empty for all methods, and its cells."""
        given = getattr(self, option)
        texts = [] if given is None else [given] if isinstance(given, str | int | float) else given
        parts = (str(text).rpartition("=") for text in texts)
        return [(name.strip().casefold(), [c.strip() for c in cells.split(",")]) for name, _, cells in parts]

    def cells(self, option: str, method: str) -> list[str]:
        """Return the cells that an option lists for a method."""
        return [c for name, cells in self.entries(option) if name in ("", method.casefold()) for c in cells]

    def unknown_methods(self, methods: Sequence[str]) -> Iterator[str]:
        """Yield a problem for each entry that names none of the methods."""
        for option in vars(self):
            for name, _ in self.entries(option):
                if name not in ("", *map(str.casefold, methods)):
                    yield f"--{option.replace('_', '-')} names the method '{name}'. Use: {some(methods)}."


def parse_values(
    method: str, texts: Sequence[str], places: Sequence[str], coding: Coding, typed_numbers: bool
) -> tuple[np.ndarray, list[str]]:
    """Return the cells as numbers, NaN where missing, and the names of grades 1, 2… unless they are numbers.

    Args:
        method: The method's name.
        texts: Its cells.
        places: The file and row of each cell.
        coding: What the user declared.
        typed_numbers: The cells come from a workbook, where a point is always decimal.
    """
    missing = {*MISSING, *map(_key, coding.cells("missing", method))}
    texts = ["" if _key(text) in missing else text for text in texts]
    if grades := _grades(method, [text for text in texts if text], coding):
        numbers = {_key(grade): number for number, grade in enumerate(grades, 1)}
        values = np.array([numbers.get(_key(text), math.nan) for text in texts], float)
        problems = [
            f"{place}: '{text}' is not among the grades {','.join(grades)}. Correct it, list every grade in "
            f"order with --grades, or if it means unknown, add --missing '{text}'."
            for text, place, value in zip(texts, places, values, strict=True)
            if text and math.isnan(value)
        ]
    else:
        values = np.array([_number(text) for text in texts])
        problems = list(_number_problems(texts, places, typed_numbers))
        true = set(map(_key, coding.cells("not_missing", method)))
        problems += [
            f"{places[values.tolist().index(code)]}: {code:g} is far from the other ratings, like a code "
            f"for unknown, and {(values == code).sum()} of the ratings have it. If it is one, add "
            f"--missing={code:g}, or --missing '{method}={code:g}' for this method alone. If it is a true "
            f"rating, add --not-missing={code:g}."
            for code in find_missing_codes(values)
            if code not in true
        ]
    if problems:
        raise UserError(*problems)
    return values, grades


def _grades(method: str, texts: list[str], coding: Coding) -> list[str]:
    """Return the scale in order: the declared one, the letters from A, or two words. Empty for numbers."""
    declared, seen = coding.cells("grades", method), {_key(text): text for text in texts}
    if len(set(map(_key, declared))) < len(declared):
        raise UserError(f"--grades lists a grade of {method} twice. Give one scale a method: METHOD=A,B,C.")
    mostly_text = 2 * sum(math.isnan(_number(text)) for text in texts) > len(texts)
    named = method.casefold() in dict(coding.entries("grades"))
    if declared and (named or seen.keys() <= set(map(_key, declared))):
        return declared
    if not mostly_text:
        return []
    letters = [text.upper() for text in texts if len(text) == 1 and text.upper() in LETTERS]
    if len(seen) == 2 and all(text.isalpha() for text in texts) and len(letters) < len(texts) / 2:
        return sorted(seen.values(), key=str.casefold)  # their order changes no coefficient
    if declared and not seen.keys().isdisjoint(map(_key, declared)):
        return declared
    if 2 * len(letters) >= len(texts):
        return list(LETTERS[: LETTERS.index(max(letters)) + 1])
    raise UserError(
        f"The ratings of {method} are text ({some(sorted(seen.values()), 8)}), whose order is not known. "
        "List the grades in order, as in --grades poor,fair,good. Write measurements without units, and "
        "each part of a grade such as 4AB as a method of its own."
    )


def _number_problems(texts: Sequence[str], places: Sequence[str], typed_numbers: bool) -> Iterator[str]:
    clear = [text for text in texts if math.isfinite(_number(text)) and not MAYBE_THOUSANDS.fullmatch(text)]
    # 1,5 or 0.125 shows a mark to be decimal. ImageJ writes three decimals throughout, so shows none.
    marks = {mark for text in clear for mark in ".," if mark in text}
    marks |= {"."} if typed_numbers or not clear else set()
    for text, place in zip(texts, places, strict=True):
        if text and not math.isfinite(_number(text)):
            yield (
                f"{place}: '{text}' is not a number. Write a plain number, without units or thousands "
                "separators, or list a code for unknown with --missing."
            )
        elif (match := MAYBE_THOUSANDS.fullmatch(text)) and marks != {match[1]}:
            yield (
                f"{place}: the '{match[1]}' in {text} could mark thousands or decimals. "
                f"Write {text.replace(match[1], '')} or {text.replace(',', '.')}0."
            )


def _key(text: str) -> str | float:
    """Return the same for two spellings of a cell: 9 and 9.0, ND and nd."""
    return " ".join(text.casefold().split()) if math.isnan(number := _number(text)) else number


def _number(text: str) -> float:
    value = parse_number(text.replace("−", "-"))
    return math.nan if value is None else value
