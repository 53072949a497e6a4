"""The area under the ROC curve (AUC), with intervals for grouped and cross-validated scores."""

import numpy as np

from imaging.evaluation.intervals import (
    MIN_GROUPS,
    SIGNED,
    UNIT,
    Estimate,
    Jackknife,
    clopper_pearson,
    no_interval,
    ratio,
    within_binomial,
)

NOISE_Z = 6  # standard errors above chance at which half of a model's fit is taken to be noise


def auc_estimate(
    jackknife: Jackknife, positive: np.ndarray, scores: np.ndarray, pooled: bool = False
) -> Estimate:
    """Return the AUC with its interval; for (rows, classes) arguments, the mean of the classes' AUCs.

    There is no interval if the positives or the negatives come from fewer than `MIN_GROUPS` groups.

    Args:
        positive: a mask, shape (rows,) or (rows, classes).
        scores: of the same shape.
        pooled: compare cross-validated scores across folds too, as one ROC curve does.
    """
    positive, scores = (each.reshape(len(each), -1).T for each in (positive, scores))
    replicates = np.mean(
        [auc_replicates(jackknife, *each, pooled) for each in zip(positive, scores, strict=True)], 0
    )
    sides = [*positive, *~positive]
    value = float(replicates[0])
    if min(np.count_nonzero(jackknife.totals(side)) for side in sides) < MIN_GROUPS:
        return no_interval(value)
    pairs = min(map(jackknife.effective_groups, sides))  # so many are independent
    if value in (0, 1):
        low, high = clopper_pearson(value * pairs, pairs)
        return {"value": value, "ci_low": low, "ci_high": high}
    estimate = jackknife.estimate(replicates, UNIT, extra_variance=fitted_noise(jackknife, replicates, 0.5))
    return within_binomial(estimate, pairs / jackknife.inflation)


def auc_difference(
    jackknife: Jackknife, positive: np.ndarray, first: np.ndarray, second: np.ndarray
) -> Estimate:
    """Return the AUC of the (rows,) scores `first` minus that of `second`, with its interval."""
    replicates = auc_replicates(jackknife, positive, first) - auc_replicates(jackknife, positive, second)
    return jackknife.estimate(replicates, SIGNED, extra_variance=fitted_noise(jackknife, replicates, 0))


def fitted_noise(jackknife: Jackknife, replicates: np.ndarray, chance: float) -> float:
    """Return the further variance of a cross-validated AUC near `chance`.

    Cross-validation doubles the variance for a model that learnt only noise.
    """
    variance = jackknife.variance(replicates)
    if not (jackknife.folds.any() and variance > 0):
        return 0.0
    z = max(replicates[0] - chance, 0) / np.sqrt(variance)
    return (2 - jackknife.inflation) * variance / (1 + (z / NOISE_Z) ** 2)


def auc_replicates(
    jackknife: Jackknife, positive: np.ndarray, scores: np.ndarray, pooled: bool = False
) -> np.ndarray:
    """Return the replicates of the AUC: the chance that a positive outscores a negative, ties counting half.

    Unless `pooled`, only rows of one fold are compared: different models' scores are not on one scale.

    Args:
        positive: whether each score is a positive's, shape (rows,), or (rows, k) for k scores a row.
        scores: of the same shape.
    """
    width = positive.size // len(positive)
    groups, folds = jackknife.groups.repeat(width), jackknife.folds.repeat(width) * (not pooled)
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


def roc_curve(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates at every threshold."""
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    false, true = (
        1 - np.searchsorted(np.sort(scores[side]), thresholds) / side.sum() for side in (~positive, positive)
    )
    return np.asarray(false), np.asarray(true)
