"""Laplace's approximation under N(0, 1) priors, and the choice of polynomial orders by it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

Orders = tuple[int, ...]  # one for each input; 0 leaves the input out
# Parameters to the log likelihood, its gradient and minus its Hessian.
Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Posterior:
    """A Gaussian approximation at the posterior mode."""

    mode: np.ndarray
    precision: np.ndarray
    log_evidence: float

    @property
    def covariance(self) -> np.ndarray:
        """The inverse of the precision, shape (parameters, parameters)."""
        # Chebyshev terms differ in size by many orders of magnitude.
        scale = np.outer(*[np.diag(self.precision) ** -0.5] * 2)
        return np.linalg.inv(self.precision * scale) * scale


def laplace(log_likelihood: float, mode: np.ndarray, precision: np.ndarray) -> Posterior:
    """Return the posterior with its evidence, in which the prior's and the integral's 2π cancel."""
    half_log_determinant = np.log(np.linalg.cholesky(precision).diagonal()).sum()
    return Posterior(mode, precision, float(log_likelihood - mode @ mode / 2 - half_log_determinant))


def maximise(likelihood: Likelihood, start: np.ndarray) -> Posterior:
    """Return the posterior, by Newton's method. Raises LinAlgError where it finds no maximum."""
    mode, (value, gradient, curvature) = start, likelihood(start)
    # Another model's mode is a wild guess where its high orders balanced each other.
    if (neutral := likelihood(0 * start))[0] > value:
        mode, (value, gradient, curvature) = 0 * start, neutral
    for _ in range(100):
        precision = curvature + np.eye(len(mode))
        scale = np.maximum(np.abs(precision.diagonal()), 1) ** -0.5
        sizes, axes = np.linalg.eigh(precision * np.outer(scale, scale))
        # Absolute eigenvalues keep the step uphill where the posterior is not concave.
        step = scale * (axes @ (axes.T @ (scale * (gradient - mode)) / np.maximum(np.abs(sizes), 1e-12)))
        if step @ (gradient - mode) < 1e-8:
            return laplace(value, mode, precision)
        for _ in range(40):
            trial = likelihood(mode + step)
            if trial[0] - step @ (mode + step / 2) >= value - 1e-9:
                break
            step = step / 2
        else:
            break
        mode, (value, gradient, curvature) = mode + step, trial
    raise np.linalg.LinAlgError("The posterior has no maximum that Newton's method can find.")


def choose_orders(fit: Callable[[Orders], Posterior], allowed: Sequence[range]) -> tuple[Orders, Posterior]:
    """Return the orders with most evidence: of all for one input, else stepwise from 2, and their fit."""
    fit = cache(fit)

    @cache
    def evidence(orders: Orders) -> float:
        try:
            return fit(orders).log_evidence
        except np.linalg.LinAlgError:  # high orders are collinear where a value lies far out
            return -math.inf

    best: Orders = tuple(min(max(2, each[0]), each[-1]) for each in allowed)
    if len(allowed) == 1:
        best = max([(order,) for order in allowed[0]], key=evidence)
    before = None
    while best != before:
        before = best
        for index, each in enumerate(allowed):
            near = [order for order in (best[index], best[index] - 1, best[index] + 1) if order in each]
            best = max([(*best[:index], order, *best[index + 1 :]) for order in near], key=evidence)
    return best, fit(best)
