"""Additive polynomial regression, Gaussian or logistic, with orders chosen by Bayesian evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg.lapack import dposv
from scipy.special import expit, log_expit

from imaging.clinical.graph.evidence import Orders, Posterior, choose_orders, laplace, maximise

MAX_ORDER = 9
EXACT = 1e-9  # a share of variance left that is only rounding


class Basis:
    """An intercept and Chebyshev series in the z-scores of each column of a table."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.low, self.high = values.min(0), values.max(0)
        self.mean, self.sd = values.mean(0), np.where(self.high > self.low, values.std(0), 1.0)
        # A higher order than this would only repeat the lower ones.
        self.highest = [min(MAX_ORDER, len(np.unique(column)) - 1) for column in values.T]

    def expand(self, values: np.ndarray, inputs: Sequence[int], orders: Sequence[int]) -> np.ndarray:
        """Return the (rows, terms) design matrix, held level outside the data, where polynomials diverge."""
        terms = [np.ones((1, len(values)))]
        for index, order in zip(inputs, orders, strict=True):
            inside = values[:, index].clip(self.low[index], self.high[index])
            terms.append(chebvander((inside - self.mean[index]) / self.sd[index], order).T[1:])
        return np.concatenate(terms).T

    @cached_property
    def terms(self) -> np.ndarray:
        """The design matrix of all columns at the highest order, shape (rows, terms)."""
        count = len(self.highest)
        return self.expand(self.values, range(count), [MAX_ORDER] * count)

    @cached_property
    def gram(self) -> np.ndarray:
        """X'X of `terms`."""
        return self.terms.T @ self.terms

    @staticmethod
    def positions(inputs: Sequence[int], orders: Sequence[int]) -> np.ndarray:
        """Return which of `terms` a model uses."""
        pairs = zip(inputs, orders, strict=True)
        return np.array([0, *(1 + MAX_ORDER * index + k for index, order in pairs for k in range(order))])

    def allowed(self, inputs: Sequence[int], lowest: int = 0) -> list[range]:
        """Return the orders that each input can have."""
        return [range(min(lowest, self.highest[index]), self.highest[index] + 1) for index in inputs]


