"""The outcome column as 0 and 1."""

import re
from collections import Counter

import numpy as np

from imaging.clinical.cells import category_key
from imaging.clinical.columns import Cohort
from imaging.data.missing_codes import find_missing_codes
from imaging.data.tables import parse_number
from imaging.errors import UserError, some

YES, NO = {"1", "yes", "y", "true", "ja", "wahr"}, {"0", "no", "n", "false", "nein", "falsch"}


def read_outcome(cohort: Cohort, target: str, positive: str | None) -> tuple[Cohort, np.ndarray]:
    """Return the rows whose outcome is known, and that outcome."""
    known, path = cohort.text(target) != "", cohort.table.path
    if not known.all():
        cohort = cohort.subset(known, f"{target} is known")
        cohort.notes[target, "unknown"] = (
            f"{path}: {(~known).sum():,} rows with no '{target}' are left out. "
            f"If a blank means no, add table.blank='{target} = 0'."
        )
    cells = cohort.text(target)
    found = Counter(cells)
    listing = some((f"'{cell}' ({count:,})" for cell, count in found.most_common()), 8) or "nothing"
    if positive is not None:
        numbers = {cell: parse_number(cell) for cell in found}
        codes = find_missing_codes(np.array([numbers[cell] for cell in cells], float))
        if set(numbers.values()) == {-1, 0, 1}:  # a feature may have that scale, but an outcome hardly does
            codes.append(-1)
        cohort.refuse_codes(target, codes)
        y = cohort.matching([outcome_rule(target, positive)])
        if len(others := {category_key(cell) for cell in cells[~y]}) > 1:
            cohort.notes[target, "negative"] = f"'{target}': counted as no are {some(sorted(others), 12)}."
    elif odd := [cell for cell in found if category_key(cell) not in YES | NO]:
        raise UserError(
            f"{cohort.where(list(cells).index(odd[0]))}: '{target}' is '{odd[0]}', not 0/1 or yes/no. It has "
            f"{listing}. Say what counts as yes, as in positive='{odd[0]}' or positive='>0', or list a code "
            "for unknown in table.missing."
        )
    else:
        y = np.isin(cells, [cell for cell in found if category_key(cell) in YES])
    if y.all() or not y.any():
        mend = "Check positive." if known.all() else f"If a blank means no, add table.blank='{target} = 0'."
        raise UserError(f"{path}: '{target}' needs rows of both outcomes, and has {listing}. {mend}")
    return cohort, y.astype(np.int64)


def outcome_rule(target: str, positive: str) -> str:
    """Return the rule that the rows with the outcome meet, such as `Births > 0`."""
    sign, value = re.findall(r"^([!<>]?=|<|>)?\s*(.*)", positive)[0]
    return f"{target} {sign or '='} {value}"
