"""Conditional correlations: those of two variables' residuals from regressions on the same others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from imaging.clinical.graph.regression import EXACT, Basis, Regression, regress
from imaging.clinical.graph.sample import MIN_ROWS, Nodes, Sample
from imaging.clinical.graph.settings import IndependenceSettings

MIN_U_SHAPE = 0.1  # in a large table, an interaction that the regressions lack can give a weaker one


class Hypothesis(NamedTuple):
    """That variables `a` and `b` are independent, given some others."""

    a: int
    b: int
    given: Nodes


@dataclass(frozen=True, slots=True)
class PartialCorrelation:
    """The result of one test of conditional independence."""

    r: float
    p: float
    n: int
    independent: bool
    se: float = 0.0  # of r
    u_shaped: bool = False  # r is with one variable's quadratic term, as the plain correlation shows nothing


def correlate(
    first: np.ndarray,
    second: np.ndarray,
    groups: np.ndarray | None,
    robust: bool,
    ddof: np.ndarray | int = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return r, its two-sided P and its standard error along the last axis. `ddof` counts fitted slopes.

    Pearson's P is too small where both residuals spread more in the same rows, as counts and hormones do,
    or where rows are related. The robust P takes the error from each row's influence on r, summed by group,
    and is never below Pearson's.
    """
    count = first.shape[-1]
    first, second = first - first.mean(-1, keepdims=True), second - second.mean(-1, keepdims=True)
    for each in (first, second):
        each /= np.sqrt(np.vecdot(each, each)).clip(1e-30)[..., None]
    r = np.vecdot(first, second).clip(-1, 1)
    freedom = np.maximum(count - 2 - ddof, 1)
    variance = (1 - r**2) / freedom
    if robust:
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            starts = np.flatnonzero(np.diff(groups[order], prepend=-1))

            def by_group(values: np.ndarray) -> np.ndarray:
                return np.add.reduceat(values[..., order], starts, -1)

            # The design effect, from both intraclass correlations. It holds up the error of skewed values.
            mates = np.sum(by_group(np.ones(count)) ** 2) / count - 1
            shared = [((by_group(each) ** 2).sum(-1) - 1).clip(0) for each in (first, second)]
            variance = variance * (1 + shared[0] * shared[1] / max(mates, 1e-9))
        influence = first * second
        # In place, because the simulations spend most of their time here.
        first *= first
        first += np.square(second, out=second)
        influence -= first * (r[..., None] / 2)
        if groups is not None:
            influence = by_group(influence) / (1 - by_group(first / 2)).clip(1e-6)
        variance = np.maximum(variance, np.vecdot(influence, influence) * count / freedom)
        freedom = np.minimum(freedom, max(influence.shape[-1] - 1, 1))
    error = np.sqrt(np.maximum(variance, 1e-30))
    return r, 2 * stdtr(freedom, -np.abs(r) / error), error


def quadratic_term(x: np.ndarray) -> np.ndarray:
    """Return the part of x², shape (rows,), that is uncorrelated with x."""
    x = x - x.mean()
    return x**2 - x * (x @ x**2) / max(x @ x, 1e-300)


def hypotheses(sample: Sample, within_tiers: bool = True) -> Iterator[Hypothesis]:
    """Yield every pair, given every set of the others; `within_tiers`, of those not later than both."""
    nodes, tiers = range(len(sample.names)), sample.tiers
    for a, b in combinations(nodes, 2):
        latest = max(tiers[a], tiers[b]) if within_tiers else max(tiers)
        others = [node for node in nodes if node not in (a, b) and tiers[node] <= latest]
        for size in range(len(others) + 1):
            for given in combinations(others, size):
                if sample.recorded((a, b, *given)).isdisjoint((a, b, *given)):
                    yield Hypothesis(a, b, frozenset(given))


