"""Intraclass correlations of single ratings, with F intervals (Shrout and Fleiss 1979) or jackknife ones."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from imaging.evaluation.jackknife import Statistic, jackknife

# Landis and Koch's bands, as Raes et al. (2023) word them.
BANDS = ("poor", "fair", "moderate", "good", "very good")
BAND_EDGES = (0.2, 0.4, 0.6, 0.8)


class ICC(NamedTuple):
    """An ICC with its F interval; NaN where undefined. Perfect agreement has no interval."""

    value: float
    ci_low: float
    ci_high: float
    n: int  # subjects used


class _Anova(NamedTuple):
    """Each field has shape (draws,). `n` and `k` are the effective numbers of subjects and raters."""

    subjects: np.ndarray  # mean squares
    raters: np.ndarray
    error: np.ndarray
    df_subjects: np.ndarray
    df_raters: np.ndarray
    df_error: np.ndarray
    n: np.ndarray
    k: np.ndarray

    def icc(self, f: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the ICC, or with a quantile of F, that confidence limit."""
        between = (self.subjects / f - self.error) / self.k
        return between / (between + (self.raters - self.error) / self.n + self.error)


def band(value: float) -> str:
    """Return the Landis-Koch word for an agreement coefficient; empty for NaN."""
    # Rounding keeps a computed 0.39999999999999997 in the band of 0.4.
    return "" if math.isnan(value) else BANDS[bisect_right(BAND_EDGES, round(value, 12))]


def icc_two_way(ratings: np.ndarray) -> ICC:
    """Return ICC(2,1), absolute agreement, of the rows of `ratings` (subjects, raters) without NaN."""
    return icc_f_interval(_complete(ratings))


def icc_one_way(ratings: np.ndarray) -> ICC:
    """Return ICC(1,1), for interchangeable ratings, of the rows of `ratings` without NaN."""
    return icc_f_interval(_complete(ratings), one_way=True)


def icc_f_interval(ratings: np.ndarray, one_way: bool = False) -> ICC:
    """Return the ICC of all `ratings` (subjects, raters; NaN where not rated) with its F interval.

    The interval assumes normal ratings of independent subjects, and is too narrow otherwise.
    """
    from scipy.special import fdtri  # slow to import

    if _is_degenerate(ratings):
        return ICC(math.nan, math.nan, math.nan, len(ratings))
    with np.errstate(all="ignore"):
        anova = _anova(ratings, np.ones((1, len(ratings))), one_way)
        value, freedom = anova.icc().item(), anova.df_error
        if not one_way:  # Satterthwaite's approximation
            a = anova.k * value * anova.raters
            b = (anova.n * (1 + (anova.k - 1) * value) - anova.k * value) * anova.error
            freedom = (a + b) ** 2 / (a**2 / anova.df_raters + b**2 / anova.df_error)
        low, high = anova.icc(fdtri(anova.df_subjects, freedom, [0.975, 0.025])).tolist()
    if not low < value < high:  # collapsed, or beside a negative estimate
        low = high = math.nan
    return ICC(value if math.isfinite(value) else math.nan, low, high, len(ratings))


def icc_jackknife(
    ratings: np.ndarray, groups: np.ndarray | None = None, one_way: bool = False
) -> dict[str, float]:
    """Return the ICC as `value`, `ci_low` and `ci_high`, for these raters on new subjects.

    The interval holds for skewed ratings and related subjects. `jackknife.why_no_interval` says when
    there is none.

    Args:
        ratings: Shape (subjects, raters), NaN where not rated. Each subject needs a rating.
        groups: The patient or donor of each subject, shape (subjects,).
        one_way: ICC(1,1) in place of ICC(2,1).
    """
    groups = np.arange(len(ratings)) if groups is None else groups
    return jackknife(icc_statistic(ratings, one_way), groups, ratings.shape[1])


def icc_statistic(ratings: np.ndarray, one_way: bool = False) -> Statistic:
    """Return the function from subject weights (draws, subjects) to the ICC of `ratings` (draws,)."""

    def statistic(weights: np.ndarray) -> np.ndarray:
        if _is_degenerate(ratings):
            return np.full(len(weights), np.nan)
        with np.errstate(all="ignore"):
            return _anova(ratings, weights, one_way).icc()

    return statistic


def _complete(ratings: np.ndarray) -> np.ndarray:
    return np.asarray(ratings, dtype=float)[~np.isnan(ratings).any(axis=1)]


def _is_degenerate(ratings: np.ndarray) -> bool:
    return bool(min(ratings.shape) < 2 or np.isinf(ratings).any() or np.nanmin(ratings) == np.nanmax(ratings))


def _anova(ratings: np.ndarray, weights: np.ndarray, one_way: bool) -> _Anova:
    """Henderson's method III, which is the usual analysis of variance where no rating is missing."""
    rated = 1.0 * ~np.isnan(ratings)
    counts, n = rated.sum(1), weights.sum(1)
    ratings = ratings / np.nanmax(np.abs(ratings))  # squares cannot overflow
    centred = np.nan_to_num(ratings - np.nanmedian(ratings))
    offsets = np.nan_to_num(ratings - np.nanmax(ratings, 1, keepdims=True))  # exactly 0 where raters agree
    offsets -= rated * (offsets.sum(1) / counts)[:, None]
    total, within, squares = weights @ counts, weights @ (offsets**2).sum(1), weights @ (centred**2).sum(1)
    if one_way:
        subjects = (squares - (weights @ centred.sum(1)) ** 2 / total - within) / (n - 1)
        error, k = within / (total - n), (total - weights @ counts**2 / total) / (n - 1)
        return _Anova(subjects, error, error, n - 1, 0 * n, total - n, n, k)
    # The normal equations of the raters' biases, with the subjects' effects eliminated.
    by_rater, sums = weights @ rated, weights @ offsets
    shared = np.stack([weights @ (rated * (column / counts)[:, None]) for column in rated.T], 1)
    sizes, axes = np.linalg.eigh(by_rater[:, None] * np.eye(rated.shape[1]) - shared)
    estimable = sizes > 1e-9 * sizes[:, -1:]
    raters = np.where(estimable, (sums[:, None] @ axes)[:, 0] ** 2 / sizes, 0).sum(1)
    error, present, df_raters = (within - raters).clip(0), (by_rater > 0).sum(1), estimable.sum(1)
    subjects = squares - np.nansum((weights @ centred) ** 2 / by_rater, 1) - error
    df_subjects, df_error = n - present + df_raters, total - n - df_raters
    return _Anova(
        *(subjects / df_subjects, raters / df_raters, error / df_error),
        *(df_subjects, df_raters, df_error),
        *((total - n) / df_raters, (total - present) / df_subjects),
    )
