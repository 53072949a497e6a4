"""What outcome fit and outcome evaluate say in methods.md."""

from collections import Counter
from itertools import pairwise

import numpy as np

from imaging.clinical.outcome.model import OutcomeModel
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.study import Rows, Study
from imaging.evaluation.methods import IN_PARAGRAPH, Methods, in_words, interval_sentences
from imaging.evaluation.report import counted

FAMILIES = {
    "logistic": "ridge logistic regression",
    "random_forest": "a random forest (Breiman, 2001)",
    "svm": "a support vector machine with a radial kernel",
    "xgboost": "gradient-boosted trees (Chen and Guestrin, 2016)",
    "lvq": "learning vector quantisation",
}
# A filter's own words are not repeated, since they may name a patient.
LEFT_OUT = {
    "Has an image prediction": "without an image prediction",
    "No feature is missing": "with a missing predictor",
    "An input is known": "without any predictor",
    "Not in the test set": "that formed the test set",
    "Patient is not in the test set": "of patients in the test set",
    "Patient is not a training patient": "of training patients",
}
TUNED_BY = {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}
MEASURES = (
    "Performance was measured by the area under the ROC curve (AUC), the Brier score, the calibration slope "
    "and intercept, sensitivity, specificity, predictive values and decision curves (Vickers and Elkin, "
    "2006)."
)
WALD = "The calibration slope and intercept have Wald intervals instead."
RESULTS = {
    "20a": f"{IN_PARAGRAPH}, from the table onwards. Add those left out before",
    "20b": "The table of features by outcome in report.html. Add dates and treatments",
    "21": IN_PARAGRAPH,
    "23a": "report.html and tables/",
}


def fit_methods(study: Study, settings: OutcomeSettings, best: str, folds: int) -> Methods:
    """Return the methods of a run whose stored model is of the family `best`, after so many outer folds."""
    split, families, test = settings.split, settings.families, study.test
    origin = "stratified" if study.folds is None else "given with the data"
    sentences = [
        *_rows(study.pool, study.outcome),
        f"The predictors were {in_words(each.name for each in study.inputs)}.",
        f"Of these, {len(study.image_columns)} came from an image model." * bool(study.image_columns),
        f"Missing numbers were replaced by the training rows' {' or '.join(settings.prepare.impute)}, and "
        "being missing was a term of its own where it was common enough."
        * bool(np.isnan(study.pool.values).any()),
        "Numbers were scaled, and categories one-hot encoded, within the training rows.",
        f"The candidates were {in_words(FAMILIES[name] for name in families)}.",
        f"Performance was estimated by nested cross-validation (Varma and Simon, 2006) with {folds} outer "
        f"folds ({origin}), in which up to {split.inner_folds} inner folds chose the hyperparameters"
        f"{' and the candidate' * (len(families) > 1)} by {TUNED_BY[settings.tune_by]}.",
        "Each patient's rows stayed in one fold." * _grouped(study.pool),
        f"It was run {split.repeats} times; the main results are those of the first." * (split.repeats > 1),
        "The support vector machine and learning vector quantisation, where used, balanced the classes, and "
        "their scores became probabilities by Platt scaling."
        if {"svm", "lvq"} & set(families)
        else "No correction for class imbalance was made.",
        f"The final model, fitted to {counted(len(study.training.y), 'row')}, was {FAMILIES[best]}.",
        f"It was scored on a test set of {_counts(test)}, which it had not seen." if test else "",
        _threshold(settings.threshold),
        MEASURES,
        "A model of age alone served as the baseline." * (study.age is not None),
        *interval_sentences(_grouped(study.pool), True, "row"),
        WALD,
        f"The random seed was {settings.seed} for the models and {split.seed} for the splits.",
    ]
    tripod = dict.fromkeys(["7", "11", "12a", "12b", "12c", "12e", "13", "15"], IN_PARAGRAPH)
    packages = ("scikit-learn", *["xgboost"] * ("xgboost" in families), "numpy", "scipy")
    return Methods(sentences, packages, tripod | RESULTS | {"22": "model/ and config.yaml"})


def evaluation_methods(model: OutcomeModel, rows: Rows) -> Methods:
    """Return the methods of an external validation."""
    sentences = [
        *_rows(rows, model.outcome),
        f"The model was {FAMILIES[model.best]}, fitted beforehand to "
        f"{counted(model.summary['rows'], 'row')}, with the predictors "
        f"{in_words(each.name for each in model.inputs)}.",
        "The table was prepared, and any missing value imputed, as in training. Nothing was refitted or "
        "recalibrated.",
        _threshold(model.reading["threshold"]),
        MEASURES,
        *interval_sentences(_grouped(rows), False, "row"),
        WALD,
    ]
    tripod = dict.fromkeys(["7", "11", "12e", "12g"], IN_PARAGRAPH) | {"12f, 24": "The model was not updated"}
    return Methods(sentences, tripod=tripod | RESULTS, develops=False)


def _rows(rows: Rows, outcome: str) -> list[str]:
    flow, lost = rows.cohort.flow, Counter[str]()
    for (_, before), (step, after) in pairwise(flow):
        other = (
            "without a recorded outcome" if step.endswith(" is known") else "outside the inclusion criteria"
        )
        lost[LEFT_OUT.get(step, other)] += before - after
    left_out = in_words(f"{count:,} {why}" for why, count in lost.items() if count)
    return [
        f"The outcome was “{outcome}”.",
        f"Of {counted(flow[0][1], 'row')}, the analysis left out {left_out}." * bool(left_out),
        f"It used {_counts(rows)}." if left_out else f"The analysis used all {_counts(rows)}.",
        "Rows were treated as independent." * (not _grouped(rows)),
    ]


def _grouped(rows: Rows) -> bool:
    return len(np.unique(rows.groups)) < len(rows.y)


def _counts(rows: Rows) -> str:
    patients = f" of {counted(len(np.unique(rows.groups)), 'patient')}" * _grouped(rows)
    return f"{counted(len(rows.y), 'row')}{patients} ({int(rows.y.sum()):,} with the outcome)"


def _threshold(threshold: float | None) -> str:
    cut = "the outcome's rate in the training rows" if threshold is None else f"{threshold:g}"
    return f"The model gives a probability, which counted as a positive prediction from {cut} upwards."
