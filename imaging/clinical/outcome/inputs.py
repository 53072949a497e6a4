"""A model's inputs: what each column is, and its cells as numbers, alike in `fit` and `predict`."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from imaging.clinical.cells import category_key, parse_amount
from imaging.clinical.columns import Cohort
from imaging.data.tables import whole_number_text
from imaging.errors import UserError, some

OTHER = -1.0  # the code of a category that training saw seldom or never
MAX_BANDS = 15
MAX_CATEGORIES = 50
WITH_UNIT = re.compile(r"[+-]?\d+([.,]\d+)?(\s+\D.*|[a-zµ%/²]+)")


@dataclass
class Input:
    name: str
    categorical: bool
    choices: dict[str, float]  # categories, bands or 0/1, each with its value; empty for a free number
    low: float
    high: float

    @classmethod
    def of(cls, cohort: Cohort, name: str, categorical: bool, rare: int) -> "Input":
        """Describes a column by its training rows."""
        name, counts = cohort.spelt(name), Counter(filter(None, cohort.text(name)))
        if categorical or not cohort.is_numeric(name):
            measured = counts and all(map(WITH_UNIT.fullmatch, counts))
            if not categorical and (len(counts) > MAX_CATEGORIES or measured):
                raise UserError(
                    f"{cohort.table.path}: '{name}' has {len(counts)} different texts, such as "
                    f"{some(map(repr, counts), 3)}. Write plain numbers, or list it in "
                    "categorical or exclude."
                )
            return cls.of_categories(name, counts, rare)
        try:
            numbers = cohort.numbers(name)
        except UserError as error:
            other = " If these are categories, list the column in categorical."
            raise UserError(str(error) + other * ("not numbers" in str(error))) from None
        known = sorted(set(numbers[~np.isnan(numbers)].tolist())) or [0.0]
        amounts = {cell: amount for cell in counts if (amount := parse_amount(cell))}
        choices = {}
        if known == [0, 1] or (len(known) <= MAX_BANDS and any(a.low < a.high for a in amounts.values())):
            bands = {amount.value: cell for cell, amount in amounts.items() if amount.low < amount.high}
            choices = {bands.get(value, f"{value:g}"): value for value in known}
        return cls(name, False, choices, known[0], known[-1])

    @classmethod
    def of_categories(cls, name: str, counts: Counter[str], rare: int) -> "Input":
        totals: Counter[str] = Counter()
        labels: dict[str, str] = {}
        for cell, count in counts.most_common():
            totals[category_key(cell)] += count
            labels.setdefault(category_key(cell), whole_number_text(cell))
        # A rare category is not even named: it could identify a patient.
        kept = sorted(key for key, total in totals.items() if total >= rare)
        return cls(name, True, {labels[key]: float(code) for code, key in enumerate(kept)}, 0, len(kept) - 1)

    def read(self, cohort: Cohort) -> np.ndarray:
        """The column's values: NaN where missing, and codes for categories."""
        if not self.categorical:
            return self.banded(cohort.numbers(self.name, (self.low, self.high)))
        codes = {category_key(label): code for label, code in self.choices.items()} | {"": math.nan}
        cells = cohort.text(self.name)
        meaning = {cell: codes.get(category_key(cell), OTHER) for cell in set(cells)}
        return np.array([meaning[cell] for cell in cells])

    def banded(self, numbers: np.ndarray) -> np.ndarray:
        """Gives an exact age of 34 the value that the band 18-34 had in training."""
        values, free = numbers.copy(), ~np.isin(numbers, list(self.choices.values()))
        for label, value in self.choices.items():
            if (band := parse_amount(label)) and band.low < band.high:
                completed = np.floor(numbers) if band.high % 1 == 0 else numbers  # 34.7 years is still 34
                values[free & (numbers >= band.low) & (completed <= band.high)] = value
        return values

    def doubt(self, value: float) -> str:
        """Why a prediction from this value needs care, or nothing."""
        if math.isnan(value):
            return f"{self.name} is missing"
        if self.categorical:
            return f"{self.name} is a category that training saw seldom or never" * (value == OTHER)
        return f"{self.name} is outside the training range ({self.span})" * (
            not self.low <= value <= self.high
        )

    @property
    def span(self) -> str:
        labels = list(self.choices) or [f"{self.low:g}", f"{self.high:g}"]
        return some(labels, 8) if self.categorical else f"{labels[0]} to {labels[-1]}"


def read_values(inputs: list[Input], cohort: Cohort) -> np.ndarray:
    """(rows, inputs). Problems in all columns are raised together."""
    columns, problems = [], []
    for each in inputs:
        try:
            columns.append(each.read(cohort))
        except UserError as error:
            problems += error.problems
    if problems:
        raise UserError(*problems)
    return np.column_stack(columns)


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows, and which of them each row is. Unlike in `np.unique`, NaN equals NaN."""
    packed = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return values[first], inverse
