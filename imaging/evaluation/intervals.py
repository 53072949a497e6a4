"""95% confidence intervals that allow for groups of related rows, such as the images of one patient.

docs/statistics.md describes the methods and their measured coverage.
"""

from collections.abc import Callable

import numpy as np

Estimate = dict[str, float]  # value, ci_low, ci_high; NaN where undefined
Bounds = tuple[float, float]  # of a statistic's possible values
UNBOUNDED, POSITIVE, UNIT, SIGNED = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0), (-1.0, 1.0)
MIN_GROUPS = 4
# Each fold trains the other folds' models, so cross-validated errors are correlated (Bates et al., 2024).
CROSS_VALIDATION_VARIANCE = 1.3


def clopper_pearson(successes: float, trials: float) -> tuple[float, float]:
    """Return the exact binomial limits. The counts may be fractional."""
    from scipy.special import betaincinv  # slow to import, and predict needs none

    if not trials:
        return np.nan, np.nan
    low = betaincinv(successes, trials - successes + 1, 0.025) if successes else 0.0
    high = betaincinv(successes + 1, trials - successes, 0.975) if successes < trials else 1.0
    return float(low), float(high)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, giving NaN without a warning where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def no_interval(value: float) -> Estimate:
    """Return an estimate without limits."""
    return {"value": float(value), "ci_low": np.nan, "ci_high": np.nan}


def within_binomial(estimate: Estimate, size: float) -> Estimate:
    """Return the estimate with limits no wider than those of a proportion of `size` rows.

    No mean of values from 0 to 1 varies more than that, but one outlier can send the skewed limit far beyond.
    """
    if not (0 <= estimate["value"] <= 1 and np.isfinite(estimate["ci_low"])):
        return estimate
    low, high = clopper_pearson(estimate["value"] * size, size)
    return estimate | {"ci_low": max(estimate["ci_low"], low), "ci_high": min(estimate["ci_high"], high)}


