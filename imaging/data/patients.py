"""Finds the columns that name a table's patients, and the rows that must stay on one side of a split."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

NO_GROUPS = "none"  # as the chosen column, makes every row independent
MIN_GROUPS = 5  # the default number of folds
MAX_ARMS = 10

_PREFIX = r"(anon|anonymi[sz]ed|pseudo|hashed|unique|study|female|egg|oocyte|id|id?del?|no|nr)?"
_SUFFIX = r"(id|uid|uuid|identifier|no|nr|num|number|nummer|code|key|ref|name|mrn|hash)"
# Matched against a header's letters and digits. `pt` or `female` alone would be a measurement.
_KINDS = {
    "patient": rf"{_PREFIX}(patient(in|en|e)?|pa[cz]iente|subject|participant|couple|woman|mother|mrn|pid"
    rf"|usubjid|medicalrecord){_SUFFIX}?|(pat|pt|subj|person|female|recipient){_SUFFIX}"
    r"|(hospital|chart|nhs)(no|number)",
    "donor": rf"{_PREFIX}(donor|animal|cow|heifer|dam|mare|ewe|sow|goat|mouse|eartag){_SUFFIX}?",
    "group": r"group(id)?",
}
EMBRYO = re.compile(r"(embryo|oocyte)(id|no|nr|num|number|code|name)?")
_BLANK = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_ANSWERS = {"0", "1", "y", "n", "yes", "no", "true", "false", "own", "donor", "autologous", "egg", "sperm"}
_ARM = re.compile(
    r"(control|ctrl|placebo|sham|vehicle|(un)?treated|treatment|intervention|experimental|(ant)?agonist)"
    r"(group|arm)?"
)


@dataclass(frozen=True)
class Grouping:
    """The outcome of `find_groups`. Columns are named by their headers, as they were given."""

    ids: dict[str, list[str]]  # of each column used, every row's normalised id, or ""
    groups: np.ndarray  # (rows,) numbers from 0; rows that share an id in any column share a number
    unidentified: list[int]  # rows whose patient is blank
    ignored: dict[str, str]  # columns with an id's name that hold no ids, and why

    @property
    def columns(self) -> list[str]:
        """The columns used, the most specific to a patient first. Empty if rows are independent."""
        return list(self.ids)

    @property
    def sentence(self) -> str:
        """Says which columns were used and which were not. Empty if there are none of either."""
        names = " and ".join(f"'{column}'" for column in self.ids)
        used = [f"Rows are grouped by {names}: {len(set(self.groups.tolist()))} groups."] if names else []
        return " ".join(
            used + [f"'{name}' is not used to group rows: {why}." for name, why in self.ignored.items()]
        )


def column_kind(header: str) -> str | None:
    """Return "patient", "donor" or "group" for a header such as `PatientID`, `Cow no.` or `group`."""
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, letters(header))), None)


def names_embryo(header: str) -> bool:
    """Return whether a header of an image table is such as `embryo` or `Oocyte ID`."""
    return bool(EMBRYO.fullmatch(letters(header)))


def letters(header: str) -> str:
    """Return a header's letters and digits, in lower case."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", header.replace("#", "no")).casefold())


def normalise_id(cell: str) -> str:
    """Return an id without case, spaces, leading zeros or a spreadsheet's `.0`; "" for a missing one."""
    text = "".join(unicodedata.normalize("NFKC", cell).casefold().split())
    text = re.sub(r"(?<=\d)[.,]0+$|(?<=[a-z])[-_](?=\d)", "", text)
    return "" if text in _BLANK else re.sub(r"(?<![\d.,])0+(?=\d)", "", text)


def find_groups(
    headers: Iterable[str], cells: Callable[[str], Sequence[str]], rows: int, chosen: str | None = None
) -> Grouping:
    """Group the rows of a table by patient.

    Args:
        headers: The table's column names.
        cells: Gives the `rows` cells of the column with that header.
        rows: The number of rows.
        chosen: The header that the user named. It takes the place of donor and `group` columns, but a patient
            column is still tied to it. `NO_GROUPS` turns grouping off.
    """
    kinds = {header: kind for header in headers if (kind := column_kind(header))}
    if chosen and chosen.casefold() == NO_GROUPS:
        kinds = {}
    elif chosen:
        kinds = {chosen: "chosen"} | {
            h: kind for h, kind in kinds.items() if kind == "patient" and h != chosen
        }
    written = {header: cells(header) for header in kinds}
    ranks = {h: (["chosen", *_KINDS].index(kind), -len(set(written[h]))) for h, kind in kinds.items()}
    ids: dict[str, list[str]] = {}
    ignored = {}
    for header in sorted(kinds, key=ranks.__getitem__):
        normalised = {cell: normalise_id(cell) for cell in set(written[header])}
        column = [normalised[cell] for cell in written[header]]
        if reason := _why_not_ids(kinds[header], column, list(ids.values())):
            ignored[header] = reason
        else:
            ids[header] = column
    groups = connect_rows(list(ids.values()), rows)
    if ids:  # number the groups by their ids, so that the order of the rows does not matter
        order = np.argsort(np.array([cell.casefold() for cell in written[next(iter(ids))]]), kind="stable")
        groups = np.argsort(np.argsort(np.unique(groups[order], return_index=True)[1]))[groups]
    required = [ids[header] for header in ids if kinds[header] in ("chosen", "patient")] or list(ids.values())
    unidentified = [row for row, found in enumerate(zip(*required, strict=True)) if not any(found)]
    return Grouping(ids, groups, unidentified, ignored)


def _why_not_ids(kind: str, column: list[str], others: list[list[str]]) -> str | None:
    values = set(column) - {""}
    if kind == "patient" and len(values) < 2 and any(len(set(other)) > 1 for other in others):
        return "it is the same on every row"
    if kind == "donor" and values <= _ANSWERS:
        return "it says whether there is a donor, not which"
    if kind != "group":
        return None
    if len(values) <= MAX_ARMS and any(map(_ARM.fullmatch, values)):
        return "it holds treatment arms"
    if others:
        patients, joined = connect_rows(others, len(column)), connect_rows([*others, column], len(column))
        largest = joined == np.bincount(joined).argmax()
        before, after = patients.max() + 1, joined.max() + 1
        too_few = after < MIN_GROUPS <= before and before >= 3 * after
        if too_few or (largest.mean() > 0.5 and len(set(patients[largest])) >= 2 * MIN_GROUPS):
            return "like a treatment arm, it would join the patients into too few groups to split"
    return None


def connect_rows(columns: Sequence[Sequence[str]], rows: int) -> np.ndarray:
    """Return a number for each row, shared by rows that are linked through equal ids in any column."""
    links = []
    for column in columns:
        first: dict[str, int] = {}
        links.append([first.setdefault(value, row) if value else row for row, value in enumerate(column)])
    if len(links) < 2:  # spares most commands the import of SciPy
        return np.unique(links[0], return_inverse=True)[1] if links else np.arange(rows)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = np.tile(np.arange(rows), len(links)), np.ravel(links)
    return connected_components(coo_array((np.ones(len(edges[0])), edges), (rows, rows)), directed=False)[1]
