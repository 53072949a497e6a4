"""The images of a data set, with what is said about each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import read_image, resolve_pixel_size
from imaging.data.options import Columns
from imaging.data.patients import MIN_GROUPS, NO_GROUPS, Grouping, find_groups, names_embryo, normalise_id
from imaging.data.rois import ROI_SUFFIXES
from imaging.data.tables import column_key

MASK_SUFFIXES = IMAGE_SUFFIXES | ROI_SUFFIXES


SPLIT_NAMES = {name: name for name in ("train", "val", "test")} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


@dataclass
class Sample:
    """One image. `sample["label"]` gives a cell of its row, or "" if there is no such column."""

    name: str  # as the user wrote it
    path: Path
    where: str  # for messages
    cells: dict[str, str] = field(default_factory=dict)  # by `column_key`, and chosen columns by their role
    columns: dict[str, str] = field(default_factory=dict)  # by the header as written, to carry through
    masks: dict[str, Path] = field(default_factory=dict)  # by observer
    channel: str | None = None
    given_um_per_px: float | None = None  # by the table or the options

    def __getitem__(self, key: str) -> str:
        return self.cells.get(key, "")

    def read(self) -> np.ndarray:
        """Return the 8-bit pixels, shape (height, width) or (height, width, 3)."""
        return read_image(self.path, self.channel)

    def locate(self, problem: str) -> str:
        """Return a problem with one of this sample's files, with the table's row before it."""
        return problem if problem.startswith(self.where) else f"{self.where}: {problem}"

    @cached_property
    def um_per_px(self) -> float | None:
        """The pixel size that was given, or else the one that the file states."""
        return resolve_pixel_size(self.path, self.given_um_per_px)


@dataclass
class Dataset:
    """The samples of a source, with what is wrong or worth saying about them."""

    source: Path
    samples: list[Sample]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    file_notes: list[str] = field(default_factory=list)  # these name files, so they stay out of model cards
    headers: dict[str, str] = field(default_factory=dict)  # `column_key` to the header as written
    chosen: Columns = field(default_factory=Columns)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[index]

    def has(self, *columns: str) -> bool:
        """Return whether the samples have any of these cells."""
        return any(column in sample.cells for sample in self.samples[:1] for column in columns)

    @property
    def targets(self) -> list[str]:
        """The keys of the columns that were chosen as labels. A single one is also the cell `label`."""
        return list(map(column_key, column_names(self.chosen.label)))

    @cached_property
    def grouping(self) -> Grouping:
        """The patients of the samples."""
        keys = dict.fromkeys(key for sample in self.samples for key in sample.cells)
        group = column_key(self.chosen.group or "")
        headers = [self.headers.get(key, key) for key in keys if key not in self.targets]

        def cells(header: str) -> list[str]:
            return [sample[key] for key in [column_key(header)] for sample in self.samples]

        found = find_groups(headers, cells, len(self.samples), self.headers.get(group, group))
        if not (found.ids or group):  # without patients, at least one embryo's images stay together
            for header in filter(names_embryo, headers):
                ids = [each for each in map(normalise_id, cells(header)) if each]
                if MIN_GROUPS <= len(set(ids)) < len(ids):
                    return find_groups(headers, cells, len(self.samples), header)
        return found

    @property
    def group_columns(self) -> list[str]:
        """The keys of the columns that group the samples. Empty if splits are by image."""
        return list(map(column_key, self.grouping.columns))

    @property
    def used_columns(self) -> set[str]:
        """The keys of the columns that have a role, and so are not subgroups."""
        roles = [*column_names(self.chosen.label or "label"), *mask_columns(self.headers, self.chosen)]
        return {*map(column_key, [*roles, *column_names(self.chosen.fold)]), *self.group_columns} - {"fold"}


def column_names(chosen: Any) -> list[str]:
    """Return the column names in a field of `Columns`."""
    if chosen is None or str(chosen).casefold() in ("", NO_GROUPS):
        return []
    return [str(chosen)] if isinstance(chosen, str | int | float) else list(map(str, chosen))


def mask_columns(keys: Iterable[str], chosen: Columns) -> list[str]:
    """Return the keys of the chosen mask columns, or else of `mask` and `mask_<observer>`."""
    usual = [key for key in keys if key == "mask" or key.startswith("mask_")]
    return list(map(column_key, column_names(chosen.mask))) or usual
