"""Fitted models as plain arrays. They are what is both evaluated and stored, and they need only NumPy.

Each is called with (rows, features) values from an `Encoder`, and returns scores of shape (rows,).
"""

from dataclasses import dataclass, replace

import numpy as np


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return squared Euclidean distances, shape (rows, centres)."""
    return ((rows**2).sum(1)[:, None] - 2 * rows @ centres.T + (centres**2).sum(1)).clip(0)


def with_hinges(x: np.ndarray, columns: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return `x` with linear spline features, which let a line bend at each knot."""
    return np.hstack([x, (x[:, columns] - knots).clip(0)])


@dataclass
class Linear:
    """A linear model. It returns log-odds."""

    columns: np.ndarray
    knots: np.ndarray
    weights: np.ndarray
    bias: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return with_hinges(x, self.columns, self.knots) @ self.weights + self.bias


@dataclass
class Trees:
    """A tree ensemble. It returns log-odds: a sum of boosted trees, or of a forest's mean probability."""

    roots: np.ndarray
    feature: np.ndarray  # these four for each node
    threshold: np.ndarray  # up to and including it, go left
    children: np.ndarray  # (nodes, 2); a leaf points to itself
    value: np.ndarray
    depth: int
    bias: float | None  # None for a forest

    def first(self, count: int) -> Trees:
        """Return the model of the first `count` trees."""
        end = self.roots[count] if count < len(self.roots) else None
        nodes = {name: getattr(self, name)[:end] for name in ("feature", "threshold", "children", "value")}
        return replace(self, roots=self.roots[:count], **nodes)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        flat, children = x.astype(np.float32).ravel(), self.children.ravel()  # the precision they grew in
        starts, nodes = np.arange(len(x))[:, None] * x.shape[1], np.tile(self.roots, (len(x), 1))
        for _ in range(self.depth):
            right = flat.take(starts + self.feature.take(nodes)) > self.threshold.take(nodes)
            nodes = children.take(2 * nodes + right)
        total = self.value.take(nodes).sum(1, dtype=float)
        if self.bias is not None:
            return total + self.bias
        chance = (total / len(self.roots)).clip(1e-3, 1 - 1e-3)
        return np.log(chance / (1 - chance))


@dataclass
class Kernel:
    """An RBF kernel SVM. It returns the margin."""

    centres: np.ndarray
    weights: np.ndarray
    gamma: float
    bias: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * squared_distances(x, self.centres)) @ self.weights + self.bias


@dataclass
class Codebook:
    """LVQ vectors. It returns how much nearer a row is to class 1 than to class 0, from -1 to 1."""

    columns: np.ndarray  # the features that are not too correlated
    vectors: np.ndarray
    labels: np.ndarray  # these two for each vector
    bags: np.ndarray

    def distances(self, x: np.ndarray) -> np.ndarray:
        """Return squared distances, shape (rows, vectors)."""
        return squared_distances(x[:, self.columns], self.vectors)

    def margins(self, x: np.ndarray) -> np.ndarray:
        """Return the mean margin over bags, shape (rows, classes). In a bag, only the nearest is above 0."""
        distances, margins = np.sqrt(self.distances(x)), []
        for bag in np.unique(self.bags):
            owners = [(self.bags == bag) & (self.labels == label) for label in np.unique(self.labels)]
            own = np.column_stack([distances[:, owned].min(1) for owned in owners])
            nearest, second = np.sort(own, 1).T[:2, :, None]
            rival = np.where(own == nearest, second, nearest)
            margins.append((rival - own) / (rival + own + 1e-300))
        return np.mean(margins, 0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.margins(x)[:, 1]


Scorer = Linear | Trees | Kernel | Codebook
