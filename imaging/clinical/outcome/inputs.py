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
    """One feature, as the training rows had it."""

    name: str
    categorical: bool
    choices: dict[str, float]  # categories, bands or 0/1, each with its value; empty for a free number
    low: float
    high: float
    whole: bool = False  # a count, for which a fraction makes no sense

    @classmethod
    def of(cls, cohort: Cohort, name: str, categorical: bool, rare: int) -> Input:
        """Describe a column by its training rows."""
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
        limits = [limit for a in amounts.values() for limit in (a.low, a.high) if math.isfinite(limit)]
        # Larger whole numbers are rounded measures, such as age.
        whole = known[0] < 10 and not any(value % 1 for value in (limits if choices else known))
        return cls(name, False, choices, known[0], known[-1], whole)

    @classmethod
    def of_categories(cls, name: str, counts: Counter[str], rare: int) -> Input:
        """Describe a column of categories, of which those with `rare` rows or more get a code."""
        totals: Counter[str] = Counter()
        labels: dict[str, str] = {}
        for cell, count in counts.most_common():
            totals[category_key(cell)] += count
            labels.setdefault(category_key(cell), whole_number_text(cell))
        # A rare category is not even named: it could identify a patient.
        kept = sorted(key for key, total in totals.items() if total >= rare)
        return cls(name, True, {labels[key]: float(code) for code, key in enumerate(kept)}, 0, len(kept) - 1)

    def read(self, cohort: Cohort) -> np.ndarray:
        """Return the column's values: NaN where missing, and codes for categories."""
        if not self.categorical:
            return self.banded(cohort.numbers(self.name, (self.low, self.high)))
        cells = cohort.text(self.name)
        meaning = {cell: self.read_cell(cell) for cell in set(cells)}
        return np.array([meaning[cell] for cell in cells])

    def read_cell(self, cell: str) -> float:
        """Return the value of one cell that needs no checks."""
        if self.categorical and cell:
            return {category_key(label): code for label, code in self.choices.items()}.get(
                category_key(cell), OTHER
            )
        return self.banded(np.array([amount.value]))[0] if (amount := parse_amount(cell)) else math.nan

    def banded(self, numbers: np.ndarray) -> np.ndarray:
        """Give an exact age of 34 the value that the band 18-34 had in training."""
        values, free = numbers.copy(), ~np.isin(numbers, list(self.choices.values()))
        for label, value in self.choices.items():
            if (band := parse_amount(label)) and band.low < band.high:
                completed = np.floor(numbers) if band.high % 1 == 0 else numbers  # 34.7 years is still 34
                values[free & (numbers >= band.low) & (completed <= band.high)] = value
        return values

    def in_range(self, values: np.ndarray) -> np.ndarray:
        """Return which values lie within those of training. A missing value or rare category does not."""
        return (values >= self.low) & (values <= self.high)

    def flag(self, value: float) -> str:
        """Return why a prediction from this value needs care, or ""."""
        if math.isnan(value):
            return f"{self.name} is missing"
        if self.categorical:
            return f"{self.name} is a category that training saw seldom or never" if value == OTHER else ""
        if not self.low <= value <= self.high:
            return f"{self.name} is outside the training range ({self.span})"
        fraction = self.whole and value % 1 and value not in self.choices.values()
        return f"{self.name} is not a whole number" if fraction else ""

    def label(self, value: float) -> str:
        """Return the name of the category or band with this value."""
        other = "rare categories" if self.categorical else f"{value:.10g}"
        return next((label for label, code in self.choices.items() if code == value), other)

    @property
    def span(self) -> str:
        """The training range or categories, as text."""
        labels = list(self.choices) or [f"{self.low:g}", f"{self.high:g}"]
        return some(labels, 8) if self.categorical else f"{labels[0]} to {labels[-1]}"


def read_values(inputs: list[Input], cohort: Cohort) -> np.ndarray:
    """Return the values, shape (rows, inputs). Problems in all columns are raised together."""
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
    """Return the different rows, and which of them each row is. NaN equals NaN."""
    packed = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel()
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return values[first], inverse