class Jackknife:
    """Intervals from leaving out one group at a time.

    A statistic is passed as its *replicates*, shape (1 + groups,): its value on all rows, then without each
    group. `sums` and `means` give replicates, and arithmetic on replicates gives those of the result, so a
    paired difference is a subtraction.

    Args:
        groups: each row's group, shape (rows,).
        folds: each row's fold, if the rows were scored by cross-validation.
    """

    def __init__(self, groups: np.ndarray, folds: np.ndarray | None = None) -> None:
        names, self.groups = np.unique(groups, return_inverse=True)
        self.count = len(names)
        self.folds = np.unique(np.zeros(len(groups)) if folds is None else folds, return_inverse=True)[1]
        self.inflation = CROSS_VALIDATION_VARIANCE if self.folds.any() else 1.0

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, ...) values within each group, to shape (groups, ...)."""
        totals = np.zeros((self.count, *values.shape[1:]))
        np.add.at(totals, self.groups, values.astype(float))
        return totals

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Return the replicates of the sum of (rows, ...) values, shape (1 + groups, ...)."""
        totals = self.totals(values)
        whole = totals.sum(0, keepdims=True)
        return np.concatenate([whole, whole - totals])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the replicates of the mean of (rows, ...) values, leaving out NaN."""
        known = np.isfinite(values)
        return ratio(self.sums(np.where(known, values, 0)), self.sums(known))

    def replicates(self, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the replicates of a function from (k, rows) weights to (k,) values. This is the slow way."""
        chunks = np.array_split(np.arange(-1, self.count), 1 + self.count // 100)
        return np.concatenate([statistic(1.0 * (self.groups != left_out[:, None])) for left_out in chunks])

    def effective_groups(self, among: np.ndarray) -> float:
        """Return Kish's number of equal groups that the rows in the mask `among` are worth."""
        sizes = self.totals(among)
        return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0

    def variance(self, replicates: np.ndarray) -> float:
        """Return the jackknife variance of a statistic."""
        return float((self.count - 1) * replicates[1:].var())

    def estimate(
        self,
        replicates: np.ndarray,
        bounds: Bounds = UNBOUNDED,
        among: np.ndarray | None = None,
        extra_variance: float = 0.0,
    ) -> Estimate:
        """Return a statistic with its jackknife t interval, widened for skew.

        The interval is formed on the log scale for one finite bound, and on the logit scale for two. There
        is none for fewer than `MIN_GROUPS` groups, or where no group moves the value.

        Args:
            replicates: shape (1 + groups,).
            bounds: the statistic's possible values.
            among: a mask of the rows that it depends on, if not all.
            extra_variance: added to the jackknife's.
        """
        from scipy.special import stdtrit

        value = float(replicates[0])
        among = np.ones(len(self.groups), bool) if among is None else among
        present = self.totals(among) > 0
        count, left_out = int(present.sum()), replicates[1:][present]
        if count < MIN_GROUPS or not np.isfinite(replicates).all():
            return no_interval(value)
        influence = left_out.mean() - left_out
        error = np.sqrt(self.inflation * (influence @ influence) * (count - 1) / count + extra_variance)
        if error <= 1e-9 * max(1, abs(value)):
            return no_interval(value)
        t = stdtrit(max(self.effective_groups(among), MIN_GROUPS) - 1, 0.975)
        skew = (influence**3).sum() * (count - 1) ** 2 / (count * (count - 2)) / error**3
        low, high = min(-t, _hall(t, skew)), max(t, _hall(-t, skew))
        return {
            "value": value,
            "ci_low": _step(value, low * error, bounds),
            "ci_high": _step(value, high * error, bounds),
        }

    def mean(self, values: np.ndarray, bounds: Bounds = UNBOUNDED, models_vary: bool = False) -> Estimate:
        """Return the mean of (rows,) values with its interval, leaving out NaN.

        With `models_vary`, a cross-validated interval also covers the differences between the folds' models.
        """
        extra = self._between_folds(values) if models_vary else 0.0
        estimate = self.estimate(self.means(values), bounds, np.isfinite(values), extra)
        size = self.effective_groups(np.isfinite(values)) / self.inflation
        return within_binomial(estimate, size) if bounds == UNIT else estimate

    def proportion(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate:
        """Return the share of `hits` in the mask `among`, with its `count` and `total`.

        The interval is Clopper-Pearson's at the effective sample size (Korn and Graubard, 1998), which is
        the number of rows if no group has two, and the number of groups if all rows agree.
        """
        among = np.ones(len(hits), bool) if among is None else among
        count, total = int((hits & among).sum()), int(among.sum())
        value = count / total if total else np.nan
        size = self.effective_size(hits, among)
        low, high = clopper_pearson(value * size, size)
        return {"value": value, "ci_low": low, "ci_high": high, "count": count, "total": total}

    def effective_size(self, hits: np.ndarray, among: np.ndarray) -> float:
        """Return how many independent rows a proportion is worth: 0 if several rows share one group."""
        from scipy.special import stdtrit

        total, groups = int(among.sum()), self.effective_groups(among)
        if np.isclose(groups, total):
            return total / self.inflation
        if groups == 1:
            return 0
        replicates = self.means(np.where(among, hits, np.nan))
        binomial = total * replicates[0] * (1 - replicates[0])
        # Few misses say little about how they cluster, so one more counts as fully clustered.
        design_effect = (total**2 * self.variance(replicates) + total / groups) / (binomial + 1)
        few_groups = (stdtrit(groups - 1, 0.975) / stdtrit(total - 1, 0.975)) ** 2
        size = max(total / (design_effect * few_groups * self.inflation), groups)
        return min(size, total / self.inflation)

    def _between_folds(self, values: np.ndarray) -> float:
        """Return the variance that a mean of (rows,) values gains if another model is trained.

        It is estimated from how much more the folds' means differ than their groups explain.
        """
        from scipy.special import stdtrit

        known = np.isfinite(values)
        folds = np.unique(self.folds[known])
        if len(folds) < 2:
            return 0.0
        means = [values[known & (self.folds == fold)].mean() for fold in folds]
        residuals = np.where(known, values, 0)
        for fold, mean in zip(folds, means, strict=True):
            residuals[known & (self.folds == fold)] -= mean
        spare = max(int(np.count_nonzero(self.totals(known))) - len(folds), 1)
        within = (self.totals(residuals) ** 2).sum() * (spare + len(folds)) / spare / known.sum() ** 2
        # A few folds show this poorly, so only half of what the groups explain is taken off.
        few_folds = (stdtrit(len(folds) - 1, 0.975) / stdtrit(spare + len(folds) - 1, 0.975)) ** 2
        return max(np.var(means, ddof=1) - len(folds) * within / 2, 0) * (1 + 1 / len(folds)) * few_folds


def _hall(quantile: float, skew: float) -> float:
    """Return the limit, in standard errors, by Hall's (1992) transformation for a skewed statistic."""
    if abs(skew) < 1e-6:
        return -quantile
    return 3 / skew * (1 - np.cbrt(1 + skew * (quantile - skew / 6)))


def _step(value: float, distance: float, bounds: Bounds) -> float:
    """Move `value` by `distance` on the scale that keeps it within `bounds`."""
    from scipy.special import expit, logit

    low, high = bounds
    if not low < value < high or bounds == UNBOUNDED:
        return float(np.clip(value + distance, low, high))
    if high == np.inf:
        return float(low + (value - low) * np.exp(distance / (value - low)))
    share = (value - low) / (high - low)
    return float(low + (high - low) * expit(logit(share) + distance / (high - low) / (share * (1 - share))))
