"""`imaging outcome fit`: compares outcome models on a clinical table, and stores them."""

import hashlib
import logging
import platform
from dataclasses import asdict, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from imaging.clinical.extra import require
from imaging.clinical.outcome.describe import describe
from imaging.clinical.outcome.images import image_table
from imaging.clinical.outcome.justify import PATIENTS_FILE, Cases
from imaging.clinical.outcome.methods import fit_methods
from imaging.clinical.outcome.metrics import importance, score, stability
from imaging.clinical.outcome.model import BEST, OutcomeModel
from imaging.clinical.outcome.predictions import write_predictions
from imaging.clinical.outcome.regression import odds_ratios
from imaging.clinical.outcome.report import ADJUSTMENTS, auc_warnings, headline, model_card, sections
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.store import save_model
from imaging.clinical.outcome.study import Study, read_study, subgroup_cells
from imaging.clinical.outcome.unseen import UnseenCombinations
from imaging.clinical.outcome.validation import HeldOut, Validation, validate
from imaging.clinical.settings import listed
from imaging.data.tables import write_rows, write_table
from imaging.errors import UserError
from imaging.evaluation.report import counted, with_interval, write_report
from imaging.files import PathLike, atomically, plain, write_json, write_text
from imaging.runs.outputs import choose_output, claim_output

log = logging.getLogger(__name__)
FEWEST_IN_BIN = 20  # for the model to remember that bin's rate


def fit(
    data: PathLike, settings: OutcomeSettings, target: str | None = None, out: PathLike | None = None
) -> Path:
    """Cross-validate the models, fit them on all training rows, and write the run folder.

    Args:
        data: The clinical table.
        settings: The features, models and validation.
        target: The outcome's column, in place of `settings.target`.
        out: A new or empty folder.

    Returns:
        The folder with predictions.csv, metrics.json, report.html and model/.
    """
    settings = replace(settings, target=target or settings.target)
    settings.validate()
    if not settings.target:
        raise UserError("Name the outcome's column with --target.")
    if "xgboost" in settings.families:
        require(
            "xgboost", "The xgboost model", "\nOr leave it out with models=logistic,random_forest,svm,lvq"
        )
    study = read_study(Path(data), settings)
    provenance = _provenance(Path(data), settings)
    signature = settings.flat() | {"workers": None, "data files": provenance["sha256"]}
    folder = choose_output(out, "outcome", signature)
    for note in study.notes:
        log.warning(note)
    rows, features = counted(len(study.pool.y), "row"), counted(len(study.inputs), "feature")
    log.info("%s, %.1f%% with the outcome; %s", rows, 100 * study.pool.y.mean(), features)
    if study.grouping.sentence:
        log.info(study.grouping.sentence)
    with claim_output(folder, signature):
        write_text(folder / "config.yaml", settings.as_yaml(provenance=provenance))
        validation = validate(study, settings)
        metrics = _metrics(study, validation, settings)
        _write_model(folder, study, validation, metrics, settings)
        _write_tables(folder, study, validation, metrics)
        title = f"Outcome models: {study.outcome}"
        methods = fit_methods(
            study, settings, metrics["best"], len(set(validation.repeats[0].folds.tolist()))
        )
        write_report(folder / "report.html", title, sections(study, validation, metrics, settings), methods)
        write_json(folder / "metrics.json", metrics)
    for name, each in (metrics["test"] or metrics["cross_validation"])["models"].items():
        log.info("  %-14s AUC %s", name, with_interval(each["auc"]))
    for line in headline(metrics):
        log.info(line)
    for note in metrics["warnings"][len(study.notes) :]:
        log.warning(note)
    log.info("Report: %s\nCalculator: imaging outcome serve %s", folder / "report.html", folder)
    return folder


def _provenance(data: Path, settings: OutcomeSettings) -> dict[str, Any]:
    files = [data, settings.test.table, settings.images.table and image_table(settings.images)]
    libraries = ["numpy", "scipy", "sklearn", *{"xgboost"}.intersection(settings.families)]
    return {
        "data": str(data),
        "sha256": {str(f): hashlib.sha256(Path(f).read_bytes()).hexdigest() for f in files if f},
        "versions": {"python": platform.python_version(), "imaging": version("imaging")}
        | {name: import_module(name).__version__ for name in libraries},
    }


