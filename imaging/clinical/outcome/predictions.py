"""Writes the input table with the predicted columns beside it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from imaging.clinical.columns import Cohort
from imaging.data.tables import column_key, write_rows


def write_predictions(path: Path, cohort: Cohort, added: Mapping[str, Iterable[object]]) -> None:
    """Write the table with the `added` columns. One of its own with such a name becomes `input_NAME`."""
    headers, taken = [], {*map(column_key, added), *cohort.table.headers}
    for key, header in cohort.table.headers.items():
        if key in map(column_key, added):
            while column_key(header) in taken:
                header = f"input_{header}"
            taken.add(column_key(header))
        headers.append(header)
    rows = (
        [*(row[key] for key in cohort.table.headers), *ours]
        for row, *ours in zip(cohort.rows, *added.values(), strict=True)
    )
    write_rows(path, [*headers, *added], rows)
