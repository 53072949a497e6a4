"""Platt scaling, and measures of calibration."""

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from imaging.clinical.outcome.regression import logistic_coefficients
from imaging.evaluation.intervals import Estimate, Jackknife

BINS = 10


def platt(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the intercept and positive slope that turn scores into log-odds, and their (2, 2) covariance."""
    mean = np.average(scores, weights=weights)
    spread = max(np.average((scores - mean) ** 2, weights=weights) ** 0.5, 1e-6)
    design = np.column_stack([np.ones(len(y)), (scores - mean) / spread])
    fitted = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(design[:, 1:], y, weights)
    line = np.r_[fitted.intercept_, fitted.coef_[0]]
    if not line[1] > 1e-3:
        line = np.array([logit(np.average(y, weights=weights)), 1e-3])
    chance = expit(design @ line)
    covariance = np.linalg.inv((design.T * weights * chance * (1 - chance)) @ design + np.diag([0, 1]))
    unscale = np.array([[1, -mean / spread], [0, 1 / spread]])
    return unscale @ line, unscale @ covariance @ unscale.T


def slope_and_intercept(
    y: np.ndarray, chance: np.ndarray, groups: np.ndarray, cross_validated: bool = False
) -> dict[str, Estimate]:
    """Return Cox's calibration slope, and the intercept with the slope held at 1."""
    odds, ones = logit(chance.clip(1e-12, 1 - 1e-12)), np.ones((len(y), 1))
    slope = logistic_coefficients(np.c_[ones, odds - odds.mean()], y, groups)[1]
    if cross_validated:
        # A sample that overstates the signal raises this slope and lowers the stored model's. That can
        # double the error, and matters less as the slope moves more standard errors (z) away from 0.
        value, margin = slope["value"], slope["ci_high"] - slope["value"]
        z = 1.96 * value / margin
        margin *= (1 + 3 / (1 + (z / 6) ** 2)) ** 0.5
        slope = {"value": value, "ci_low": value - margin, "ci_high": value + margin}
    return {
        "calibration_slope": slope,
        "calibration_intercept": logistic_coefficients(ones, y, groups, odds)[0],
    }


def calibration_bins(
    y: np.ndarray, chance: np.ndarray, jackknife: Jackknife, equal_counts: bool
) -> list[dict[str, float]]:
    """Return ten bins of equal width, or of equal counts as far as ties allow. Empty ones are left out."""
    edges = np.arange(BINS + 1) / BINS
    if equal_counts:
        edges[1:-1] = np.quantile(chance, edges[1:-1])
    places, bins = np.searchsorted(edges[1:-1], chance, "right"), []
    for place in np.unique(places):
        rate = jackknife.proportion(y == 1, places == place)
        span = {"from": edges[place], "to": edges[place + 1], "n": rate["total"]}
        rates = {"predicted": chance[places == place].mean(), "observed": rate["value"]}
        bins.append(span | rates | {"ci_low": rate["ci_low"], "ci_high": rate["ci_high"]})
    return bins