def _metrics(study: Study, validation: Validation, settings: OutcomeSettings) -> dict[str, Any]:
    crossed, tested = (
        each and score(each, settings.threshold, subgroup_cells(each.rows, study.inputs, settings))
        for each in (validation.repeats[0], validation.test)
    )
    assert crossed
    stored, pool, names = validation.stored, study.pool, [each.name for each in study.inputs]
    warnings = study.notes + auc_warnings(crossed)
    if _holds_rows(validation, settings):
        warnings.append(
            "best is an exact SVM, so model/ holds patients' rows. Share it only as you would the table."
        )
    return {
        "outcome": study.outcome,
        "features": names,
        "grouped_by": study.grouping.columns,
        "best": stored.best,
        "parameters": {name: predictor.parameters for name, predictor in stored.predictors.items()},
        "cross_validation": crossed,
        "test": tested,
        "stability": stability(validation, settings.threshold),
        "importance": importance(names, validation),
        "descriptive": describe(study.inputs, pool.values, pool.y, pool.groups),
        "odds_ratios": odds_ratios(study.inputs, pool.values, pool.y, pool.groups),
        "flow": [{"step": step, "rows": left} for step, left in study.training.cohort.flow],
        "warnings": warnings,
    }


def _holds_rows(validation: Validation, settings: OutcomeSettings) -> bool:
    return settings.svm.exact and validation.stored.best == "svm"


def _write_model(
    folder: Path, study: Study, validation: Validation, metrics: dict[str, Any], settings: OutcomeSettings
) -> None:
    stored, scores = validation.stored, metrics["test"] or metrics["cross_validation"]
    # An exact SVM's support vectors are patients' rows, so it is stored only where it has to be.
    predictors = {
        name: predictor
        for name, predictor in stored.predictors.items()
        if name == stored.best or not predictor.parameters.get("exact")
    }
    summary = {
        "rows": len(study.training.y),
        "rate": stored.rate,
        "filters": listed(settings.table.filters),
        "scored_on": "a test set" if metrics["test"] else "cross-validation",
        "auc": scores["models"][BEST]["auc"],
        "tenths": [b for b in scores["models"][BEST]["calibration_tenths"] if b["n"] >= FEWEST_IN_BIN],
        "fingerprints": [study.training.fingerprint, study.pool.fingerprint],
    }
    images = asdict(settings.images) | {"table": None}
    reading = {"table": asdict(settings.table), "images": images, "image_columns": study.image_columns}
    reading |= {key: getattr(settings, key) for key in ("positive", "group", "group_pattern", "threshold")}
    reading["target"] = study.pool.cohort.spelt(str(settings.target))
    model = OutcomeModel(
        study.outcome, study.inputs, predictors, stored.best, stored.refits, reading, plain(summary)
    )
    model.reference, model.unseen = (
        stored.reference,
        UnseenCombinations.of(study.inputs, study.training.values),
    )
    with atomically(folder / "model") as scratch:
        save_model(scratch, model)
        write_text(scratch / "README.md", model_card(model, metrics, _holds_rows(validation, settings)))


def _write_tables(folder: Path, study: Study, validation: Validation, metrics: dict[str, Any]) -> None:
    def write_chances(name: str, held_out: HeldOut) -> None:
        added = {f"p_{model}": chance.tolist() for model, chance in held_out.probabilities.items()}
        write_predictions(folder / name, held_out.rows.cohort, added)

    write_chances("predictions.csv", validation.repeats[0])
    if validation.test:
        write_chances("test_predictions.csv", validation.test)
    pool, trained = study.pool, set(study.training.numbers.tolist())
    columns = {
        "row": pool.numbers.tolist(),
        "unit": np.unique(pool.groups, return_inverse=True)[1].tolist(),
        "stored": ["train" if row.number in trained else "test" for row in pool.cohort.rows],
        **{f"repeat {n}": each.folds.tolist() for n, each in enumerate(validation.repeats, 1)},
    }
    write_rows(folder / "splits.csv", list(columns), zip(*columns.values(), strict=True))
    write_table(folder / "descriptive.csv", metrics["descriptive"])
    ratios = [
        {"feature": row["feature"], "level": row["level"]}
        | {
            f"{kind}_{key}".removesuffix("_value"): row[kind][key]
            for kind in ADJUSTMENTS
            for key in row[kind]
        }
        for row in metrics["odds_ratios"]
    ]
    write_table(folder / "odds_ratios.csv", ratios)
    Cases.of(study.training.values, study.training.y, study.training.numbers).write(folder)
    write_json(folder / PATIENTS_FILE, sorted(set(study.training.ids.ravel().tolist()) - {""}))
    trials = [
        trial | {"parameters": " ".join(f"{key}={value}" for key, value in trial["parameters"].items())}
        for trial in validation.trials
    ]
    write_table(folder / "tuning.csv", trials)
    if validation.codebooks:
        write_table(folder / "codebook.csv", validation.codebooks)
        write_table(
            folder / "justifications.csv", sorted(validation.justifications, key=lambda row: row["row"])
        )
