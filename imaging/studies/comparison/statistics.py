"""Statistics that compare recipes: over seeds, over resampled groups, and within patients.

What is undefined is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import stats

from imaging.evaluation.intervals import Bootstrap, Estimate, Statistic, ratio

ROUNDING = 1e-6  # resampling works in float32


def over_seeds(values: Sequence[float]) -> dict[str, float]:
    """The mean and its standard error, of the `n` values that are known."""
    known = np.array(values, float)[np.isfinite(values)]
    return {
        "mean": known.mean() if len(known) else np.nan,
        "se": known.std(ddof=1) / np.sqrt(len(known)) if len(known) > 1 else np.nan,
        "n": len(known),
    }


class Anova:
    """One-way, with one sample of seeds for each recipe. Recipes with a single seed are left out."""

    def __init__(self, samples: Sequence[Sequence[float]]) -> None:
        self.samples = {
            place: np.array(sample)
            for place, sample in enumerate(samples)
            if len(sample) > 1 and np.isfinite(sample).all()
        }
        self.undefined = ""
        if len(self.samples) < 2:
            self.undefined = "it needs two recipes that each have a value for two or more seeds"
        elif all(np.ptp(sample) < 1e-9 for sample in self.samples.values()):
            self.undefined = "each recipe's seeds all scored the same, so there is no noise to test against"
        self.df_within = sum(len(sample) - 1 for sample in self.samples.values())

    def test(self) -> dict[str, float | str]:
        if self.undefined:
            return {"f": np.nan, "p": np.nan, "undefined": self.undefined}
        f, p = stats.f_oneway(*self.samples.values())
        return {"f": f, "p": p, "df_between": len(self.samples) - 1, "df_within": self.df_within}

    def tukey(self, first: int, second: int) -> dict[str, float]:
        """Tukey-Kramer for first minus second, corrected for all pairs.

        Not SciPy's tukey_hsd, which integrates for every pair: minutes for 50 recipes.
        """
        if self.undefined or not {first, second} <= self.samples.keys():
            return dict.fromkeys(("ci_low", "ci_high", "p"), np.nan)
        variance = sum(len(sample) * sample.var() for sample in self.samples.values()) / self.df_within
        a, b = self.samples[first], self.samples[second]
        difference, error = a.mean() - b.mean(), np.sqrt(variance / 2 * (1 / len(a) + 1 / len(b)))
        return {
            "ci_low": difference - self._critical * error,
            "ci_high": difference + self._critical * error,
            "p": stats.studentized_range.sf(abs(difference) / error, len(self.samples), self.df_within),
        }

    @cached_property
    def _critical(self) -> float:
        return stats.studentized_range.ppf(0.95, len(self.samples), self.df_within)


def resampled(recipes: Sequence[Sequence[Statistic]], weights: np.ndarray) -> np.ndarray:
    """(recipes, resamples): the mean over each recipe's seeds, all on the same draws."""
    return np.array([np.mean([seed(weights) for seed in seeds], 0, dtype=float) for seeds in recipes])


def percentile_interval(draws: np.ndarray) -> dict[str, float]:
    """None is given where resampling cannot move the value."""
    known = draws[np.isfinite(draws)]
    low, high = np.percentile(known, [2.5, 97.5]) if len(known) else (np.nan, np.nan)
    return (
        {"ci_low": low, "ci_high": high} if high - low > ROUNDING else {"ci_low": np.nan, "ci_high": np.nan}
    )


def corrected_for_picking(recipes: Sequence[Sequence[Statistic]], bootstrap: Bootstrap) -> Estimate:
    """Tsamardinos et al. (2018): pick the highest on each resample, and score it on the units not drawn."""
    drawn = resampled(recipes, bootstrap.weights)
    spared = resampled(recipes, (bootstrap.weights == 0).astype(np.float32))
    picked = drawn >= drawn.max(0) - ROUNDING  # ties share, or the order of the recipes would leak in
    scores = ratio((spared * picked).sum(0), picked.sum(0))
    return {"value": over_seeds(scores.tolist())["mean"], **percentile_interval(scores)}


def kendalls_w(scores: np.ndarray) -> float:
    """Concordance of (seeds, embryos) scores, corrected for ties."""
    centred = stats.rankdata(scores, axis=1) - (scores.shape[1] + 1) / 2
    # Ties shrink the ranks' own sum of squares by just the textbook correction.
    return float(ratio((centred.sum(0) ** 2).sum(), len(scores) * (centred**2).sum()))


def top_changes(scores: np.ndarray) -> float:
    """The chance that two of the seeds put different embryos first. A tie is settled by lot."""
    tops = scores == scores.max(1, keepdims=True)
    shares = tops / tops.sum(1, keepdims=True)
    return 1 - float(np.mean([first @ second for first, second in combinations(shares, 2)]))


@dataclass
class Patients:
    """Those who have several images."""

    images: list[np.ndarray]
    bootstrap: Bootstrap

    @classmethod
    def of(cls, names: np.ndarray, units: np.ndarray) -> "Patients | None":
        images = [found for name in np.unique(names) if len(found := np.flatnonzero(names == name)) > 1]
        return cls(images, Bootstrap(units[[found[0] for found in images]])) if images else None

    def stability(self, scores: np.ndarray) -> dict[str, Estimate]:
        """Means over patients, for (seeds, images) scores."""
        changes = np.array([top_changes(scores[:, found]) for found in self.images])
        return {
            "kendalls_w": self.bootstrap.mean(
                np.array([kendalls_w(scores[:, each]) for each in self.images])
            ),
            "top_changes": self.bootstrap.mean(changes),
            "top_ever_changes": self.bootstrap.proportion(changes > 0, np.ones(len(changes), bool)),
        }
