"""Cohen's kappa and Krippendorff's alpha for grades, and Bland-Altman limits for measurements."""

import numpy as np

from imaging.evaluation.intervals import Estimate, Jackknife
from imaging.evaluation.jackknife import Statistic, why_no_interval

KAPPA_POWERS = {"kappa": 0, "kappa_linear": 1, "kappa_quadratic": 2}


def kappa_statistic(pair: np.ndarray, power: int) -> Statistic:
    """Return the function from subject weights (draws, subjects) to Cohen's kappa (draws,).

    Args:
        pair: Two raters' grades, shape (subjects, 2), without NaN.
        power: Of the distance between grades: 0 for unweighted, 1 for linear and 2 for quadratic weights.
    """
    grades = np.unique(pair)
    first, second = (1.0 * (column[:, None] == grades) for column in pair.T)
    distance = np.abs(grades[:, None] - grades) ** power * (grades[:, None] != grades)
    observed = (first @ distance * second).sum(1)

    def statistic(weights: np.ndarray) -> np.ndarray:
        expected = (weights @ first @ distance * (weights @ second)).sum(1) / weights.sum(1)
        return 1 - weights @ observed / expected

    return statistic


def alpha_statistic(ratings: np.ndarray, ordinal: bool = True) -> Statistic:
    """Return the function from subject weights (draws, subjects) to Krippendorff's alpha (draws,).

    Args:
        ratings: Shape (subjects, raters), NaN where not rated. Each subject needs two ratings.
        ordinal: If false, the grades are unordered categories.
    """
    grades = np.unique(ratings[~np.isnan(ratings)])
    counts = (ratings[..., None] == grades).sum(1)
    coincidences = counts[:, None] * counts[..., None] / (counts.sum(1) - 1)[:, None, None]

    def statistic(weights: np.ndarray) -> np.ndarray:
        totals = weights @ counts
        ranks = totals.cumsum(1) - totals / 2
        distance = (ranks[:, None] - ranks[..., None]) ** 2 if ordinal else 1 - np.eye(len(grades))
        observed = (np.tensordot(weights, coincidences, 1) * distance).sum((1, 2))
        expected = (totals[:, None] * totals[..., None] * distance).sum((1, 2)) / (totals.sum(1) - 1)
        return 1 - observed / expected

    return statistic


def bland_altman(pair: np.ndarray, groups: np.ndarray) -> dict[str, Estimate]:
    """Return the `bias` of the first of `pair` (subjects, 2), and the `lower_limit` and `upper_limit`."""
    differences, jackknife = pair[:, 0] - pair[:, 1], Jackknife(groups)
    found = {"bias": jackknife.mean(differences)}
    bias = found["bias"]["value"]
    count, shift = jackknife.sums(np.ones(len(pair))), jackknife.means(differences - bias)
    with np.errstate(all="ignore"):
        sd = np.sqrt((jackknife.sums((differences - bias) ** 2) - count * shift**2) / (count - 1))
        # A limit's distance from the bias is skewed like an SD, so its interval is formed on the log scale.
        for name, side in (("lower_limit", -1), ("upper_limit", 1)):
            distance = jackknife.estimate(np.log(side * shift + 1.96 * sd))
            value, *ends = bias + side * np.exp([distance[key] for key in ("value", "ci_low", "ci_high")])
            low, high = [np.nan] * 2 if why_no_interval(groups) else ends[::side]
            found[name] = {"value": value, "ci_low": low, "ci_high": high}
    return found
