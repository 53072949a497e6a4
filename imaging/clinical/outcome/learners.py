"""The five kinds of model. Each fits its whole grid at once, so that candidates can share work."""

import json
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor

from imaging.clinical.outcome.lvq import LVQ, cluster_means
from imaging.clinical.outcome.scorers import Kernel, Linear, Scorer, Trees, squared_distances, with_hinges

FEWEST_ROWS = 5  # behind any leaf or centre, so that a stored model holds no single patient
Grid = dict[str, list[Any]]
Candidates = Iterator[tuple[dict[str, Any], Scorer]]


class Sample(NamedTuple):
    """Different rows, each standing for `weights` equal ones."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def combinations(grid: Grid, *but: str) -> Iterator[dict[str, Any]]:
    """Yield each point of the grid, leaving out the keys in `but`."""
    names = [name for name in grid if name not in but]
    return (dict(zip(names, values, strict=True)) for values in product(*(grid[name] for name in names)))


def logistic(sample: Sample, grid: Grid, seed: int) -> Candidates:
    """Yield ridge logistic regressions, with linear splines where the grid has knots."""
    for count in grid["knots"]:
        bends = [
            (column, knot)
            for column, levels in enumerate(map(np.unique, sample.x.T))
            for knot in np.quantile(levels, np.linspace(0, 1, min(count + 2, len(levels)))[1:-1])
        ]
        columns, knots = np.array([c for c, _ in bends], np.int64), np.array([k for _, k in bends], float)
        design = with_hinges(sample.x, columns, knots)
        for strength in grid["C"]:
            fitted = LogisticRegression(alpha=1 / strength, solver="newton-cholesky", tol=1e-7)
            fitted.fit(design, sample.y, sample.weights)
            yield (
                {"knots": count, "C": strength},
                Linear(columns, knots, fitted.coef_[0], float(fitted.intercept_[0])),
            )


def random_forest(sample: Sample, grid: Grid, seed: int) -> Candidates:
    """Yield forests, grown tree by tree because the bootstrap must draw the rows behind the weights."""
    x, y, total = np.asfortranarray(sample.x, np.float32), sample.y.astype(float), int(sample.weights.sum())
    for chosen in combinations(grid, "trees"):
        rng, state, trees = np.random.default_rng(seed), np.random.RandomState(seed), []
        for _ in range(max(grid["trees"])):
            # On 0 and 1, squared error splits as the Gini index does.
            learner = DecisionTreeRegressor(
                max_features=chosen["feature_share"],
                min_weight_fraction_leaf=min(max(chosen["leaf_share"], FEWEST_ROWS / total), 0.5),
                random_state=state,
            )
            drawn = rng.multinomial(total, sample.weights / total).astype(float)
            tree = learner.fit(x, y, drawn, check_input=False).tree_
            trees.append(
                (tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value.ravel())
            )
        forest = _joined(trees, None)
        for count in grid["trees"]:
            yield chosen | {"trees": count}, forest.first(count)


def xgboost(sample: Sample, grid: Grid, seed: int) -> Candidates:
    """Yield boosted trees. Fewer rounds are the first trees of the longest fit."""
    import xgboost as library

    data = library.DMatrix(sample.x, sample.y, weight=sample.weights, nthread=1)
    rate = float(np.average(sample.y, weights=sample.weights))
    for chosen in combinations(grid, "rounds"):
        parameters = {
            "objective": "binary:logistic",
            "max_depth": chosen["depth"],
            "learning_rate": chosen["learning_rate"],
            "min_child_weight": chosen["min_child_weight"],
            "base_score": rate,
            "nthread": 1,
            "seed": seed,
        }
        stored = json.loads(library.train(parameters, data, max(grid["rounds"])).save_raw("json"))
        trees = []
        for tree in stored["learner"]["gradient_booster"]["model"]["trees"]:
            numbers = np.array(tree["split_conditions"], np.float32)  # a leaf's is its value
            below = np.nextafter(numbers, np.float32(-np.inf))  # XGBoost goes left on <, and we on <=
            trees.append(
                (tree["split_indices"], below, tree["left_children"], tree["right_children"], numbers)
            )
        boosted = _joined(trees, float(np.log(rate / (1 - rate))))
        for count in grid["rounds"]:
            yield chosen | {"rounds": count}, boosted.first(count)


def _joined(trees: list[tuple], bias: float | None) -> Trees:
    """Each tree is its nodes' feature, threshold, left child, right child and value. A leaf's child is -1."""
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
    leaf = left < 0
    children = np.where(leaf, np.arange(len(leaf)), np.array([left, right]) + roots.repeat(sizes)).T
    depth, level = 0, roots
    while len(level := children[level[~leaf[level]]].ravel()):
        depth += 1
    return Trees(
        roots.astype(np.int32),
        np.where(leaf, 0, feature).astype(np.int32),
        threshold.astype(float),
        np.ascontiguousarray(children, np.int32),
        np.where(leaf, value, 0).astype(np.float32),
        depth,
        bias,
    )


def svm(sample: Sample, grid: Grid, seed: int) -> Candidates:
    """Yield RBF SVMs: exact, or by Nyström's method on k-means centres, with squared hinge loss."""
    x, y, weights = sample
    # Unbalanced, the cheapest boundary for overlapping classes puts every row on one side.
    balanced = weights * weights.sum() / (2 * np.bincount(y, weights)[y])
    variance = float(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights).sum()) or 1.0
    if grid["exact"] == [True]:
        for chosen in combinations(grid, "centres"):
            gamma = chosen["gamma"] / variance
            exact = SVC(C=chosen["C"], gamma=gamma).fit(x, y, balanced)
            yield (
                chosen,
                Kernel(exact.support_vectors_, exact.dual_coef_[0], gamma, float(exact.intercept_[0])),
            )
        return
    for count in grid["centres"]:
        centres = cluster_means(x, weights, count, FEWEST_ROWS, seed)
        for width in grid["gamma"]:
            gamma = width / variance
            values, vectors = np.linalg.eigh(np.exp(-gamma * squared_distances(centres, centres)))
            whitening = vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
            features = np.exp(-gamma * squared_distances(x, centres)) @ whitening
            for strength in grid["C"]:
                fitted = LinearSVC(C=strength, dual=False).fit(features, y, balanced)
                scorer = Kernel(centres, whitening @ fitted.coef_[0], gamma, float(fitted.intercept_[0]))
                yield {"gamma": width, "C": strength, "centres": count, "exact": False}, scorer


def lvq(sample: Sample, grid: Grid, seed: int) -> Candidates:
    """Yield LVQ codebooks, trained with balanced classes."""
    for chosen in combinations(grid):
        yield (
            chosen,
            LVQ(**chosen, balanced=True, min_cluster=FEWEST_ROWS, random_state=seed).fit(*sample).codebook_,
        )


LEARNERS: dict[str, Callable[[Sample, Grid, int], Candidates]] = {
    learner.__name__: learner for learner in (logistic, random_forest, svm, xgboost, lvq)
}
GIVE_MARGINS = ("svm", "lvq")  # and not log-odds, so they need calibration
