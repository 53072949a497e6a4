"""Scores a model's predictions on images that it has not trained on."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.cohorts import find_cohorts
from imaging.data.dataset import Dataset, read_dataset
from imaging.data.options import DataOptions, data_options
from imaging.data.patient_hashes import counter_columns
from imaging.data.tables import column_key
from imaging.errors import UserError
from imaging.evaluation.methods import Methods
from imaging.evaluation.report import Grid, Section, few_groups_notes, write_report
from imaging.evaluation.subgroups import subgroup_metrics, subgroup_section
from imaging.files import PathLike, write_bytes, write_json
from imaging.inference.opening import open_model
from imaging.inference.spec import ModelSpec
from imaging.runs.check import CheckedData, already_seen, read_all
from imaging.runs.methods import evaluation_methods, scoring_sentences
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.random_share import lead_with_random_share
from imaging.runs.ranking import Ranking
from imaging.runs.results import Predictions
from imaging.tasks.image_level.embryos import frames_sections
from imaging.tasks.protocols import Assessment

log = logging.getLogger(__name__)
COPIES_SHOWN = 30
INTERVALS = (
    "Intervals are at 95% and allow for groups of related images. A proportion's is Clopper-Pearson's at the "
    "effective sample size; the others come from leaving out one group at a time (the jackknife). A figure "
    "stands alone where no interval can be trusted. "
)
HELD_OUT = "They cover the choice of test images, not that of training images or seed."
CROSS_VALIDATED = "They are widened for cross-validation, to hold the stored model's score on new images."


def evaluate(
    model: PathLike,
    data: PathLike,
    out: PathLike | None = None,
    device: str = "auto",
    other_patients: bool = False,
    **reading: Any,
) -> Path:
    """Write predictions.csv, metrics.json and report.html, and return their folder.

    Args:
        model: A model folder, a run folder or an export.
        data: A labelled table or folder. Images and patients that the model trained on are refused.
        out: A new or empty folder.
        device: auto, cpu, cuda, cuda:N or mps.
        other_patients: Ids that equal a training patient's stand for other people, as at another clinic.
        reading: `columns` (a dict), `images`, `channel` and `um_per_px`, as the settings of those names.
    """
    folder = choose_output(out, "evaluate")
    loaded = open_model(model, device)
    dataset = _read_as_trained(Path(data), data_options(**reading), loaded.spec)
    checked, everything = (
        read_all(loaded.spec.parts.targets(loaded.spec, dataset), keep=False),
        np.arange(len(dataset)),
    )
    waiver = None if other_patients else "--other-patients"
    if problems := checked.problems + already_seen(checked, everything, loaded.spec, model, waiver):
        raise UserError(*problems)
    with claim_output(folder):
        log.info("Predicting on %s", loaded.device)
        predictions = Predictions(loaded.spec, dataset.samples, folder)
        predictions.add(everything, loaded.predict_samples(dataset.samples))
        facts = {"Method": f"Evaluation of {model}, with its stored calibration"}
        notes = [
            f"'{name}' only counts, so it was not compared with the training patients."
            for name in counter_columns(dataset.grouping)
        ]
        if other_patients or not loaded.spec.training_patients:
            notes = ["The patients were not compared with those that the model trained on."]
        methods = evaluation_methods(
            checked, model, patients_compared=bool(dataset.group_columns) and not notes
        )
        write_results(checked, predictions, facts, {"method": "evaluation"}, methods, notes=notes)
        if (config := Path(model, "config.yaml")).is_file():
            write_bytes(folder / config.name, config.read_bytes())  # so that compare can tell recipes apart
    return folder


def _read_as_trained(data: Path, options: DataOptions, spec: ModelSpec) -> Dataset:
    """Use the columns that were chosen in training, where the table has them and the user chose no others."""
    roles = [role for role in spec.columns if getattr(options.columns, role) is None]
    for count in range(len(roles), 0, -1):
        for chosen in combinations(roles, count):
            columns = replace(options.columns, **{role: spec.columns[role] for role in chosen})
            with suppress(UserError):
                return read_dataset(data, replace(options, columns=columns))
    return read_dataset(data, options)


def write_results(
    checked: CheckedData,
    predictions: Predictions,
    facts: dict[str, str],
    details: dict[str, Any],
    methods: Methods,
    sections: Sequence[Section] = (),
    notes: Sequence[str] = (),
) -> Assessment:
    """Write predictions.csv, metrics.json and report.html, and return the predictions' scores.

    `facts` are lines of the report on the method, and `details` further entries of metrics.json. `methods`
    gains the sentences on scoring.
    """
    predictions.raise_unreadable()
    predictions.add_survey(checked.survey)
    folder, spec, results = predictions.folder, predictions.spec, dict(sorted(predictions.results.items()))
    tested = np.array(list(results))
    report = spec.parts.report(spec, checked.dataset.samples, folder)
    folds = _folds(checked)[tested] if details["method"] == "cross-validation" else None
    assessment = report.assess(checked.targets, results, checked.groups[tested], folds)
    if details["method"] != "validation":  # those images chose the model that predicts them
        ranking = Ranking(predictions, find_cohorts(checked.dataset, originals=checked.originals))
        ranking.write()
        ranking.assess(
            assessment, checked.targets, checked.groups, None if folds is None else _folds(checked)
        )
        assessment.sections += ranking.sections(report.names, assessment.metrics.get("ranking"))
    assessment.sections += frames_sections(results, checked.dataset.samples, report.names)
    notes = [*lead_with_random_share(assessment, report, checked, results, folds), *notes]
    scores = assessment.scores or [{}] * len(results)
    predictions.write(
        {
            index: row | {"unit": checked.groups[index], "fingerprint": checked.fingerprints[index]}
            for index, row in zip(results, scores, strict=True)
        }
    )
    by = (
        subgroup_metrics(_subgroup_columns(checked, predictions), assessment.measures)
        if assessment.measures
        else {}
    )
    sections = [*[subgroup_section(by, list(assessment.measures))] * bool(by), *sections]
    notes = [*notes, *assessment.notes, *checked.notes(), *few_groups_notes(len(set(checked.groups[tested])))]
    about = {"task": spec.task, "kind": spec.kind, **details}
    write_json(folder / "metrics.json", {**about, **assessment.metrics, "subgroups": by, "notes": notes})
    facts = {
        "Data": str(checked.dataset.source),
        "Scored on": checked.describe(tested),
        **report.facts(),
        **facts,
    }
    summary = Section("Summary", [Grid(["", "Value (95% interval)"], assessment.headline), *notes])
    method = Section(
        "Data and method",
        [
            Grid([], list(facts.items())),
            INTERVALS + (HELD_OUT if folds is None else CROSS_VALIDATED),
            predictions.flag_summary(),
            *checked.dataset.file_notes,
            *checked.named_frames()[:COPIES_SHOWN],
            *checked.named_copies()[:COPIES_SHOWN],
        ],
    )
    title = f"{spec.task.capitalize()} {details['method']}"
    ranked = bool(assessment.metrics.get("ranking", {}).get("patients"))
    methods.sentences += scoring_sentences(checked, tested, folds is not None, ranked, list(by))
    write_report(folder / "report.html", title, [summary, method, *assessment.sections, *sections], methods)
    width = max((len(name) for name, _ in assessment.headline), default=0)
    for name, value in assessment.headline:
        log.info("  %s  %s", name.ljust(width), value)
    for note in notes + checked.dataset.file_notes:
        log.info("%s", note)
    log.info("Report: %s", folder / "report.html")
    return assessment


def _folds(checked: CheckedData) -> np.ndarray:
    """Return the number of the fold that tests each image."""
    folds = np.zeros(len(checked.dataset), int)
    for number, partition in enumerate(checked.partitions[:-1]):
        folds[partition.test] = number
    return folds


def _subgroup_columns(checked: CheckedData, predictions: Predictions) -> dict[str, list[str]]:
    samples, tested = checked.dataset.samples, sorted(predictions.results)
    carried = {
        header: [samples[index].columns[header] for index in tested]
        for header in samples[0].columns
        if column_key(header) not in {"id", *checked.dataset.used_columns, *checked.targets.label_columns}
    }
    return {"fold": [predictions.folds.get(index, "") for index in tested]} | carried