class IndependenceTester:
    """Tests conditional independence in one sample, each on the rows that have all of its variables."""

    def __init__(self, sample: Sample, settings: IndependenceSettings) -> None:
        self.sample, self.settings = sample, settings
        self.regression, self._result = cache(self._regress), cache(self._measure)
        self._rows, self._basis = cache(sample.rows), cache(self._new_basis)
        self._residuals = lru_cache(max(16, 20_000_000 // len(sample.values)))(self._own_residuals)
        self._u_shapes: set[tuple[int, int]] = set()  # (x, y), where y is U-shaped in x

    def hypothesis(self, a: int, b: int, given: Nodes) -> Hypothesis:
        """Return the canonical form, in which an indicator is not a regressor where it selects the rows."""
        return Hypothesis(min(a, b), max(a, b), given - self.sample.recorded((a, b, *given)))

    def test(self, a: int, b: int, given: Nodes) -> PartialCorrelation | None:
        """Return the test, or None where the rows are too few or `given` determines `a` or `b`."""
        return self._result(self.hypothesis(a, b, given))

    def residuals(self, a: int, b: int, given: Nodes) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals of `a` and of `b` on `given`, each of shape (rows,)."""
        recorded = self.sample.recorded((a, b, *given))
        return self._residuals(a, given - recorded, recorded), self._residuals(b, given - recorded, recorded)

    def held_out(self, hypothesis: Hypothesis, other: Sample) -> PartialCorrelation | None:
        """Return the test on other rows, with the regressions fitted on these."""
        a, b, given = hypothesis
        recorded = other.recorded((a, b, *given))
        rows = other.rows(recorded)
        if self._result(hypothesis) is None or rows.sum() < MIN_ROWS:
            return None
        values = other.values[rows]
        first, second = (
            values[:, node] - self.regression(node, given, recorded).predict(values) for node in (a, b)
        )
        groups = None if other.groups is None else other.groups[rows]
        return self._judge(hypothesis, values, (first, second), groups, 0)

    def add_u_shapes(self, independent: Sequence[Hypothesis]) -> bool:
        """Look for U shapes among these uncorrelated pairs, and return whether any is new.

        Every later test of such a pair also tries the quadratic term. The P is Bonferroni-corrected.
        """
        known, rule = len(self._u_shapes), self.settings
        for a, b, given in independent:
            rows = self._rows(self.sample.recorded((a, b, *given)))
            groups = None if self.sample.groups is None else self.sample.groups[rows]
            for x, y, residuals in zip((b, a), (a, b), self.residuals(a, b, given), strict=True):
                if len(np.unique(values := self.sample.values[rows, x])) > 2:
                    r, p, _ = correlate(quadratic_term(values), residuals, groups, True)
                    if abs(r) >= max(rule.threshold, MIN_U_SHAPE) and p * 2 * len(independent) < rule.alpha:
                        self._u_shapes.add((x, y))
        if found := len(self._u_shapes) > known:
            self._result.cache_clear()
        return found

    def can_fit(self, node: int, recorded: Nodes) -> bool:
        """Return whether enough rows have the `recorded` variables, and `node` varies in them."""
        return self._rows(recorded).sum() >= MIN_ROWS and self._basis(recorded).highest[node] > 0

    def _new_basis(self, recorded: Nodes) -> Basis:
        # A column that still has gaps in these rows is never used with them.
        return Basis(np.nan_to_num(self.sample.values[self._rows(recorded)]))

    def _regress(self, node: int, given: Nodes, recorded: Nodes, lowest: int = 0) -> Regression:
        basis, inputs = self._basis(recorded), sorted(given)
        return regress(basis, node, inputs, basis.allowed(inputs, lowest))

    def _own_residuals(self, node: int, given: Nodes, recorded: Nodes) -> np.ndarray:
        return self._basis(recorded).values[:, node] - self.regression(node, given, recorded).predict()

    def _measure(self, hypothesis: Hypothesis) -> PartialCorrelation | None:
        a, b, given = hypothesis
        recorded = self.sample.recorded((a, b, *given))
        if not (self.can_fit(a, recorded) and self.can_fit(b, recorded)):
            return None
        first, second = self.residuals(a, b, given)
        sd = self._basis(recorded).sd
        if min(first @ first / sd[a] ** 2, second @ second / sd[b] ** 2) < EXACT * len(first):
            return None
        ddof = max(sum(self.regression(node, given, recorded).orders) for node in (a, b))
        groups = None if self.sample.groups is None else self.sample.groups[self._rows(recorded)]
        return self._judge(hypothesis, self._basis(recorded).values, (first, second), groups, ddof)

    def _judge(
        self,
        hypothesis: Hypothesis,
        values: np.ndarray,
        residuals: tuple[np.ndarray, np.ndarray],
        groups: np.ndarray | None,
        ddof: int,
    ) -> PartialCorrelation:
        (a, b, _), result = hypothesis, self._correlation(*residuals, groups, ddof)
        for x, y, own in zip((b, a), (a, b), residuals, strict=True):
            if result.independent and (x, y) in self._u_shapes:
                bent = self._correlation(quadratic_term(values[:, x]), own, groups, ddof)
                result = result if bent.independent else replace(bent, u_shaped=True)
        return result

    def _correlation(
        self, first: np.ndarray, second: np.ndarray, groups: np.ndarray | None, ddof: int
    ) -> PartialCorrelation:
        rule = self.settings
        r, p, se = map(float, correlate(first, second, groups, rule.errors == "robust", ddof))
        return PartialCorrelation(r, p, len(first), p >= rule.alpha or abs(r) < rule.threshold, se)
