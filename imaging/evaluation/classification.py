"""Metrics for one level of classes."""

from typing import Any

import numpy as np

from imaging.evaluation.intervals import (
    SIGNED,
    UNIT,
    Bootstrap,
    Estimate,
    Jackknife,
    Statistic,
    ratio,
)

CALIBRATION_BINS = 10


def level_metrics(
    truth: np.ndarray, probabilities: np.ndarray, classes: list[str], units: np.ndarray, ordinal: bool
) -> dict[str, Any]:
    """`truth` holds class numbers and `probabilities` is (images, classes). What is undefined is NaN."""
    bootstrap, called = Bootstrap(units), probabilities.argmax(1)
    is_true, is_called = (np.eye(len(classes), dtype=bool)[numbers] for numbers in (truth, called))
    aucs = [auc(is_true[:, k], probabilities[:, k]) for k in range(len(classes))]
    present = np.flatnonzero(is_true.any(0))
    pooled_auc = auc(is_true.ravel(), probabilities.ravel(), np.arange(len(truth)).repeat(len(classes)))
    metrics = {
        "n": len(truth),
        "classes": classes,
        "accuracy": bootstrap.proportion(called == truth, np.ones(len(truth), bool)),
        "balanced_accuracy": bootstrap.estimate(
            lambda weights: ratio(weights @ (is_true & is_called), weights @ is_true)[:, present].mean(1)
        ),
        "macro_auc": bootstrap.estimate(lambda weights: np.mean([aucs[k](weights) for k in present], 0)),
        "micro_auc": bootstrap.estimate(pooled_auc),
        "kappa": bootstrap.estimate(kappa(is_true, is_called, quadratic=False)),
        "weighted_kappa": bootstrap.estimate(kappa(is_true, is_called, quadratic=True)),
        "log_loss": bootstrap.mean(-np.log(probabilities[is_true].clip(1e-15))),
        # For two classes the usual Brier score counts only one of them.
        "brier": bootstrap.mean(((probabilities - is_true) ** 2).sum(1) / (2 if len(classes) == 2 else 1)),
        "calibration_error": calibration_error(probabilities.max(1), called == truth),
        "per_class": {
            name: {
                "n": int(true.sum()),
                "sensitivity": bootstrap.proportion(call, true),
                "specificity": bootstrap.proportion(~call, ~true),
                "ppv": bootstrap.proportion(true, call),
                "npv": bootstrap.proportion(~true, ~call),
                "auc": bootstrap.estimate(class_auc),
            }
            for name, true, call, class_auc in zip(classes, is_true.T, is_called.T, aucs, strict=True)
        },
        "confusion": is_true.T.astype(int) @ is_called,
    }
    if not ordinal and len(classes) > 2:
        del metrics["weighted_kappa"]
    return metrics


