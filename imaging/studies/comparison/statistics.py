"""Statistics that compare recipes: over seeds, over groups of images, and within patients.

What is undefined is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from imaging.evaluation.intervals import MIN_GROUPS, UNIT, Estimate, Jackknife, no_interval, ratio
from imaging.evaluation.scorecard import Measure

ALPHA = 0.05
RESAMPLES = 1000
ROUNDING = 1e-9
NO_TEST = dict.fromkeys(("ci_low", "ci_high", "p"), np.nan)


def over_seeds(values: Sequence[float]) -> dict[str, float]:
    """Return the `mean` and its standard error `se`, of the `n` values that are not NaN."""
    known = np.array(values, float)[np.isfinite(values)]
    return {
        "mean": known.mean() if len(known) else np.nan,
        "se": known.std(ddof=1) / np.sqrt(len(known)) if len(known) > 1 else np.nan,
        "n": len(known),
    }


class SeedTests:
    """Tests on one sample of seeds for each recipe. Recipes with a single seed are left out.

    Pairs are named by their places in `samples`. SciPy's tukey_hsd is not used, since it integrates for
    every pair: minutes for 50 recipes.
    """

    def __init__(self, samples: Sequence[Sequence[float]]) -> None:
        self.samples = {
            place: np.array(sample)
            for place, sample in enumerate(samples)
            if len(sample) > 1 and np.isfinite(sample).all()
        }
        self.constant = {place for place, sample in self.samples.items() if np.ptp(sample) < ROUNDING}
        self.undefined = ""
        if len(self.samples) < 2:
            self.undefined = "it needs two recipes that each have a value for two or more seeds"
        elif self.constant == self.samples.keys():
            self.undefined = "each recipe's seeds all scored the same, so there is no noise to test against"
        self.df_within = sum(len(sample) - 1 for sample in self.samples.values())

    def anova(self) -> dict[str, Any]:
        """Return the one-way ANOVA that assumes equal variances, or why it is `undefined`."""
        if self.undefined:
            return {"f": np.nan, "p": np.nan, "undefined": self.undefined}
        f, p = stats.f_oneway(*self.samples.values())
        return {"f": f, "p": p, "df_between": len(self.samples) - 1, "df_within": self.df_within}

    def welch(self) -> dict[str, Any]:
        """Return Welch's ANOVA, or why it is `undefined`. With `too_few_seeds` its P is too small."""
        from statsmodels.stats.oneway import anova_oneway  # slow to import

        if self.undefined or self.constant:
            return {"f": np.nan, "p": np.nan, "undefined": self.undefined or "one recipe's seeds all tie"}
        test = anova_oneway(list(self.samples.values()), use_var="unequal")
        return {
            "f": test.statistic,
            "p": test.pvalue,
            "df_between": len(self.samples) - 1,
            "df_within": test.df[1],
            "too_few_seeds": min(map(len, self.samples.values())) < len(self.samples) - 1,
        }

    def tukey(self, first: int, second: int) -> dict[str, float]:
        """Return Tukey-Kramer's limits and P for first minus second, corrected for all pairs."""
        if self.undefined or not {first, second} <= self.samples.keys():
            return NO_TEST
        variance = sum(len(sample) * sample.var() for sample in self.samples.values()) / self.df_within
        a, b = self.samples[first], self.samples[second]
        return self._range_test(a.mean() - b.mean(), variance * (1 / len(a) + 1 / len(b)), self.df_within)

    def games_howell(self, first: int, second: int) -> dict[str, float]:
        """Return the same as `tukey`, without assuming equal variances."""
        return self._range_test(*pair) if (pair := self._welch_pair(first, second)) else NO_TEST

    def bonferroni(self, first: int, second: int) -> float:
        """Return the P of Welch's t-test, multiplied by the number of pairs."""
        if not (pair := self._welch_pair(first, second)):
            return np.nan
        (difference, variance, df), count = pair, len(self.samples)
        return min(1.0, count * (count - 1) * stats.t.sf(abs(difference) / np.sqrt(variance), df))

    def _welch_pair(self, first: int, second: int) -> tuple[float, float, float] | None:
        """Return the difference, its variance and its degrees of freedom."""
        if not {first, second} <= self.samples.keys() or {first, second} <= self.constant:
            return None
        a, b = self.samples[first], self.samples[second]
        u, v = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
        return a.mean() - b.mean(), u + v, (u + v) ** 2 / (u**2 / (len(a) - 1) + v**2 / (len(b) - 1))

    def _range_test(self, difference: float, variance: float, df: float) -> dict[str, float]:
        error, count = np.sqrt(variance / 2), len(self.samples)
        margin = _critical_range(count, round(df, 2)) * error
        p = stats.studentized_range.sf(abs(difference) / error, count, df)
        return {"ci_low": difference - margin, "ci_high": difference + margin, "p": p}


