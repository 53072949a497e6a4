"""Agreement between and within observers, and the single values that sway it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from imaging.evaluation.icc import ICC, icc_f_interval, icc_statistic
from imaging.evaluation.intervals import Estimate
from imaging.evaluation.jackknife import Statistic, jackknife, why_no_interval
from imaging.studies.agreement.coefficients import (
    KAPPA_POWERS,
    alpha_statistic,
    bland_altman,
    kappa_statistic,
)
from imaging.studies.agreement.ratings import Ratings

FAR_OUT = 3  # Tukey's outer fences, in interquartile ranges
INFLUENTIAL = 0.1  # a change in ICC of half a band
OVERALL = "overall"
OVERALL_INTERVAL = (
    "The overall ICC is the mean of the repetitions' ICCs. Its F interval runs from their lowest to their "
    "highest 95% limit, as in Raes et al. (2023), so it is not a 95% interval of the mean. The robust one is."
)
MIN_SHARED = 3  # subjects that two raters need in common

Index = tuple[int, int, int]  # into `Ratings.values`


@dataclass(frozen=True)
class Pair:
    """Two observers in one repetition, or two repetitions of one observer."""

    first: str
    second: str
    rows: np.ndarray  # (subjects,) the ids that both rated
    values: np.ndarray  # (subjects, 2)
    estimates: dict[str, Estimate]  # kappas for grades, Bland-Altman limits for measurements


@dataclass(frozen=True)
class Comparison:
    """The agreement of the observers in one repetition, or of one observer's repetitions."""

    kind: str  # between or within
    name: str
    rows: np.ndarray  # the ids in the ICC
    values: np.ndarray  # their ratings, shape (subjects, raters); NaN in an incomplete design
    icc: ICC
    robust: Estimate  # the ICC with an interval that allows for skew and groups
    no_interval: str  # why `robust` has no limits
    influential: tuple[Index, ...]
    icc_without: ICC | None  # without the influential values, if there are any
    pairs: list[Pair] = field(default_factory=list)
    coefficients: dict[str, Estimate] = field(default_factory=dict)  # alphas and mean kappas, for grades


def compare_observers(ratings: Ratings) -> list[Comparison]:
    """Return every comparison that the study allows: each repetition, their mean, and each observer."""
    cells = np.arange(ratings.values.size).reshape(ratings.values.shape)
    between = [
        comparison
        for index, name in enumerate(ratings.repetitions)
        if (comparison := _compare(ratings, cells[:, :, index], "between", f"repetition {name}"))
    ]
    within = [
        comparison
        for index, name in enumerate(ratings.observers)
        if (comparison := _compare(ratings, cells[:, index], "within", f"observer {name}"))
    ]
    return between + ([_overall(between, ratings.groups)] if len(between) > 1 else []) + within


def distribution(values: np.ndarray) -> dict[str, float]:
    """Return the count, extremes and quartiles of the values that are not NaN."""
    values = values[~np.isnan(values)]
    quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) if values.size else np.full(5, np.nan)
    return {"n": values.size, **dict(zip(["min", "q1", "median", "q3", "max"], quantiles, strict=True))}


def _compare(ratings: Ratings, cells: np.ndarray, kind: str, name: str) -> Comparison | None:
    """`cells` has shape (ids, raters), of flat indices into the ratings."""
    every, one_way = ratings.values.take(cells), kind == "within"
    # An observer who sat out a whole repetition would otherwise void every subject.
    took_part = ~np.isnan(every).all(axis=0)
    if took_part.sum() < 2:
        return None
    counts = (~np.isnan(every)).sum(axis=1)
    repeated, complete = np.flatnonzero(counts > 1), np.flatnonzero(counts == took_part.sum())
    # Occasional blanks are left out as in the paper; a design that shares out the subjects is used whole.
    rows = complete if 2 * len(complete) > len(repeated) else repeated
    cells, values = cells[rows][:, took_part], every[rows][:, took_part]
    estimator, excess = partial(icc_f_interval, one_way=one_way), _beyond_fences(values)
    swaying = _influential_rows(values, excess.max(axis=1), estimator)
    culprits = np.unravel_index(cells[swaying, excess[swaying].argmax(axis=1)], ratings.values.shape)
    icc, groups = estimator(values), ratings.groups[rows]
    robust = jackknife(icc_statistic(values, one_way), groups, values.shape[1])
    pairs = list(_pairs(every, ratings.repetitions if one_way else ratings.observers, ratings))
    return Comparison(
        *(kind, name, rows, values, icc),
        *_robust(robust, groups, [] if one_way else [icc]),
        tuple(zip(*culprits, strict=True)),
        estimator(np.delete(values, swaying, axis=0)) if swaying.size else None,
        pairs,
        _coefficients(every, repeated, pairs, ratings.groups) if ratings.levels and repeated.size else {},
    )


