"""The patients of a clinical table, by the rule that all commands share."""

import re

from imaging.clinical.columns import Cohort
from imaging.data.patients import NO_GROUPS, Grouping, find_groups
from imaging.errors import UserError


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
