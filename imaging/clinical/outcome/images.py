"""Joins what `imaging predict` or `imaging cv` said about images to the rows of a clinical table."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from imaging.clinical.columns import Cohort, read_cohort
from imaging.clinical.outcome.settings import ImageSettings
from imaging.clinical.settings import TableSettings, listed
from imaging.data.duplicates import TRAINING_IMAGE
from imaging.data.tables import Row, column_key
from imaging.errors import UserError, some

PREFIX = "image "
AREAS = ["area_um2", "area_px"]  # the first that is filled is used


def image_table(settings: ImageSettings) -> Path:
    """Return the file of image predictions, which may be given by its run folder."""
    path = Path(str(settings.table))
    return path / "predictions.csv" if path.is_dir() else path


def join_images(cohort: Cohort, settings: ImageSettings, scored: bool = True) -> tuple[Cohort, list[str]]:
    """Return the cohort with further columns, blank for a row with no image, and their names.

    If the rows are to be fitted or `scored`, the image model's own training images are refused.
    """
    names = listed(settings.columns, ",")
    images = read_cohort(image_table(settings), names, TableSettings())
    key = settings.key or (settings.id if images.has(settings.id) else "image")
    # A class that the image model never saw keeps a blank column.
    headers = [name for column, name in images.table.headers.items() if any(r[column] for r in images.rows)]
    names = (
        [images.header(name) for name in names]
        or [name for name in headers if name.startswith("p_")]
        or [name for name in AREAS if name in headers][:1]
    )
    if not names:
        raise UserError(f"{images.table.path} has no p_ or area column. Name those to use in images.columns.")
    values = np.column_stack([images.numbers(name) for name in names])
    exact, by_file = defaultdict(list), defaultdict(list)
    for index, cell in enumerate(images.text(key)):
        if cell and not np.isnan(values[index]).all():  # an unreadable image has a row, but no numbers
            exact[cell].append(index)
            if column_key(key) == "image":
                for name in {PureWindowsPath(cell).name, PureWindowsPath(cell).stem}:
                    by_file[name].append(index)
    old, id_key = cohort.table, cohort.key(settings.id)
    ids = [row[id_key] for row in cohort.rows]
    matches = [exact.get(cell) or by_file.get(cell, []) for cell in ids]
    if not any(matches):
        raise UserError(
            f"No '{settings.id}' of {old.path} ({some(ids, 3)}) is among the '{key}' of {images.table.path} "
            f"({some(exact, 3)}). Name the columns to match with images.id and images.key."
        )
    seen = [
        cell
        for cell, found in zip(ids, matches, strict=True)
        if any(images.rows[index][TRAINING_IMAGE] == "yes" for index in found)
    ]
    if seen and scored:
        raise UserError(
            f"{images.table.path}: the image model was trained on the images of {len(seen):,} rows "
            f"({some(seen, 3)}), so its predictions give away their labels. Use the out-of-fold predictions "
            "of imaging cv, or leave those rows out."
        )
    several = [index for index, found in enumerate(matches) if len(found) > 1]
    if several and settings.combine == "stop":
        rows = some(images.rows[index].number for index in matches[several[0]])
        raise UserError(
            f"{cohort.where(several[0])}: '{ids[several[0]]}' matches rows {rows} of {images.table.path}. "
            "Keep one image for each id, or set images.combine to mean or max."
        )
    added = {column_key(PREFIX + name): PREFIX + name for name in names}
    kept = [key for key in old.headers if key not in added]
    places = {key: place for place, key in enumerate([*kept, *added])}
    combine: Any = np.max if settings.combine == "max" else np.mean
    mark = "," if cohort.settings.decimal == "comma" else "."

    def joined(row: Row, found: list[int]) -> Row:
        # With so many decimals, 1.234 cannot be taken for thousands.
        cells = [f"{value:.8f}".replace(".", mark) for value in combine(values[found], 0)] if found else []
        return Row(row.number, [*(row[key] for key in kept), *cells], places)

    table = replace(old, headers={key: old.headers[key] for key in kept} | added)
    joined_rows = list(map(joined, cohort.rows, matches, strict=True))
    return replace(cohort, table=table, rows=joined_rows), list(added.values())
