"""`imaging outcome evaluate`: external validation of a stored outcome model."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from imaging.clinical.columns import parse_rules, read_cohort
from imaging.clinical.outcome.describe import describe
from imaging.clinical.outcome.inputs import distinct_rows, read_values
from imaging.clinical.outcome.justify import PATIENTS_FILE, Cases
from imaging.clinical.outcome.methods import evaluation_methods
from imaging.clinical.outcome.metrics import score
from imaging.clinical.outcome.model import BEST, LIMIT, OutcomeModel
from imaging.clinical.outcome.predict import require_images, stored_settings, table_inputs
from imaging.clinical.outcome.predictions import write_predictions
from imaging.clinical.outcome.report import auc_warnings, description, headline, performance, row_counts
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.store import load_model
from imaging.clinical.outcome.study import Rows, group_equal_rows, subgroup_cells, usable_rows
from imaging.clinical.outcome.validation import STORED, HeldOut
from imaging.clinical.patients import find_patients
from imaging.clinical.settings import listed
from imaging.errors import UserError, some
from imaging.evaluation.report import Section, counted, write_report
from imaging.files import PathLike, write_json
from imaging.runs.outputs import choose_output, claim_output

log = logging.getLogger(__name__)


def outcome_evaluate(
    model: PathLike, data: PathLike, *overrides: str, target: str | None = None, out: PathLike | None = None
) -> Path:
    """Score a stored outcome model on a table with known outcomes. Nothing is refitted or recalibrated.

    Args:
        model: A run of `outcome_fit`, or its model/ folder.
        data: The table. It is read as the training table was, and the training filters apply.
        overrides: Words such as `table.rename=Alter = Age` or `subgroups=Clinic`.
        target: The outcome's column, if it has another name here.
        out: A new or empty folder.

    Returns:
        The folder with predictions.csv, metrics.json and report.html.
    """
    folder, loaded = choose_output(out, "outcome-evaluate"), load_model(model)
    stored = {key: loaded.reading[key] for key in ("target", "positive", "group", "group_pattern")}
    stored |= {"target": target or stored["target"], "subgroups": None, "test.shared_patients": "stop"}
    settings = stored_settings(loaded, overrides, stored)
    rows, grouping, notes = _read(loaded, Path(data), settings)
    run = Path(model).resolve()
    run = run.parent if run.name == "model" else run
    rows = _without_training_rows(rows, loaded, run, settings.test.shared_patients)
    if not (run / PATIENTS_FILE).is_file() and settings.test.shared_patients != "distinct":
        notes.append("This model holds no patient ids, so check yourself that it was not trained on these.")
    rates = np.full(len(rows.y), loaded.summary["rate"])
    held_out = HeldOut(rows, np.full(len(rows.y), STORED), rates, loaded.predict_proba(rows.values))
    scores = score(held_out, loaded.reading["threshold"], subgroup_cells(rows, loaded.inputs, settings))
    flags, mean = loaded.flags(rows.values), held_out.probabilities[BEST].mean()
    common = Counter(flag for row in flags for flag in row).most_common(10)
    notes += [*rows.cohort.notes.values(), *(f"{counted(count, 'row')}: {flag}." for flag, count in common)]
    metrics: dict[str, Any] = {
        "outcome": loaded.outcome,
        "best": loaded.best,
        "test": scores,
        "descriptive": describe(loaded.inputs, rows.values, rows.y, rows.groups),
        "warnings": notes + auc_warnings(scores),
    }
    summary = [
        *headline(metrics),
        f"It predicts {mean:.1%} on average, and {rows.y.mean():.1%} had the outcome.",
    ]
    method = f"Scored by the stored models, with nothing refitted or recalibrated. best is {loaded.best}."
    sections = [
        Section("Summary", [*summary, LIMIT]),
        Section("Check before you publish", list(metrics["warnings"])),
        row_counts({"Test": rows}, grouping),
        description(metrics["descriptive"], loaded.outcome, rows.y),
        performance("Test set", method, held_out, scores),
    ]
    added = {f"p_{name}": chance.tolist() for name, chance in held_out.probabilities.items()}
    with claim_output(folder):
        write_predictions(folder / "predictions.csv", rows.cohort, added | {"flag": map("; ".join, flags)})
        title = f"External validation: {loaded.outcome}"
        write_report(
            folder / "report.html",
            title,
            [section for section in sections if section.parts],
            evaluation_methods(loaded, rows),
        )
        write_json(folder / "metrics.json", metrics)
    for note in metrics["warnings"]:
        log.warning(note)
    log.info("\n".join(filter(None, [grouping, *summary, f"Report: {folder / 'report.html'}"])))
    return folder


def _read(model: OutcomeModel, path: Path, settings: OutcomeSettings) -> tuple[Rows, str, list[str]]:
    """Return the rows to score, the sentence on their grouping, and warnings."""
    cohort, notes = read_cohort(path, [str(settings.target), *table_inputs(model)], settings.table), []
    for rule in model.summary["filters"]:
        if not settings.table.filters and cohort.has(parse_rules([rule])[0][0]):
            cohort = cohort.filtered(rule)
        elif rule not in listed(settings.table.filters):
            notes.append(f"Training had only {rule}, and that filter was not applied here.")
    grouping = find_patients(cohort, settings.group, settings.group_pattern)
    rows, _ = usable_rows(cohort, [], grouping, settings)
    require_images(model, rows.cohort)
    rows.values = read_values(model.inputs, rows.cohort)
    if not (known := ~np.isnan(rows.values).all(1)).all():
        rows = rows.subset(known, "An input is known")
    if not grouping.columns:
        notes.insert(0, group_equal_rows(rows, table_inputs(model), settings))
    return rows, grouping.sentence, notes


def _without_training_rows(rows: Rows, model: OutcomeModel, run: Path, policy: str) -> Rows:
    """Refuse or drop the rows of training patients, as far as the model and its run folder can tell."""
    path = rows.cohort.table.path
    if rows.fingerprint in model.summary["fingerprints"]:
        raise UserError(f"{path} is the table that the model was trained on. Quote the report of that run.")
    ids = json.loads((run / PATIENTS_FILE).read_bytes()) if (run / PATIENTS_FILE).is_file() else []
    shared = np.isin(rows.ids, [] if policy == "distinct" else ids).sum(1) > 0
    if cases := Cases.read(run, len(model.inputs)):
        kinds = distinct_rows(np.vstack([rows.values, cases.values]))[1]
        own, trained = 2 * kinds[: len(rows.y)], 2 * kinds[len(rows.y) :] + cases.y
        same, opposite = np.isin(own + rows.y, trained), np.isin(own + 1 - rows.y, trained)
        # Other patients with the same values often have the other outcome. Copied rows never do.
        copies, others = (len(set(own[one & ~other])) for one, other in [(same, opposite), (opposite, same)])
        if others <= copies / 20 and max(rows.y.mean(), 1 - rows.y.mean()) ** copies < 1e-3:
            shared |= same
    if shared.any() and policy != "drop":
        raise UserError(
            f"{path}, row {some(rows.numbers[shared])}: the model was trained on these patients, to judge by "
            "their ids or values. Leave them out with test.shared_patients=drop or, if they are other people "
            "with the same ids, set test.shared_patients=distinct."
        )
    if len(set(rows.y[~shared])) < 2:
        raise UserError(f"{path} needs both outcomes among patients that the model was not trained on.")
    return rows.subset(~shared, "Patient is not a training patient") if shared.any() else rows