def auc_replicates(jackknife: Jackknife, positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the replicates of the AUC: the chance that a positive outscores a negative, ties counting half.

    Only rows of one fold are compared, since the scores of different models are not on one scale.

    Args:
        positive: whether each score is a positive's, shape (rows,), or (rows, k) for k scores a row.
        scores: of the same shape.
    """
    width = positive.size // len(positive)
    groups, folds = jackknife.groups.repeat(width), jackknife.folds.repeat(width)
    positive, ranks = positive.ravel(), np.unique(scores.ravel(), return_inverse=True)[1]
    # Weighing each pair by 1 / (its fold's rows) weighs the folds by their size.
    weights = 1 / np.bincount(folds)[folds, None]
    in_fold = weights * _wins_and_pairs(positive, ranks, folds)
    in_group = weights * _wins_and_pairs(positive, ranks, groups * (folds.max() + 1) + folds)
    # Each pair is counted at both its rows. Leaving out a group removes the pairs inside it only once.
    lost = jackknife.totals((in_fold - in_group / 2).reshape(-1, width, 2).sum(1))
    wins, pairs = (in_fold.sum(0) / 2 - np.r_[[[0, 0]], lost]).T
    return ratio(wins, np.where(pairs > weights.min() / 2, pairs, 0)).round(12)


def _wins_and_pairs(positive: np.ndarray, ranks: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Count each row's pairs with the other class in its block, shape (rows, 2): those in order, and all."""
    span = len(ranks)
    keys, counts = blocks * span + ranks, np.empty((len(ranks), 2))
    for side in (True, False):
        own, others = positive == side, np.sort(keys[positive != side])
        start, end = np.searchsorted(others, [blocks[own] * span, (blocks[own] + 1) * span])
        middle = (np.searchsorted(others, keys[own]) + np.searchsorted(others, keys[own], "right")) / 2
        counts[own] = np.c_[middle - start if side else end - middle, end - start]
    return counts


def auc_estimate(jackknife: Jackknife, positive: np.ndarray, scores: np.ndarray) -> Estimate:
    """Return the AUC of (rows,) scores with its interval. `positive` is a mask."""
    replicates = auc_replicates(jackknife, positive, scores)
    return jackknife.estimate(replicates, UNIT, extra_variance=_shared_training(jackknife, replicates, 0.5))


def auc_difference(
    jackknife: Jackknife, positive: np.ndarray, first: np.ndarray, second: np.ndarray
) -> Estimate:
    """Return the AUC of the scores `first` minus that of `second`, on the same rows, with its interval."""
    replicates = auc_replicates(jackknife, positive, first) - auc_replicates(jackknife, positive, second)
    return jackknife.estimate(replicates, SIGNED, extra_variance=_shared_training(jackknife, replicates, 0))


def _shared_training(jackknife: Jackknife, replicates: np.ndarray, chance: float) -> float:
    """Return the variance that cross-validation adds, since each fold trains the others' models.

    It doubles the variance of a model that learnt only noise, and fades as the score leaves `chance`.
    """
    variance = jackknife.variance(replicates)
    if not (jackknife.folds.any() and variance > 0):
        return 0.0
    return variance / (1 + max(replicates[0] - chance, 0) ** 2 / variance / 36)


def auc(positive: np.ndarray, scores: np.ndarray, images: np.ndarray | None = None) -> Statistic:
    """The chance that a positive outscores a negative, ties counting half. `images` owns each score."""
    images = np.arange(len(scores)) if images is None else images
    order = np.argsort(scores[~positive])
    negatives, positives = images[~positive][order], images[positive]
    below, up_to = (
        np.searchsorted(scores[~positive][order], scores[positive], side) for side in ("left", "right")
    )

    def statistic(weights: np.ndarray) -> np.ndarray:
        beaten = np.zeros((len(weights), len(negatives) + 1), weights.dtype)
        np.cumsum(weights.take(negatives, 1), 1, out=beaten[:, 1:])
        drawn = weights.take(positives, 1)
        wins = (drawn * (beaten.take(below, 1) + beaten.take(up_to, 1))).sum(1, dtype=float) / 2
        return ratio(wins, drawn.sum(1, dtype=float) * beaten[:, -1])

    return statistic


def kappa(is_true: np.ndarray, is_called: np.ndarray, quadratic: bool) -> Statistic:
    ranks = np.arange(is_true.shape[1])
    cost = (ranks[:, None] - ranks) ** 2 if quadratic else ranks[:, None] != ranks
    each = cost[is_true.argmax(1), is_called.argmax(1)]

    def statistic(weights: np.ndarray) -> np.ndarray:
        by_chance = ((weights @ is_true) @ cost * (weights @ is_called)).sum(1) / weights.sum(1)
        return 1 - ratio(weights @ each, by_chance)

    return statistic


def reliability(confidence: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin that has images: their number, mean confidence and accuracy."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    stated, observed = (np.bincount(bins, values)[used] / counts[used] for values in (confidence, correct))
    return counts[used], stated, observed


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> dict[str, float]:
    """It has no interval: resampling only inflates it."""
    counts, stated, observed = reliability(confidence, correct)
    return {
        "value": float(counts @ abs(stated - observed) / counts.sum()),
        "ci_low": np.nan,
        "ci_high": np.nan,
    }


def roc_curve(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates at every threshold."""
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    false, true = (
        1 - np.searchsorted(np.sort(scores[side]), thresholds) / side.sum() for side in (~positive, positive)
    )
    return np.asarray(false), np.asarray(true)
