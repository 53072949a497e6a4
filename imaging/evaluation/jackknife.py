"""Jackknife intervals for agreement coefficients, on which a few subjects can weigh heavily."""

import math
from collections.abc import Callable

import numpy as np

from imaging.evaluation.intervals import MIN_GROUPS, Estimate, Jackknife, no_interval

MIN_SUBJECTS = 10
MAX_BLOCKS = 250  # further groups are pooled, which bounds the cost
# Maps subject weights, shape (draws, subjects), to one value for each draw.
Statistic = Callable[[np.ndarray], np.ndarray]


def why_no_interval(groups: np.ndarray) -> str:
    """Return why subjects in these groups are too few for an interval, or "" if they are enough."""
    if len(groups) < MIN_SUBJECTS:
        return f"fewer than {MIN_SUBJECTS} subjects"
    return f"fewer than {MIN_GROUPS} groups" if len(np.unique(groups)) < MIN_GROUPS else ""


def satterthwaite_margin(influences: np.ndarray) -> float:
    """Return the 95% half-width from each independent group's influence on an estimate, shape (groups,).

    The t quantile has Welch-Satterthwaite degrees of freedom, which are few where a few groups dominate.
    """
    from scipy.special import stdtrit  # slow to import

    size = float(np.linalg.norm(influences))
    if not 0 < size < math.inf:
        return math.nan
    freedom = min(1 / ((influences / size) ** 4).sum(), len(influences) - 1)
    return float(size * stdtrit(freedom, 0.975))


def jackknife(statistic: Statistic, groups: np.ndarray, raters: float | None = None) -> Estimate:
    """Return `value`, `ci_low` and `ci_high`. The limits are NaN with too few groups or no variation.

    Args:
        statistic: Computes the value from subject weights.
        groups: The group of each subject, shape (subjects,).
        raters: For an agreement coefficient, the ratings of a subject. The interval is then formed on
            Fisher's z scale, so it ends below 1.
    """
    with np.errstate(all="ignore"):
        value = float(statistic(np.ones((1, len(groups))))[0])
        if why_no_interval(groups):
            return no_interval(value)
        blocks = Jackknife(np.unique(groups, return_inverse=True)[1] % MAX_BLOCKS)
        values = blocks.replicates(statistic)
        if raters:
            # No interval follows where perfect agreement is at most one group away.
            values[values > 1 - 1e-12] = np.nan
            values = np.log((1 + (raters - 1) * values).clip(1e-3) / (1 - values))
        margin = satterthwaite_margin((values[1:] - values[1:].mean()) * math.sqrt(1 - 1 / blocks.count))
        limits = values[0] + np.array([-margin, margin])
        if raters:
            limits = 1 - raters / (np.exp(limits) + raters - 1)
    low, high = limits.tolist() if limits[0] < value < limits[1] else (math.nan, math.nan)
    return {"value": value, "ci_low": low, "ci_high": high}
