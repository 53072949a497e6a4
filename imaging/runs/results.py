"""Saving a model's results, and writing them as predictions.csv and objects.csv."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from imaging.data.dataset import Sample
from imaging.data.folders import distinct_names
from imaging.data.images import STACK_FLAG, image_info
from imaging.data.tables import column_key, write_rows, write_table
from imaging.errors import UserError
from imaging.evaluation.report import Grid
from imaging.inference.spec import ModelSpec
from imaging.inference.starters import starter_column
from imaging.tasks.image_level.embryos import write_embryo_rois
from imaging.tasks.image_level.protocols import IMAGE_FLAGS, NO_EMBRYO
from imaging.tasks.protocols import Results, Row

UNREADABLE = "not read"
FILE_FLAGS = {
    UNREADABLE: "The file could not be read, and has no prediction.",
    STACK_FLAG: "The file holds several focal planes. The sharpest was used.",
    "several channels": "The file holds several channels. The bright-field one was used.",
    "pixels are not square": "Areas are right, but lengths and shapes are not corrected.",
}


@dataclass
class Predictions:
    """The results for some of a data set's samples, by index. Masks go to `folder` as they are added."""

    spec: ModelSpec
    samples: list[Sample]
    folder: Path
    rois: bool = False
    results: Results = field(default_factory=dict)
    unreadable: dict[int, UserError] = field(default_factory=dict)
    folds: dict[int, str] = field(default_factory=dict)  # where the data has no column for them
    embryo_columns: dict[int, Row] = field(
        default_factory=dict
    )  # `objects` and any ROIs, if it finds embryos

    def __post_init__(self) -> None:
        self.decoder = self.spec.parts.decoder(self.spec)
        self._names = distinct_names([sample.path for sample in self.samples])

    def add(self, indices: Iterable[int], results: Iterable[Any]) -> None:
        """Save the result of each index. A UserError stands for an image that was not read."""
        for index, result in zip(map(int, indices), results, strict=True):
            sample = self.samples[index]
            if isinstance(result, UserError):
                self.unreadable[index] = result
            else:
                self.decoder.set_scale(result, sample.um_per_px)
                result.flags += image_info(sample.path).flags
                if self.spec.finds_embryos and hasattr(result, "objects"):
                    self.embryo_columns[index] = {"objects": len(result.objects)} | (
                        write_embryo_rois(result.objects, sample, self._names[index], self.folder)
                        if self.rois
                        else {}
                    )
                self.results[index] = self.decoder.save(
                    result, sample, self._names[index], self.folder, self.rois
                )

    def add_survey(self, survey: Sequence[tuple[int, list[str]]]) -> None:
        """Give each image's count of embryos, and its flags, to results that came from stored crops."""
        for index in self.results.keys() - self.embryo_columns.keys() if survey else ():
            result, (count, flags) = self.results[index], survey[index]
            result.flags += [flag for flag in flags if flag not in result.flags]
            self.embryo_columns[index] = {"objects": 0 if count == 1 and NO_EMBRYO in result.flags else count}

    def raise_unreadable(self) -> None:
        """Raise a UserError that names every image that was not read, if there is any."""
        if self.unreadable:
            raise UserError(*map(str, self.unreadable.values()))

    def write(self, more: dict[int, Row] | None = None) -> None:
        """Write predictions.csv in the order of the samples, with `more` columns for each index."""
        rows = []
        for index in sorted(self.results.keys() | self.unreadable.keys()):
            sample, result = self.samples[index], self.results.get(index)
            flag = f"{UNREADABLE}: {self.unreadable[index]}" if result is None else "; ".join(result.flags)
            row = {"image": sample.name, **self.decoder.columns(result), "flag": flag}
            row |= starter_column(self.spec.note)
            row |= self.embryo_columns.get(index, {"objects": None} if self.spec.finds_embryos else {})
            row |= {"fold": self.folds[index]} if index in self.folds else {}
            rows.append(carry_through(row | (more or {}).get(index, {}), sample.columns))
        write_table(self.folder / "predictions.csv", rows)
        listed = all(hasattr(result, "objects") for result in self.results.values())
        if self.decoder.lists_objects or (self.spec.finds_embryos and listed):
            self._write_objects()

    def _write_objects(self) -> None:
        def row(sample: Sample, number: int, each: Any) -> Row:
            cells = {"image": sample.name, "object": number, "box": each and " ".join(map(str, each.box))}
            if self.spec.finds_embryos:
                cells |= self.decoder.columns(each and each.result)
            cells |= self.decoder.object_columns(each, sample.um_per_px)
            cells |= {"flag": each and "; ".join(each.flags)} | starter_column(self.spec.note)
            return carry_through(cells, sample.columns)

        rows = [
            row(self.samples[index], number, each)
            for index, result in sorted(self.results.items())
            for number, each in enumerate(result.objects, 1)
        ]
        if rows:
            write_table(self.folder / "objects.csv", rows)
        else:
            write_rows(self.folder / "objects.csv", list(row(self.samples[0], 0, None)), [])

    def flag_summary(self) -> str | Grid:
        """Return a table of the flags raised, with their counts and meanings, or a sentence that none was."""
        counts = Counter(flag for result in self.results.values() for flag in result.flags)
        counts.update([UNREADABLE] * len(self.unreadable))
        meanings = FILE_FLAGS | IMAGE_FLAGS | self.decoder.flag_meanings
        rows = [[flag, count, meanings.get(flag, "")] for flag, count in counts.most_common()]
        return Grid(["Flag", "Images", "Meaning"], rows) if rows else "No image was flagged."


def carry_through(row: Row, columns: dict[str, str]) -> Row:
    """Return the row with the input's other columns. One whose name is taken becomes input_NAME."""
    row, taken = dict(row), set(map(column_key, row))
    for header, cell in columns.items():
        while column_key(header) in taken:
            header = f"input_{header}"
        taken.add(column_key(header))
        row[header] = cell
    return row


def flag_counts(flags: Iterable[Sequence[str]]) -> list[Grid]:
    """Return a table of how often each flag occurs among the images' lists, if any does."""
    counts = Counter(flag for each in flags for flag in each if flag)
    return [Grid(["Flag", "Count"], counts.most_common())] if counts else []