@dataclass(frozen=True)
class Regression:
    """A fitted regression on some columns of a `Basis`."""

    basis: Basis
    inputs: tuple[int, ...]
    orders: Orders
    posterior: Posterior
    logistic: bool
    offset: float = 0.0  # with `scale`, takes the model's output to the response's units
    scale: float = 1.0

    def predict(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return the expected response for (rows, columns) values; by default for the fitted rows."""
        terms = self._terms(values)
        return self._in_units(terms @ self.posterior.mode[: terms.shape[1]])

    def band(self, values: np.ndarray, covariance: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return 95% limits of the expected response, by default from the posterior's covariance."""
        terms = self._terms(values)
        size, covariance = terms.shape[1], self.posterior.covariance if covariance is None else covariance
        centre = terms @ self.posterior.mode[:size]
        error = 1.96 * np.sqrt((terms @ covariance[:size, :size] * terms).sum(1).clip(0))
        return self._in_units(centre - error), self._in_units(centre + error)

    def robust_covariance(self, response: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """Return the coefficients' sandwich (HC3) covariance, for unequal spread and related rows."""
        terms, mean = self._terms(None), (self.predict() - self.offset) / self.scale
        weights = mean * (1 - mean) if self.logistic else np.ones(len(mean))
        residuals = (response - self.offset) / self.scale - mean
        influences = group_influences(terms, residuals, clusters, weights)
        return influences @ influences.T

    def _terms(self, values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return self.basis.terms[:, Basis.positions(self.inputs, self.orders)]
        return self.basis.expand(values, self.inputs, self.orders)

    def _in_units(self, linear: np.ndarray) -> np.ndarray:
        return self.offset + self.scale * (expit(linear) if self.logistic else linear)


def group_influences(
    terms: np.ndarray, residuals: np.ndarray, clusters: np.ndarray, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return each group's influence on each coefficient, shape (terms, groups), corrected for leverage.

    statsmodels corrects for leverage (HC3) or for groups, but not for both.
    """
    root = np.sqrt(np.maximum(weights, 1e-12))
    inverse = np.linalg.pinv((terms.T * root).T) / root
    leverage = (terms * inverse.T).sum(1) * weights
    groups = np.unique(clusters, return_inverse=True)[1]
    return np.array([np.bincount(groups, each) for each in inverse * residuals / (1 - leverage).clip(1e-6)])


def regress(
    basis: Basis, response: int, inputs: Sequence[int], allowed: Sequence[range] | None = None
) -> Regression:
    """Return the regression of one column on others; logistic if it has two values."""
    low, high = basis.low[response], basis.high[response]
    allowed = basis.allowed(inputs) if allowed is None else allowed
    if basis.highest[response] == 1:
        fit = _logistic(basis, inputs, allowed, basis.values[:, response] == high)
        return Regression(basis, tuple(inputs), *fit, True, low, high - low)
    target = Basis.positions([response], [1])[1]  # the first-order term is the z-score

    def gaussian(orders: Orders) -> Posterior:
        used = Basis.positions(inputs, orders)
        rows = basis.gram.take(used, 0)
        return _gaussian(rows.take(used, 1), rows[:, target], len(basis.values))

    fit = choose_orders(gaussian, allowed)
    return Regression(basis, tuple(inputs), *fit, False, basis.mean[response], basis.sd[response])


def regress_binomial(
    basis: Basis, inputs: Sequence[int], successes: np.ndarray, trials: np.ndarray
) -> Regression:
    """Return the logistic regression of the chance of success in each trial."""
    fit = _logistic(basis, inputs, basis.allowed(inputs), successes, trials)
    return Regression(basis, tuple(inputs), *fit, True)


def _gaussian(gram: np.ndarray, moments: np.ndarray, count: int) -> Posterior:
    """Fit from X'X and X'y of a z-scored y, so that the rows cost nothing. log σ comes last."""
    size, log_sigma = len(gram), 0.0
    identity = np.eye(size)
    for _ in range(200):
        beta = math.exp(-2 * log_sigma)
        _, weights, failed = dposv(gram + identity / beta, moments)
        if failed:
            raise np.linalg.LinAlgError("The terms are collinear.")
        # At this solution X'r = w / β.
        squares = max(count - weights @ moments - weights @ weights / beta, EXACT * count)
        before = log_sigma
        for _ in range(3):
            log_sigma = math.log(squares / max(count + log_sigma, 1)) / 2
        if abs(log_sigma - before) < 1e-6:
            break
    precision = np.empty((size + 1, size + 1))
    precision[:size, :size] = beta * gram + identity
    precision[size, :size] = precision[:size, size] = 2 * weights
    precision[size, size] = 2 * beta * squares + 1
    log_likelihood = -count * (before + math.log(2 * math.pi) / 2) - beta * squares / 2
    return laplace(log_likelihood, np.concatenate([weights, [before]]), precision)


def _logistic(
    basis: Basis,
    inputs: Sequence[int],
    allowed: Sequence[range],
    successes: np.ndarray,
    trials: np.ndarray | None = None,
) -> tuple[Orders, Posterior]:
    # Rows with equal inputs are pooled, which makes a register of banded values quick.
    kinds = np.zeros(len(successes), int)
    for index in inputs:
        kinds = kinds * len(kinds) + np.unique(basis.values[:, index], return_inverse=True)[1]
        kinds = np.unique(kinds, return_inverse=True)[1]
    first = np.unique(kinds, return_index=True)[1]
    hits, tries = np.bincount(kinds, successes), np.bincount(kinds, trials)
    pooled = np.asfortranarray(basis.terms[first])
    latest = np.zeros(pooled.shape[1])  # each fit starts from the one before

    def fit(orders: Orders) -> Posterior:
        used = Basis.positions(inputs, orders)
        terms = pooled[:, used]

        def likelihood(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            logit = terms @ weights
            chance = expit(logit)
            value = hits @ logit + tries @ log_expit(-logit)
            curvature = (terms.T * (tries * chance * (1 - chance))) @ terms
            return value, (hits - tries * chance) @ terms, curvature

        posterior = maximise(likelihood, latest[used])
        latest[:] = 0
        latest[used] = posterior.mode
        return posterior

    return choose_orders(fit, allowed)
