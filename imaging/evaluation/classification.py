"""Metrics for one level of classes.

Throughout, `truth` holds each image's class number, and `probabilities` has shape (images, classes). An
image without a prediction has a row of NaN. It counts as wrong, and as equal probabilities for all classes.
`predicted` holds the predicted class numbers, where a decision rule makes them other than the likeliest.
"""

from functools import partial
from typing import Any

import numpy as np

from imaging.evaluation.auc import auc_difference, auc_estimate, auc_replicates, roc_curve  # noqa: F401
from imaging.evaluation.intervals import (
    POSITIVE,
    SIGNED,
    UNIT,
    Estimate,
    Jackknife,
    no_interval,
    ratio,
)
from imaging.evaluation.scorecard import Measure
from imaging.evaluation.subgroups import Measures

CALIBRATION_BINS = 10
NO_CLASS = -1


def predicted_classes(probabilities: np.ndarray) -> np.ndarray:
    """Return each image's likeliest class number, or `NO_CLASS`."""
    return np.where(np.isnan(probabilities).any(1), NO_CLASS, probabilities.argmax(1))


def as_scored(
    truth: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one-hot labels, one-hot predictions and probabilities without NaN, each (images, classes)."""
    classes = np.arange(probabilities.shape[1])
    is_predicted = (predicted_classes(probabilities) if predicted is None else predicted)[:, None] == classes
    return truth[:, None] == classes, is_predicted, np.nan_to_num(probabilities, nan=1 / len(classes))


def level_metrics(
    truth: np.ndarray,
    probabilities: np.ndarray,
    classes: list[str],
    units: np.ndarray,
    ordinal: bool,
    folds: np.ndarray | None = None,
    predicted: np.ndarray | None = None,
) -> dict[str, Any]:
    """Return every metric of the level, as metrics.json holds them. What is undefined is NaN.

    Args:
        classes: their names.
        units: each image's group.
        ordinal: whether the classes are ordered.
        folds: each image's fold, if cross-validated.
    """
    jackknife = Jackknife(units, folds)
    is_true, is_predicted, p = as_scored(truth, probabilities, predicted)
    right, answered, present = (is_true & is_predicted).any(1), is_predicted.any(1), is_true.any(0)
    metrics = {
        "n": len(truth),
        "classes": classes,
        "not_predicted": int((~answered).sum()),
        "accuracy": jackknife.proportion(right),
        "majority_baseline": majority_baseline(truth),
        "balanced_accuracy": balanced_accuracy(jackknife, is_true, right),
        "macro_auc": auc_estimate(jackknife, is_true[:, present], p[:, present], pooled=True),
        "micro_auc": jackknife.estimate(auc_replicates(jackknife, is_true, p, pooled=True), UNIT),
        "kappa": kappa(jackknife, is_true, is_predicted, quadratic=False),
        "log_loss": jackknife.mean(_log_losses(is_true, p), POSITIVE),
        # For two classes the usual Brier score counts only one of them.
        "brier": jackknife.mean(((p - is_true) ** 2).sum(1) / 2, UNIT)
        if len(classes) == 2
        else jackknife.mean(((p - is_true) ** 2).sum(1), (0, 2)),
        "calibration_error": calibration_error(p[answered].max(1), (p.argmax(1) == truth)[answered]),
        "per_class": {
            name: {
                "n": int(true.sum()),
                "sensitivity": jackknife.proportion(called, true),
                "specificity": jackknife.proportion(answered & ~called, ~true),
                "ppv": jackknife.proportion(true, called),
                "npv": jackknife.proportion(~true, answered & ~called),
                "auc": auc_estimate(jackknife, true, scores, pooled=True),
            }
            for name, true, called, scores in zip(classes, is_true.T, is_predicted.T, p.T, strict=True)
        },
        "confusion": is_true.T.astype(int) @ is_predicted,
    }
    if ordinal or len(classes) == 2:
        metrics["weighted_kappa"] = kappa(jackknife, is_true, is_predicted, quadratic=True)
    if ordinal:
        near = abs(truth[:, None] - np.arange(len(classes))) <= 1
        metrics["within_one"] = jackknife.proportion((near & is_predicted).any(1))
        metrics["within_one_baseline"] = no_interval(near.mean(0).max())
    if jackknife.folds.any():
        metrics["macro_auc_within_folds"] = auc_estimate(jackknife, is_true[:, present], p[:, present])
    return metrics


def level_measures(
    jackknife: Jackknife,
    truth: np.ndarray,
    probabilities: np.ndarray,
    ordinal: bool,
    positive: int | None,
    predicted: np.ndarray | None = None,
) -> dict[str, Measure]:
    """Return the metrics by which runs are compared, under their keys in `level_metrics`.

    Images whose `truth` is `NO_CLASS` are left out. `positive` is the class number for sensitivity.
    """
    scored = truth != NO_CLASS
    own = Jackknife(jackknife.groups[scored])
    is_true, is_predicted, p = (each[scored] for each in as_scored(truth, probabilities, predicted))
    right, present = (is_true & is_predicted).any(1), np.flatnonzero(is_true.any(0))
    aucs = [auc_replicates(own, is_true[:, k], p[:, k]) for k in present]
    recalls = _recalls(own, is_true, right)
    measures = {
        "accuracy": Measure("accuracy", own.means(right), UNIT, tested=True),
        "balanced_accuracy": Measure("balanced accuracy", recalls.mean(1), UNIT, tested=True),
        "macro_auc": Measure("macro AUC", np.mean(aucs, 0), UNIT),
        "log_loss": Measure("log loss", own.means(_log_losses(is_true, p)), POSITIVE, False),
    }
    if ordinal and p.shape[1] > 2:
        observed, expected = _disagreement(own, is_true, is_predicted, quadratic=True)
        measures["weighted_kappa"] = Measure("weighted kappa", 1 - ratio(observed, expected), SIGNED)
    for measure in measures.values():
        measure.among = scored
    if positive is not None:
        for key, side in {"sensitivity": True, "specificity": False}.items():
            hits = is_predicted.any(1) & (is_predicted[:, positive] == side)
            shares = own.means(np.where(is_true[:, positive] == side, hits, np.nan))
            measures[key] = Measure(key, shares, UNIT, among=scored & ((truth == positive) == side))
    # Leaving out a group that has no scored image changes nothing.
    places = np.zeros(1 + jackknife.count, int)
    places[1 + jackknife.groups[scored]] = 1 + own.groups
    for measure in measures.values():
        measure.replicates = measure.replicates[places]
    return measures


def subgroup_measures(
    title: str,
    truth: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    folds: np.ndarray | None = None,
    positive: int | None = None,
    predicted: np.ndarray | None = None,
) -> Measures:
    """Return the level's measures for subgroups. `title` is its name, such as "2-class".

    Images whose `truth` is `NO_CLASS` are left out. `positive` is the class number for sensitivity.
    """
    is_true, is_predicted, p = as_scored(truth, probabilities, predicted)
    right = (is_true & is_predicted).any(1)

    def score(name: str, chosen: np.ndarray) -> Estimate:
        chosen = chosen & (truth != NO_CLASS)
        jackknife = Jackknife(groups[chosen], None if folds is None else folds[chosen])
        present = is_true[chosen].any(0)
        if name in ("Sensitivity", "Specificity"):
            side = name == "Sensitivity"
            hits = is_predicted.any(1) & (is_predicted[:, positive] == side)
            return jackknife.proportion(hits[chosen], (truth[chosen] == positive) == side)
        if name == "accuracy":
            return jackknife.proportion(right[chosen])
        if name == "majority baseline":
            return majority_baseline(truth[chosen])
        if present.sum() < 2:
            return no_interval(np.nan)
        if name == "AUC":
            return auc_estimate(jackknife, is_true[chosen][:, present], p[chosen][:, present], pooled=True)
        return balanced_accuracy(jackknife, is_true[chosen], right[chosen])

    names = {
        f"{title} {name}": name for name in ("accuracy", "majority baseline", "balanced accuracy", "AUC")
    }
    if positive is not None:
        names |= {name: name for name in ("Sensitivity", "Specificity")}
    return {heading: partial(score, name) for heading, name in names.items()}


def majority_baseline(truth: np.ndarray) -> Estimate:
    """Return the accuracy of always predicting the commonest class of these images."""
    return no_interval(np.bincount(truth).max() / len(truth) if len(truth) else np.nan)


def balanced_accuracy(jackknife: Jackknife, is_true: np.ndarray, right: np.ndarray) -> Estimate:
    """Return the mean sensitivity of the classes that occur, with its interval.

    `is_true` holds one-hot labels, and `right` marks the correct predictions.
    """
    recalls, members = _recalls(jackknife, is_true, right), is_true.T[is_true.any(0)]
    extra = sum(_unseen_errors(jackknife, right, each) for each in members) / len(members) ** 2
    return _clipped(jackknife.estimate(recalls.mean(1), extra_variance=extra), UNIT)


def kappa(jackknife: Jackknife, is_true: np.ndarray, is_predicted: np.ndarray, quadratic: bool) -> Estimate:
    """Return Cohen's kappa of one-hot labels and predictions, plain or quadratically weighted."""
    observed, expected = _disagreement(jackknife, is_true, is_predicted, quadratic)
    if not expected[0]:
        return no_interval(np.nan)
    right = (is_true & is_predicted).any(1)
    # A class's errors weigh by its share of the images.
    unseen = sum(
        _unseen_errors(jackknife, right, each) * each.mean() ** 2 for each in is_true.T if each.any()
    )
    estimate = jackknife.estimate(1 - ratio(observed, expected), extra_variance=unseen / expected[0] ** 2)
    return _clipped(estimate, SIGNED)


def _unseen_errors(jackknife: Jackknife, right: np.ndarray, among: np.ndarray) -> float:
    """Return the variance to add for a class whose predictions are all, or nearly all, right or wrong.

    Its own variance is then near 0. This is that of one more group going the other way, fading as more do.
    """
    fewer = min((right & among).sum(), (~right & among).sum())
    return 1 / (jackknife.effective_groups(among) * (1 + fewer) ** 2) ** 2


def _recalls(jackknife: Jackknife, is_true: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the replicates of the sensitivity of each class that occurs, shape (1 + groups, classes)."""
    return jackknife.means(np.where(is_true[:, is_true.any(0)], right[:, None], np.nan))


def _disagreement(
    jackknife: Jackknife, is_true: np.ndarray, is_predicted: np.ndarray, quadratic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the replicates of the mean cost of the predictions, and of that expected by chance."""
    ranks = np.arange(is_true.shape[1])
    cost = (ranks[:, None] - ranks) ** 2 if quadratic else 1 * (ranks[:, None] != ranks)
    # No prediction is one more column, which costs as much as the worst one.
    cost, is_predicted = np.c_[cost, cost.max(1)], np.c_[is_predicted, ~is_predicted.any(1)]
    expected = (jackknife.means(is_true) @ cost * jackknife.means(is_predicted)).sum(1)
    return jackknife.means(cost[is_true.argmax(1), is_predicted.argmax(1)]), expected


def _log_losses(is_true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(probabilities[is_true].clip(1e-15, 1))


def _clipped(estimate: Estimate, bounds: tuple[float, float]) -> Estimate:
    return {key: float(np.clip(value, *bounds)) for key, value in estimate.items()}


def reliability(confidence: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of images, their mean confidence and their accuracy, for each bin that has any."""
    bins = confidence_bins(confidence)
    counts = np.bincount(bins)
    used = counts > 0
    stated, observed = (np.bincount(bins, values)[used] / counts[used] for values in (confidence, correct))
    return counts[used], stated, observed


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    """Return the number of each probability's bin."""
    return np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> Estimate:
    """Return the expected calibration error. It has no interval, since noise only inflates it."""
    counts, stated, observed = reliability(confidence, correct)
    return no_interval(float(ratio(counts @ abs(stated - observed), counts.sum())))
