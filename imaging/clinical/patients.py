"""The patients of a clinical table, by the rule that all commands share."""

import re

import numpy as np

from imaging.clinical.columns import Cohort
from imaging.data.patients import NO_GROUPS, Grouping, find_groups
from imaging.errors import UserError

MIN_REPEATED_SHARE = 0.02
MIN_EXCESS = 3  # times as many repeated rows as chance gives
MAX_ROWS_EACH = 30  # equal rows beyond this are a common profile, and not one patient


def find_patients(cohort: Cohort, group: str | None, pattern: str | None) -> Grouping:
    """Group the rows by the column `group`, or else by the patient columns that the table has.

    `pattern` is a regular expression. Its first group, or its whole match, is the id in a cell of `group`.
    """
    try:
        finder = re.compile(pattern or ".+", re.DOTALL)
    except re.error as error:
        raise UserError(f"group_pattern '{pattern}' is not a regular expression: {error}.") from None
    chosen = cohort.spelt(group) if group and group.casefold() != NO_GROUPS else group

    def cells(name: str) -> list[str]:
        key = cohort.key(name)  # the cells as written, for patient 999 is not a code for unknown
        if name != chosen:
            return [row[key] for row in cohort.rows]
        matches = (finder.search(row[key]) for row in cohort.rows)
        return [(match and match[min(finder.groups, 1)]) or "" for match in matches]

    return find_groups(map(cohort.spelt, cohort.table.headers.values()), cells, len(cohort), chosen)


def repeated_patients(cohort: Cohort, names: list[str]) -> np.ndarray | None:
    """Return a group for each row if rows are equal in the columns `names` far more often than by chance.

    Such rows are one patient's cycles or embryos. Chance is measured by shuffling each column, so a table of
    a few banded values, in which different patients are often equal, gives None.
    """

    def groups(codes: np.ndarray) -> np.ndarray:
        _, inverse, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        alone = len(sizes) + np.arange(len(codes))
        return np.unique(np.where(sizes[inverse] > MAX_ROWS_EACH, alone, inverse), return_inverse=True)[1]

    codes = np.column_stack([np.unique(cohort.text(n).astype(str), return_inverse=True)[1] for n in names])
    shuffled = np.random.default_rng(0).permuted(np.sort(codes, 0), axis=0)
    found = groups(codes)
    repeats, by_chance = len(codes) - found.max() - 1, len(codes) - len(np.unique(shuffled, axis=0))
    return found if repeats > max(MIN_EXCESS * (by_chance + 1), MIN_REPEATED_SHARE * len(codes)) else None