@cache
def _critical_range(count: int, df: float) -> float:
    return stats.studentized_range.ppf(1 - ALPHA, count, df)


def paired_difference(
    tests: SeedTests, first: int, second: int, measures: Sequence[Measure], jackknife: Jackknife
) -> dict[str, Any]:
    """Return first minus second with its interval over images, the tests over seeds, and the `verdict`.

    `measures` has each recipe's mean over its seeds. A "clear" difference exceeds both kinds of noise.
    """
    a, b = measures[first], measures[second]
    estimate = jackknife.estimate(a.replicates - b.replicates, among=a.among)
    games_howell = tests.games_howell(first, second)
    # Games-Howell alone fires too often with many recipes and few seeds.
    p = np.maximum(games_howell["p"], tests.bonferroni(first, second))
    if not (estimate["ci_low"] > 0 or estimate["ci_high"] < 0) or p >= ALPHA:
        verdict = "not clear"
    else:
        verdict = "clear" if {first, second} <= tests.samples.keys() else "needs more seeds"
    over_seeds = {"tukey": tests.tukey(first, second), "games_howell": games_howell, "p_seeds": p}
    return estimate | over_seeds | {"verdict": verdict}


def corrected_for_picking(measures: Sequence[Measure], jackknife: Jackknife) -> Estimate:
    """Return what the best recipe scores on new images, by bootstrap bias correction (Tsamardinos, 2018).

    Each resample of groups picks its own best recipe, which is scored on the groups not drawn. A group's
    score is its jackknife pseudo-value, which exists for any measure. The interval is the leader's own,
    moved by the correction, with half of the correction as a further standard error.
    """
    replicates = np.array([measure.replicates for measure in measures])
    count, sign = jackknife.count, 1 if measures[0].higher_is_better else -1
    if count < MIN_GROUPS or not np.isfinite(replicates).all():
        return no_interval(np.nan)
    scores = replicates[:, :1] + (count - 1) * (replicates[:, 1:].mean(1, keepdims=True) - replicates[:, 1:])
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES).T
    draws = draws[:, (draws == 0).any(0)]
    drawn, spared = sign * scores @ draws / count, scores @ (draws == 0) / (draws == 0).sum(0)
    picked = drawn >= drawn.max(0) - ROUNDING  # ties share, or the order of the recipes would leak in
    leader = measures[int(np.argmax(sign * replicates[:, 0]))]
    value = np.clip(((spared * picked).sum(0) / picked.sum(0)).mean(), *leader.bounds)
    shift = value - leader.replicates[0]
    return jackknife.estimate(leader.replicates + shift, leader.bounds, leader.among, (shift / 2) ** 2)


def kendalls_w(scores: np.ndarray) -> float:
    """Return the concordance of (seeds, embryos) scores, corrected for ties."""
    centred = stats.rankdata(scores, axis=1) - (scores.shape[1] + 1) / 2
    # Ties shrink the ranks' own sum of squares by just the textbook correction.
    return float(ratio((centred.sum(0) ** 2).sum(), len(scores) * (centred**2).sum()))


def top_changes(scores: np.ndarray) -> float:
    """Return the chance that two of the seeds put different embryos first. A tie is settled by lot."""
    tops = scores == scores.max(1, keepdims=True)
    shares = tops / tops.sum(1, keepdims=True)
    return 1 - float(np.mean([first @ second for first, second in combinations(shares, 2)]))


@dataclass
class Patients:
    """The patients who have several images."""

    images: list[np.ndarray]  # each one's rows
    jackknife: Jackknife

    @classmethod
    def of(cls, names: np.ndarray, units: np.ndarray) -> Patients | None:
        """Return them, given each image's patient and group, or None if there are none."""
        images = [found for name in np.unique(names) if len(found := np.flatnonzero(names == name)) > 1]
        return cls(images, Jackknife(units[[found[0] for found in images]])) if images else None

    def stability(self, scores: np.ndarray) -> dict[str, Estimate]:
        """Return the means over patients of how well (seeds, images) scores agree on their order."""
        concordances = np.array([kendalls_w(scores[:, found]) for found in self.images])
        changes = np.array([top_changes(scores[:, found]) for found in self.images])
        return {
            "kendalls_w": self.jackknife.mean(concordances, UNIT),
            "top_changes": self.jackknife.mean(changes, UNIT),
            "top_ever_changes": self.jackknife.proportion(changes > 0),
        }
