"""Lets a model recognise its training patients without holding a readable id."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from imaging.data.patients import Grouping, column_kind

ANY_KIND = "any"


def hash_patients(grouping: Grouping, rows: Iterable[int], fingerprints: Iterable[str]) -> list[str]:
    """Return sorted `salt:kind:hash` entries for the ids of `rows`. The entries of models merge by union.

    The salt comes from the `fingerprints` of all of the table's images, so it differs between data sets,
    while a repeated run stores the same entries.
    """
    salt, rows = hashlib.sha256("".join(sorted(fingerprints)).encode()).hexdigest()[:16], list(rows)
    return sorted(
        {
            f"{salt}:{_kind(grouping, column)}:{_hash(salt, ids[row])}"
            for column, ids in grouping.ids.items()
            for row in rows
            if ids[row]
        }
    )


def known_patient_rows(grouping: Grouping, entries: Iterable[str]) -> list[int]:
    """Return the rows that have an id among the `entries` of `hash_patients`, in a column of its kind."""
    kinds = defaultdict(set)
    for salt, kind, digest in (entry.split(":") for entry in entries):
        kinds[salt, digest].add(kind)
    salts, rows = {salt for salt, _ in kinds}, set[int]()
    for column in grouping.ids.keys() - counter_columns(grouping):
        kind, ids = _kind(grouping, column), grouping.ids[column]
        known = {
            value
            for value in set(ids) - {""}
            for salt in salts
            for stored in kinds.get((salt, _hash(salt, value)), ())
            if stored == kind or ANY_KIND in (stored, kind)
        }
        rows.update(row for row, value in enumerate(ids) if value in known)
    return sorted(rows)


def counter_columns(grouping: Grouping) -> list[str]:
    """Return the `group` columns that only count up from 0 or 1, and so name nobody outside their table."""
    return [
        column
        for column, ids in grouping.ids.items()
        if column_kind(column) == "group"
        and (values := set(ids) - {""})
        and any(values == set(map(str, range(start, start + len(values)))) for start in (0, 1))
    ]


def _kind(grouping: Grouping, column: str) -> str:
    """Donor 6 is not patient 6, but a lone `group`, or a column of another name, may hold either."""
    kind = column_kind(column)
    return ANY_KIND if kind is None or (kind == "group" and len(grouping.ids) == 1) else kind


@lru_cache(maxsize=2**16)  # the folds of a run hash the same ids
def _hash(salt: str, value: str) -> str:
    return hashlib.scrypt(value.encode(), salt=salt.encode(), n=2**10, r=8, p=1, dklen=8).hex()
