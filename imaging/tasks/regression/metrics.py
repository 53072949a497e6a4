"""The measures of predicted numbers. `predicted` is (images, 3): value, low and high, or NaN for none."""

from typing import Any

import numpy as np

from imaging.data.tables import Row
from imaging.evaluation.intervals import POSITIVE, Estimate, Jackknife, no_interval, ratio
from imaging.evaluation.scorecard import Measure, Scorecard
from imaging.tasks.regression.decode import COLUMNS, decimals

NOT_BETTER = "not clearly better than always predicting the mean"


def errors_of(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return (images,) predictions minus truths. The mean stands in for a missing prediction."""
    return np.nan_to_num(predicted[:, 0], nan=truth.mean()) - truth


def covered(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return whether each image's interval holds its value."""
    return (predicted[:, 1] <= truth) & (truth <= predicted[:, 2])


def error_measures(jackknife: Jackknife, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Measure]:
    """Return the mean absolute error, the root mean squared error and R²."""
    errors, centred = errors_of(truth, predicted), truth - truth.mean()
    squared, variance = (
        jackknife.means(errors**2),
        jackknife.means(centred**2) - jackknife.means(centred) ** 2,
    )
    variance[variance <= 1e-12 * variance[0]] = 0
    return {
        "mae": Measure("MAE", jackknife.means(abs(errors)), POSITIVE, higher_is_better=False, beside="r2"),
        "rmse": Measure("RMSE", np.sqrt(squared), POSITIVE, higher_is_better=False),
        "r2": Measure("R²", 1 - ratio(squared, variance * (np.ptp(truth) > 0))),
    }


def regression_metrics(jackknife: Jackknife, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Return the entries of metrics.json."""
    measures, errors = error_measures(jackknife, truth, predicted), errors_of(truth, predicted)
    baseline, answered = abs(truth - truth.mean()), np.isfinite(predicted[:, 0])
    differences = np.where(answered, errors, np.nan)
    bias = jackknife.means(differences)
    spread = np.sqrt(
        (jackknife.means(differences**2) - bias**2).clip(0) * answered.sum() / max(answered.sum() - 1, 1)
    )
    # On the log scale of the unexplained share, since R² cannot pass 1.
    unexplained = jackknife.estimate(1 - measures["r2"].replicates, POSITIVE)
    return {
        "n": len(truth),
        "not_predicted": int((~answered).sum()),
        **{key: jackknife.estimate(measures[key].replicates, POSITIVE) for key in ("mae", "rmse")},
        "r2": _one_minus(unexplained),
        "baseline_mae": no_interval(baseline.mean()),
        "mae_below_baseline": jackknife.mean(baseline - abs(errors)),
        "bias": jackknife.estimate(bias, among=answered),
        "lower_limit": jackknife.estimate(bias - 1.96 * spread, among=answered),
        "upper_limit": jackknife.estimate(bias + 1.96 * spread, among=answered),
        "coverage": jackknife.proportion(covered(truth, predicted)),
        "interval_width": no_interval(jackknife.means(predicted[:, 2] - predicted[:, 1])[0]),
    }


def _one_minus(estimate: Estimate) -> Estimate:
    return {
        "value": 1 - estimate["value"],
        "ci_low": 1 - estimate["ci_high"],
        "ci_high": 1 - estimate["ci_low"],
    }


def beats_baseline(metrics: dict[str, Any]) -> bool:
    """Return whether the absolute error is clearly below that of the mean, and R² above 0."""
    return (metrics["mae_below_baseline"]["ci_low"] or 0) > 0 and (metrics["r2"]["ci_low"] or 0) > 0


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures."""
    truth = np.array([float(row["true_value"]) for row in rows])
    predicted = np.array([[float(row[key] or "nan") for key in COLUMNS] for row in rows])
    card = Scorecard(error_measures(jackknife, truth, predicted), list(map(str, truth)), "rmse", "R²")
    baseline = abs(truth - truth.mean()).mean()
    card.notes.append(f"Always predicting the mean gives an MAE of {baseline:.{decimals(baseline)}f}.")
    card.warnings += [f"Result: {NOT_BETTER}"] * (not beats_baseline(metrics))
    card.ranking = (f"the predicted {metrics['quantity']}", errors_of(truth, predicted) + truth)
    return card
