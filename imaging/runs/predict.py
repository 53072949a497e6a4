"""Applies a model to images."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imaging.data.dataset import Sample, read_inputs
from imaging.data.images import stack_flags
from imaging.data.tables import column_key, write_table
from imaging.errors import UserError
from imaging.evaluation.report import Grid, Section, counted, write_report
from imaging.files import PathLike
from imaging.inference.model import Model
from imaging.inference.opening import open_model
from imaging.runs.outputs import choose_output, claim_output
from imaging.tasks.classification.planes import combine_planes, plane_problems
from imaging.tasks.registry import TASKS, Task
from imaging.tasks.base import Row

log = logging.getLogger(__name__)
SHOWN = 120
UNREADABLE = "not read: "


def predict(
    model: PathLike,
    *inputs: PathLike,
    out: PathLike | None = None,
    rois: bool = False,
    combine: str | None = None,
    device: str = "auto",
) -> Path:
    """Writes predictions.csv and report.html, and returns their folder.

    `combine` names a column that ties an embryo's focal planes together, for combined.csv.
    An image that cannot be read gets a flagged row, and a UserError is raised after the rest are written.
    """
    folder = choose_output(out, "predict")
    samples = read_inputs([Path(source) for source in inputs])
    loaded = open_model(model, device)
    if rois and loaded.spec.classes:
        raise UserError(f"{model} is a classifier, which draws no outlines. Leave out --rois.")
    if combine and (problems := plane_problems(loaded.spec, samples, combine)):
        raise UserError(*problems)
    task = TASKS[loaded.spec.kind](loaded.spec, samples)
    with claim_output(folder):
        rows = predict_rows(loaded, task, range(len(samples)), folder, rois)
        write_predictions(folder, samples, rows)
        if rois:
            _write_corrections(folder, samples, rows)
        if combine:
            write_table(folder / "combined.csv", combine_planes(loaded.spec, samples, rows, combine))
            log.info("One call for each %s: %s", combine, folder / "combined.csv")
        readable = [index for index, row in rows.items() if not row["flag"].startswith(UNREADABLE)]
        shown = sorted(readable, key=lambda index: not rows[index]["flag"])[:SHOWN]
        summary = (
            f"{counted(len(readable), 'image')} predicted by {model}. "
            f"{len(shown)} are pictured, flagged ones first; predictions.csv has all."
        )
        sections = [
            Section("Summary", [summary, *filter(None, [loaded.spec.note]), *flag_counts(rows)]),
            *task.overview(rows, shown, folder),
        ]
        write_report(folder / "report.html", f"Predictions: {loaded.spec.task}", sections)
    flagged = sum(bool(row["flag"]) for row in rows.values())
    log.info(
        "%s predicted, %d flagged: %s", counted(len(readable), "image"), flagged, folder / "predictions.csv"
    )
    log.info("Report: %s", folder / "report.html")
    raise_unreadable(rows)
    return folder


def predict_rows(
    model: Model, task: Task, indices: Sequence[int], out: Path, rois: bool = False
) -> dict[int, Row]:
    log.info("Predicting on %s", model.device)
    results = model.predict_files([task.samples[index].path for index in indices])
    return {
        index: result_row(task, index, result, out, rois)
        for index, result in zip(indices, results, strict=True)
    }


def result_row(task: Task, index: int, result: Any, out: Path, rois: bool = False) -> Row:
    if isinstance(result, UserError):
        return task.record(index, None, out, rois) | {"flag": f"{UNREADABLE}{result}"}
    return task.record(index, result, out, rois) | {
        "flag": "; ".join(result.flags + stack_flags(task.samples[index].path))
    }


def raise_unreadable(rows: dict[int, Row]) -> None:
    flags = [row["flag"] for row in rows.values()]
    if problems := [flag.removeprefix(UNREADABLE) for flag in flags if flag.startswith(UNREADABLE)]:
        raise UserError(*problems)


def write_predictions(folder: Path, samples: list[Sample], rows: dict[int, Row]) -> None:
    table = [
        carry_through({"image": samples[index].name, **row}, samples[index].columns)
        for index, row in rows.items()
    ]
    write_table(folder / "predictions.csv", table)


def carry_through(row: Row, columns: dict[str, str]) -> Row:
    """Adds the input's other columns. One whose name is taken becomes input_NAME."""
    row, taken = dict(row), set(map(column_key, row))
    for header, cell in columns.items():
        while column_key(header) in taken:
            header = f"input_{header}"
        taken.add(column_key(header))
        row[header] = cell
    return row


def flag_counts(rows: dict[int, Row]) -> list[Grid]:
    flags = Counter(
        flag for row in rows.values() for flag in row["flag"].partition(":")[0].split("; ") if flag
    )
    return [Grid(["Flag", "Count"], flags.most_common())] if flags else []


def _write_corrections(folder: Path, samples: list[Sample], rows: dict[int, Row]) -> None:
    """A table to train on once people have corrected the outlines."""
    table = [
        {
            "image": Path(os.path.relpath(samples[index].path.resolve(), folder.resolve())).as_posix(),
            "mask": row["roi"],
        }
        | {
            header: cell
            for header, cell in samples[index].columns.items()
            if not column_key(header).startswith("mask")
        }
        for index, row in rows.items()
    ]
    write_table(folder / "corrections.csv", table)
