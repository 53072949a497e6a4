"""Scores a model's predictions on images that it has not trained on."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.dataset import GROUP_COLUMNS, read_dataset
from imaging.data.splits import blank_cell_problems
from imaging.data.tables import column_key
from imaging.errors import UserError
from imaging.evaluation.report import Grid, Section, write_report
from imaging.evaluation.subgroups import subgroup_metrics, subgroup_section
from imaging.files import PathLike, write_json
from imaging.inference.opening import open_model
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.check import Checked, already_seen, inspect
from imaging.runs.predict import (
    flag_counts,
    predict_rows,
    raise_unreadable,
    write_predictions,
)
from imaging.tasks.registry import TASKS
from imaging.tasks.base import Assessment, Row

log = logging.getLogger(__name__)
FEW_UNITS = 10
COPIES_SHOWN = 30


def evaluate(model: PathLike, data: PathLike, out: PathLike | None = None, device: str = "auto") -> Path:
    """Writes predictions.csv, metrics.json and report.html, and returns their folder."""
    folder = choose_output(out, "evaluate")
    dataset, loaded = read_dataset(Path(data)), open_model(model, device)
    checked = inspect(dataset, TASKS[loaded.spec.kind](loaded.spec, dataset.samples), keep=False)
    everything = np.arange(len(dataset.samples))
    if (
        problems := checked.problems
        + blank_cell_problems(dataset, GROUP_COLUMNS)
        + already_seen(checked, everything, loaded.spec, model)
    ):
        raise UserError(*problems)
    with claim_output(folder):
        rows = predict_rows(loaded, checked.task, everything.tolist(), folder)
        facts = {"Method": f"Evaluation of {model}, with its stored calibration"}
        write_results(folder, checked, rows, facts, {"method": "evaluation"})
        if (config := Path(model, "config.yaml")).is_file():
            shutil.copy(config, folder)  # so that compare can tell recipes and seeds apart
    return folder


def write_results(
    folder: Path,
    checked: Checked,
    rows: dict[int, Row],
    facts: dict[str, str],
    details: dict[str, Any],
    sections: Sequence[Section] = (),
    notes: Sequence[str] = (),
) -> Assessment:
    """Scores the rows, and writes predictions.csv, metrics.json and report.html."""
    raise_unreadable(rows)
    tested, task = np.array(list(rows)), checked.task
    assessment = task.assess(rows, checked.units[tested], folder)
    scored = {
        index: rows[index]
        | scores
        | {"unit": checked.units[index], "fingerprint": checked.fingerprints[index]}
        for index, scores in zip(rows, assessment.scores, strict=True)
    }
    write_predictions(folder, task.samples, scored)
    by = subgroup_metrics(_subgroup_columns(checked, rows), assessment.measures)
    sections = [*[subgroup_section(by, list(assessment.measures))] * bool(by), *sections]
    notes = [*notes, *checked.notes()]
    if (units := len(set(checked.units[tested]))) < FEW_UNITS:
        notes.append(f"The test set has only {units} independent groups or images: the intervals are rough.")
    classes = {"positive": task.spec.classes.positive} if task.spec.classes else {}
    about = {"task": task.spec.task, "kind": task.spec.kind, **classes, **details}
    write_json(folder / "metrics.json", {**about, **assessment.metrics, "subgroups": by, "notes": notes})
    facts = {"Data": str(checked.dataset.source), "Scored on": checked.describe(tested), **facts}
    summary = Section("Summary", [Grid(["", "Value (95% interval)"], assessment.headline), *notes])
    method = Section(
        "Data and method",
        [
            Grid([], list(facts.items())),
            INTERVALS,
            *flag_counts(rows),
            *checked.named_copies()[:COPIES_SHOWN],
        ],
    )
    title = f"{task.spec.task.capitalize()} {details['method']}"
    write_report(folder / "report.html", title, [summary, method, *assessment.sections, *sections])
    for name, value in assessment.headline:
        log.info("  %-36s %s", name, value)
    for note in notes:
        log.info("%s", note)
    log.info("Report: %s", folder / "report.html")
    return assessment


def _subgroup_columns(checked: Checked, rows: dict[int, Row]) -> dict[str, list[str]]:
    samples = checked.dataset.samples
    carried = {
        header: [samples[index].columns[header] for index in rows]
        for header in samples[0].columns
        if not column_key(header).startswith("mask")
        and column_key(header) not in ("label", "id", *GROUP_COLUMNS)
    }
    return {"fold": [row.get("fold", "") for row in rows.values()]} | carried


INTERVALS = (
    "Intervals come from resampling whole groups. A proportion's is Clopper-Pearson's, widened where "
    "resampling gives more. They cover the choice of test images, not that of training images or seed."
)
