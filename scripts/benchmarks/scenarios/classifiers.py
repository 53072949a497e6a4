"""The intervals of a classifier's report: on a test set, and by cross-validation."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from scipy.special import expit, ndtr, softmax

from imaging.evaluation.classification import level_measures, level_metrics
from imaging.evaluation.intervals import Jackknife
from scenarios import Outcome, Scenario, covers, draw_groups, grouped_noise

FIGURES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "balanced_accuracy": "Balanced accuracy",
    "macro_auc": "AUC",
    "weighted_kappa": "Kappa",
    "log_loss": "Log loss",
    "brier": "Brier",
}
DIFFERENCES = {"accuracy": "Accuracy difference", "macro_auc": "AUC difference"}
FOLDS = 5
# Groups, rows, whether their sizes vary, correlation within a group, class shares, separation of the classes.
TEST_SETS = [
    (4, 80, False, 0.4, (0.55, 0.45), 1.3),
    (10, 150, True, 0.2, (0.7, 0.3), 1.8),
    (15, 105, False, 0.7, (0.4, 0.6), 2.2),
    (30, 300, True, 0.4, (0.25, 0.1, 0.15, 0.2, 0.3), 2.2),
    (50, 500, True, 0.3, (0.9, 0.1), 1.5),
    (50, 50, False, 0, (0.5, 0.5), 1.6),
    (300, 300, False, 0, (0.35, 0.65), 3.2),
]
# Embryos, focal planes of each, and accuracy. Many such studies have a perfect score.
FOCAL_PLANES = [(4, 7, 0.9), (14, 7, 0.9), (14, 7, 0.96), (50, 7, 0.98)]
# Groups, rows, features, separation of the classes.
CROSS_VALIDATIONS = [
    (100, 100, 30, 0),
    (150, 150, 50, 1.8),
    (300, 300, 8, 0.5),
    (250, 250, 50, 3),
    (15, 210, 30, 1.6),
    (50, 500, 30, 1),
]


def _draw(
    rng: np.random.Generator, groups: np.ndarray, correlation: float, shares: tuple, separation: float
) -> tuple:
    """Return labels, and two models' probabilities. Labels and errors both cluster within groups."""
    truth = np.searchsorted(np.cumsum(shares)[:-1], ndtr(grouped_noise(rng, groups, correlation / 2)))
    gap = separation / np.sqrt(2)
    first = gap * np.eye(len(shares))[truth] + grouped_noise(rng, groups, correlation, len(shares))
    second = first + 0.6 * grouped_noise(rng, groups, correlation, len(shares))
    return truth, *(softmax(gap * each + np.log(shares), 1) for each in (first, second))


def _figures(truth: np.ndarray, p: np.ndarray, groups: np.ndarray, folds: np.ndarray | None = None) -> dict:
    metrics = level_metrics(truth, p, list(map(str, range(p.shape[1]))), groups, True, folds)
    return metrics | {"sensitivity": metrics["per_class"]["1"]["sensitivity"]}


@cache
def _population(shares: tuple, separation: float) -> list[dict]:
    """Return both models' figures on so many images that they are the truth."""
    groups = np.arange(200_000)
    truth, *models = _draw(np.random.default_rng(0), groups, 0, shares, separation)
    return [_figures(truth, p, groups % 4) for p in models]


def _test_set(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    groups = draw_groups(rng, *design[:3])
    truth, first, second = _draw(rng, groups, *design[3:])
    if len(set(truth)) < first.shape[1]:
        return _test_set(design, rng)  # a mean over fewer classes is another quantity
    found, (ours, theirs) = _figures(truth, first, groups), _population(*design[4:])
    outcomes = {title: covers(found[key], ours[key]["value"]) for key, title in FIGURES.items()}
    jackknife = Jackknife(groups)
    a, b = (level_measures(jackknife, truth, p, False, None) for p in (first, second))
    for key, title in DIFFERENCES.items():
        difference = jackknife.estimate(a[key].replicates - b[key].replicates)
        outcomes[title] = covers(difference, ours[key]["value"] - theirs[key]["value"])
    return outcomes


def _focal_planes(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    """An embryo's planes are nearly always all right or all wrong."""
    embryos, planes, accuracy = design
    groups = np.arange(embryos).repeat(planes)
    right = ndtr(grouped_noise(rng, groups, 0.95)) < accuracy
    return {
        "Perfect score": right.all(),
        "Accuracy": covers(Jackknife(groups).proportion(right), accuracy),
        "If images counted as independent": covers(
            Jackknife(np.arange(len(groups))).proportion(right), accuracy
        ),
    }


def _fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights and intercept of a ridge classifier's log odds."""
    centred = x - x.mean(0)
    weights = 6 * np.linalg.solve(centred.T @ centred + 100 * np.eye(x.shape[1]), centred.T @ y)
    return weights, np.log(y.mean() / (1 - y.mean())) - x.mean(0) @ weights


def _cross_validation(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    """The truth is what the model trained on all rows scores on new patients."""
    count, rows, features, separation, share = *design, 0.4
    groups = draw_groups(rng, count, rows, False)
    y = ndtr(grouped_noise(rng, groups, 0.2)) < share
    x = grouped_noise(rng, groups, 0.3, features)
    x[:, 0] += separation * y
    folds, odds = (np.argsort(np.argsort(np.bincount(groups, y))) % FOLDS)[groups], np.empty(rows)
    for fold in range(FOLDS):
        weights, intercept = _fit(x[folds != fold], y[folds != fold])
        odds[folds == fold] = x[folds == fold] @ weights + intercept
    found = _figures(1 * y, expit(np.c_[-odds, odds]), groups, folds)
    weights, intercept = _fit(x, y)
    spread, shift = np.linalg.norm(weights), separation * weights[0]
    sensitivity, specificity = ndtr((shift + intercept) / spread), ndtr(-intercept / spread)
    auc = ndtr(shift / spread / np.sqrt(2))
    return {
        "Accuracy": covers(found["accuracy"], share * sensitivity + (1 - share) * specificity),
        "Sensitivity": covers(found["sensitivity"], sensitivity),
        "Balanced accuracy": covers(found["balanced_accuracy"], (sensitivity + specificity) / 2),
        "AUC, pooled": covers(found["macro_auc"], auc),
        "AUC within folds": covers(found["macro_auc_within_folds"], auc),
        "Pooling lowers the AUC by, × 100": found["macro_auc_within_folds"]["value"]
        - found["macro_auc"]["value"],
    }


def scenarios() -> Iterator[Scenario]:
    for design in TEST_SETS:
        count, rows, unequal, correlation, shares, separation = design
        grouping = f" in {count}{' unequal' * unequal} groups, correlation {correlation}" * (count < rows)
        classes = f"{len(shares)} classes, the rarest {min(shares):.0%}, separation {separation}"
        yield Scenario(f"{rows} images{grouping}; {classes}", partial(_test_set, design))
    for design in FOCAL_PLANES:
        yield Scenario(
            "{} embryos in {} focal planes; accuracy {}".format(*design), partial(_focal_planes, design)
        )
    for design in CROSS_VALIDATIONS:
        count, rows, features, separation = design
        grouping = f" in {count} groups" * (count < rows)
        setting = f"Cross-validation of {rows} images{grouping}; {features} features, separation {separation}"
        yield Scenario(setting, partial(_cross_validation, design))
