"""Agreement between and within observers, and the single values that sway it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from imaging.evaluation.icc import ICC, icc_one_way, icc_two_way
from imaging.studies.agreement.ratings import Ratings

FAR_OUT = 3  # Tukey's outer fences, in interquartile ranges
INFLUENTIAL = 0.1  # a change in ICC of half a band
OVERALL = "overall"
OVERALL_INTERVAL = (
    "The overall ICC is the mean of the repetitions' ICCs. Its interval runs from their lowest to their "
    "highest 95% limit, as in Raes et al. (2023). It is not a 95% interval of the mean, and is usually wider."
)

Index = tuple[int, int, int]  # into `Ratings.values`


@dataclass(frozen=True)
class Comparison:
    kind: str  # between or within
    name: str
    icc: ICC
    influential: tuple[Index, ...]
    icc_without: ICC | None  # without the influential values, if there are any


def compare_observers(ratings: Ratings) -> list[Comparison]:
    """Every comparison that the study allows: each repetition, their mean, and each observer."""
    cells = np.arange(ratings.values.size).reshape(ratings.values.shape)
    between = [
        comparison
        for index, name in enumerate(ratings.repetitions)
        if (comparison := _compare(ratings, cells[:, :, index], icc_two_way, "between", f"repetition {name}"))
    ]
    within = [
        comparison
        for index, name in enumerate(ratings.observers)
        if (comparison := _compare(ratings, cells[:, index], icc_one_way, "within", f"observer {name}"))
    ]
    return between + ([_overall(between)] if len(between) > 1 else []) + within


def distribution(values: np.ndarray) -> dict[str, float]:
    values = values[~np.isnan(values)]
    quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) if values.size else np.full(5, np.nan)
    return {"n": values.size, **dict(zip(["min", "q1", "median", "q3", "max"], quantiles, strict=True))}


def _compare(
    ratings: Ratings, cells: np.ndarray, icc: Callable[[np.ndarray], ICC], kind: str, name: str
) -> Comparison | None:
    """`cells` is (subjects, raters), of flat indices into the ratings."""
    given = ~np.isnan(ratings.values.take(cells))
    # An observer who sat out a whole repetition would otherwise void every subject.
    took_part = given.any(axis=0)
    if took_part.sum() < 2:
        return None
    cells = cells[given[:, took_part].all(axis=1)][:, took_part]
    values = ratings.values.take(cells)
    excess = _beyond_fences(values)
    rows = _influential_rows(values, excess.max(axis=1), icc)
    culprits = np.unravel_index(cells[rows, excess[rows].argmax(axis=1)], ratings.values.shape)
    without = icc(np.delete(values, rows, axis=0)) if rows.size else None
    return Comparison(kind, name, icc(values), tuple(zip(*culprits, strict=True)), without)


def _beyond_fences(values: np.ndarray) -> np.ndarray:
    """How far outside the fences each value lies; negative inside."""
    if not values.size:
        return values
    # Of the distinct values, or a Likert scale with one common score would have fences of no width.
    low, high = np.quantile(np.unique(values), [0.25, 0.75], method="nearest")
    return np.maximum(low - values, values - high) - FAR_OUT * (high - low)


def _influential_rows(values: np.ndarray, excess: np.ndarray, icc: Callable[[np.ndarray], ICC]) -> np.ndarray:
    """Takes far-out rows away, farthest first, up to the last whose going moves the ICC.

    Leaving out one row at a time would miss two errors that hide each other.
    """
    order = np.argsort(-excess, kind="stable")
    trail = [icc(values[order[gone:]]).value for gone in range((excess > 0).sum() + 1)]
    jumps = [gone for gone, (old, new) in enumerate(pairwise(trail), 1) if abs(new - old) >= INFLUENTIAL]
    return order[: max(jumps, default=0)]


def _overall(repetitions: list[Comparison]) -> Comparison:
    influential = tuple(index for each in repetitions for index in each.influential)
    without = _mean([each.icc_without or each.icc for each in repetitions]) if influential else None
    return Comparison("between", OVERALL, _mean([each.icc for each in repetitions]), influential, without)


def _mean(iccs: list[ICC]) -> ICC:
    values, lows, highs, counts = np.array(iccs).T
    return ICC(float(values.mean()), float(lows.min()), float(highs.max()), int(counts.min()))
