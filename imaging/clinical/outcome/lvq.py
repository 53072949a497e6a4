"""Kohonen's learning vector quantisation as a scikit-learn classifier."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from imaging.clinical.outcome.inputs import distinct_rows
from imaging.clinical.outcome.scorers import Codebook
from imaging.clinical.outcome.settings import LVQ_VARIANTS

OLVQ_RATE = 0.3  # where each vector's own rate starts, and its cap


class LVQ(ClassifierMixin, BaseEstimator):
    """Predicts the class of a row's nearest codebook vector. Scale the features first.

    Args:
        variant: lvq1, lvq2.1, lvq3 or olvq1.
        prototypes: The most codebook vectors for each class. They start at k-means centres.
        steps: Rows presented for each codebook vector.
        learning_rate: Decays linearly to 0. olvq1 sets its own rates.
        window: The width of the border zone in lvq2.1 and lvq3.
        epsilon: lvq3's pull inside a class.
        max_correlation: A feature more correlated than this with an earlier one is left out.
        bags: Above 1, so many codebooks are trained on bootstrap samples, and their margins averaged.
        balanced: Present all classes equally often. Otherwise a rare class is pushed out of the data.
        min_cluster: The fewest rows that a starting centre may be the mean of.
        random_state: The seed.
    """

    def __init__(
        self,
        variant: str = "olvq1",
        prototypes: int = 3,
        steps: int = 200,
        learning_rate: float = 0.03,
        window: float = 0.3,
        epsilon: float = 0.3,
        max_correlation: float = 1.0,
        bags: int = 1,
        balanced: bool = False,
        min_cluster: int = 1,
        random_state: int | None = None,
    ) -> None:
        self.variant = variant
        self.prototypes = prototypes
        self.steps = steps
        self.learning_rate = learning_rate
        self.window = window
        self.epsilon = epsilon
        self.max_correlation = max_correlation
        self.bags = bags
        self.balanced = balanced
        self.min_cluster = min_cluster
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X, shape (rows, features). A weight of 3 means three equal rows."""
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        given = np.ones(len(y)) if sample_weight is None else check_array(sample_weight, ensure_2d=False)
        if given.shape != y.shape or given.min() < 0 or not given.any():
            raise ValueError("sample_weight needs one weight for each row, none negative and not all zero.")
        self.classes_, codes = np.unique(y[given > 0], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("LVQ needs two or more classes, but the data has one class.")
        # Collapsed and sorted, so that neither the order of rows nor weights in place of repeats matter.
        rows, inverse = distinct_rows(np.column_stack([X[given > 0], codes]))
        weights, labels = np.bincount(inverse, given[given > 0]), rows[:, -1].astype(np.int64)
        columns = uncorrelated(rows[:, :-1], weights, self.max_correlation)
        rng = check_random_state(self.random_state)
        books = [self._train(rows[:, columns], labels, weights, rng) for _ in range(self.bags)]
        vectors, owners = map(np.concatenate, zip(*books, strict=True))
        bags = np.repeat(np.arange(self.bags), [len(book[1]) for book in books])
        self.codebook_ = Codebook(columns, vectors, owners, bags)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return margins from −1 to 1, shape (rows,) for two classes and (rows, classes) for more."""
        check_is_fitted(self)
        margins = self.codebook_.margins(validate_data(self, X, reset=False, dtype=np.float64))
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's predicted class."""
        margins = self.decision_function(X)
        return self.classes_[(margins > 0).astype(int) if margins.ndim == 1 else margins.argmax(1)]

    def _check_parameters(self) -> None:
        if self.variant not in LVQ_VARIANTS:
            raise ValueError(f"variant is {self.variant!r}. Use one of: {', '.join(LVQ_VARIANTS)}.")
        for name in ("prototypes", "steps", "bags", "min_cluster"):
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise ValueError(f"{name} is {value!r}. Use a whole number from 1 up.")
        for name in ("learning_rate", "window", "epsilon", "max_correlation"):
            if not isinstance(value := getattr(self, name), Real) or not 0 < float(value) <= 1:
                raise ValueError(f"{name} is {value!r}. Use a number above 0, up to 1.")

    def _train(
        self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray, rng: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        weights, starts = weights.copy(), []
        for label in range(len(self.classes_)):
            own = labels == label
            if self.bags > 1:  # within each class, so that no bag lacks one
                total = weights[own].sum()
                weights[own] = rng.multinomial(max(round(total), own.sum()), weights[own] / total)
            own &= weights > 0
            starts.append(cluster_means(x[own], weights[own], self.prototypes, self.min_cluster, rng))
        vectors, owners = np.vstack(starts), np.repeat(np.arange(len(starts)), list(map(len, starts)))
        chances = weights / np.bincount(labels, weights)[labels] if self.balanced else weights
        shown = rng.choice(len(x), self.steps * len(vectors), p=chances / chances.sum())
        self.learn(vectors, owners.tolist(), x[shown], labels[shown].tolist())
        return vectors, owners

    def learn(self, vectors: np.ndarray, owners: list[int], rows: np.ndarray, labels: list[int]) -> None:
        """Move `vectors`, whose classes are `owners`, by the variant's rule for each row in turn."""
        own_rates, in_pairs = [OLVQ_RATE] * len(vectors), self.variant in ("lvq2.1", "lvq3")
        border = ((1 - self.window) / (1 + self.window)) ** 2  # for squared distances
        for step, (row, label) in enumerate(zip(rows, labels, strict=True)):
            towards = row - vectors
            distances, rate = np.vecdot(towards, towards), self.learning_rate * (1 - step / len(rows))
            if not in_pairs:
                nearest = distances.argmin()
                sign = 1 if owners[nearest] == label else -1
                if self.variant == "olvq1":
                    rate = own_rates[nearest]
                    own_rates[nearest] = min(rate / (1 + sign * rate), OLVQ_RATE)
                vectors[nearest] += sign * rate * towards[nearest]
                continue
            first, second = distances.argsort()[:2].tolist()
            right = owners[first] == label, owners[second] == label
            if right[0] != right[1] and distances[first] > border * distances[second]:
                rate *= 1 if right[0] else -1
                vectors[first] += rate * towards[first]
                vectors[second] -= rate * towards[second]
            elif all(right) and self.variant == "lvq3":
                vectors[first] += self.epsilon * rate * towards[first]
                vectors[second] += self.epsilon * rate * towards[second]


def uncorrelated(x: np.ndarray, weights: np.ndarray, limit: float) -> np.ndarray:
    """Return the columns to keep: each unless its |r| with one kept before it is above the limit."""
    centred = x - np.average(x, 0, weights)
    products = (centred.T * weights) @ centred
    spread = np.sqrt(np.diag(products))
    too_alike = abs(products) > (limit + 1e-9) * np.outer(spread, spread)
    kept: list[int] = []
    for column in range(x.shape[1]):
        if not too_alike[column, kept].any():
            kept.append(column)
    return np.array(kept, np.int64)


def cluster_means(x: np.ndarray, weights: np.ndarray, most: int, fewest_rows: int, seed: Any) -> np.ndarray:
    """Return k-means centres, without those of so few rows that they would be a patient's own values."""
    x, inverse = distinct_rows(x + 0.0)  # -0.0 becomes 0.0
    weights = np.bincount(inverse, weights)
    count = min(most, len(x), max(int(weights.sum()) // (2 * fewest_rows), 1))
    members = KMeans(count, n_init=1, max_iter=10, random_state=seed).fit(x, sample_weight=weights).labels_
    # A bootstrap sample repeats patients, so equal rows count for less than different ones.
    large = np.flatnonzero(np.bincount(members, np.maximum(weights / 4, 1)) >= fewest_rows)
    clusters = [members == cluster for cluster in large] or [members >= 0]
    return np.array([np.average(x[own], 0, weights[own]) for own in clusters])
