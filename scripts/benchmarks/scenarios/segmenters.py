"""The intervals of skewed means, as in a segmenter's report."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import expit

from imaging.evaluation.intervals import POSITIVE, UNBOUNDED, UNIT, Jackknife
from scenarios import Outcome, Scenario, covers, draw_groups, grouped_noise

BOUNDS = {"Dice": UNIT, "Dice, 3% lost": UNIT, "Boundary distance": POSITIVE, "Area error, signed": UNBOUNDED}
FOLDS = 5
# Groups, rows, whether their sizes vary.
TEST_SETS = [
    (4, 60, False),
    (8, 80, True),
    (20, 200, True),
    (50, 500, True),
    (60, 60, False),
    (150, 150, False),
]
# Groups, rows, and how much models trained alike differ, in standard deviations of one image's difficulty.
CROSS_VALIDATIONS = [(50, 100, 0.05), (50, 100, 0.15), (50, 100, 0.4), (15, 120, 0.25), (250, 250, 0.15)]


def _scores(difficulty: np.ndarray, lost: np.ndarray) -> dict[str, np.ndarray]:
    dice = expit(3.0 - 0.75 * difficulty)
    figures = [dice, np.where(lost, 0, dice), np.exp(0.8 * difficulty), 10 * np.expm1(0.5 * difficulty)]
    return dict(zip(BOUNDS, figures, strict=True))


def _truth(shift: float) -> dict[str, float]:
    points, weights = np.polynomial.hermite_e.hermegauss(20)
    means = {
        key: each @ weights / weights.sum() for key, each in _scores(points + shift, points > np.inf).items()
    }
    return means | {"Dice, 3% lost": 0.97 * means["Dice"]}


def _test_set(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    groups = draw_groups(rng, *design)
    scores = _scores(grouped_noise(rng, groups, 0.5), rng.random(len(groups)) < 0.03)
    jackknife, truth = Jackknife(groups), _truth(0)
    return {key: covers(jackknife.mean(scores[key], bounds), truth[key]) for key, bounds in BOUNDS.items()}


def _cross_validation(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    """The truth is what one more model, the stored one, scores on new groups."""
    groups = draw_groups(rng, *design[:2], False)
    folds, models = groups % FOLDS, design[2] * rng.normal(size=FOLDS + 1)
    scores = _scores(grouped_noise(rng, groups, 0.5) + models[folds], rng.random(len(groups)) < 0.03)
    jackknife, truth = Jackknife(groups, folds), _truth(models[-1])
    return {
        key: covers(jackknife.mean(scores[key], bounds, True), truth[key]) for key, bounds in BOUNDS.items()
    }


def scenarios() -> Iterator[Scenario]:
    for count, rows, unequal in TEST_SETS:
        setting = f"{rows} images" + f" in {count}{' unequal' * unequal} groups" * (count < rows)
        yield Scenario(setting, partial(_test_set, (count, rows, unequal)), 1000)
    for count, rows, spread in CROSS_VALIDATIONS:
        setting = f"Cross-validation of {rows} images in {count} groups; models differ by {spread} SD"
        yield Scenario(setting, partial(_cross_validation, (count, rows, spread)), 1000)