def _robust(estimate: Estimate, groups: np.ndarray, two_way: list[ICC]) -> tuple[Estimate, str]:
    """Widen a jackknife interval to the F limits, which alone allow for the choice of observers."""
    if np.isnan(estimate["ci_low"]):
        return estimate, why_no_interval(groups) or "the ratings or the disagreements vary too little"
    _, low, high, _ = np.mean(two_way, axis=0) if two_way else np.full(4, np.nan)
    limits = {"ci_low": np.fmin(low, estimate["ci_low"]), "ci_high": np.fmax(high, estimate["ci_high"])}
    return estimate | limits, ""


def _pairs(values: np.ndarray, names: list[str], ratings: Ratings) -> Iterator[Pair]:
    graded = bool(ratings.levels)
    for a, b in combinations(range(len(names)), 2):
        rows = np.flatnonzero(~np.isnan(values[:, [a, b]]).any(axis=1))
        if len(rows) >= MIN_SHARED:
            pair, groups = values[rows][:, [a, b]], ratings.groups[rows]
            if graded:
                found = {k: jackknife(kappa_statistic(pair, p), groups, 2) for k, p in KAPPA_POWERS.items()}
            else:
                found = bland_altman(pair, groups)
            yield Pair(names[a], names[b], rows, pair, found)


def _coefficients(
    values: np.ndarray, rows: np.ndarray, pairs: list[Pair], groups: np.ndarray
) -> dict[str, Estimate]:
    """Return Krippendorff's alphas of those rows, and the kappas averaged over pairs by their subjects."""
    statistics = {
        "alpha_ordinal": alpha_statistic(values[rows]),
        "alpha_nominal": alpha_statistic(values[rows], ordinal=False),
    }
    for name, power in KAPPA_POWERS.items():
        parts = [(pair.rows, kappa_statistic(pair.values, power)) for pair in pairs]
        statistics[name] = _average(parts, rows, [len(pair.rows) for pair in pairs])
    raters = (~np.isnan(values[rows])).sum(axis=1).mean()
    return {name: jackknife(each, groups[rows], raters) for name, each in statistics.items()}


def _average(parts: list[tuple[np.ndarray, Statistic]], rows: np.ndarray, shares: list[int]) -> Statistic:
    """Return the weighted mean of those statistics that are defined, each of its own part of `rows`."""

    def statistic(weights: np.ndarray) -> np.ndarray:
        found = np.reshape(
            [each(weights[:, rows.searchsorted(own)]) for own, each in parts], (-1, len(weights))
        )
        return shares @ np.nan_to_num(found) / (shares @ np.isfinite(found))

    return statistic


def _beyond_fences(values: np.ndarray) -> np.ndarray:
    """Return how far outside Tukey's fences each value lies; negative inside."""
    if not values.size:
        return values
    # Of the distinct values, or a Likert scale with one common score would have fences of no width.
    low, high = np.quantile(np.unique(values[~np.isnan(values)]), [0.25, 0.75], method="nearest")
    return np.nan_to_num(np.maximum(low - values, values - high) - FAR_OUT * (high - low), nan=-np.inf)


def _influential_rows(values: np.ndarray, excess: np.ndarray, icc: Callable[[np.ndarray], ICC]) -> np.ndarray:
    """Take far-out rows away, farthest first, up to the last whose going moves the ICC.

    Leaving out one row at a time would miss two errors that hide each other.
    """
    order = np.argsort(-excess, kind="stable")
    trail = [icc(values[order[gone:]]).value for gone in range((excess > 0).sum() + 1)]
    jumps = [gone for gone, (old, new) in enumerate(pairwise(trail), 1) if abs(new - old) >= INFLUENTIAL]
    return order[: max(jumps, default=0)]


def _overall(repetitions: list[Comparison], groups: np.ndarray) -> Comparison:
    influential = tuple(index for each in repetitions for index in each.influential)
    without = _mean([each.icc_without or each.icc for each in repetitions]) if influential else None
    iccs, rows = [each.icc for each in repetitions], np.unique(np.hstack([each.rows for each in repetitions]))
    mean = _average([(each.rows, icc_statistic(each.values)) for each in repetitions], rows, [1] * len(iccs))
    estimate = jackknife(mean, groups[rows], repetitions[0].values.shape[1])
    if np.isnan(_mean(iccs).value):
        estimate = dict.fromkeys(estimate, np.nan)
    robust = _robust(estimate, groups[rows], iccs)
    return Comparison("between", OVERALL, rows, np.empty(0), _mean(iccs), *robust, influential, without)


def _mean(iccs: list[ICC]) -> ICC:
    values, lows, highs, counts = np.array(iccs).T
    return ICC(float(values.mean()), float(lows.min()), float(highs.max()), int(counts.min()))
