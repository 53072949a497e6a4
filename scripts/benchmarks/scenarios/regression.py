"""The prediction intervals of task=regression, the intervals of its errors, and those of a ranking."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.ranking import ranking_metrics
from imaging.tasks.regression.conformal import conformal_margin, fit_gain
from imaging.tasks.regression.metrics import regression_metrics
from scenarios import Outcome, Scenario, covers, draw_groups, grouped_noise

FEATURES, ROUNDS = 30, 5
# Groups, rows, whether their sizes vary, whether errors are skewed, validation rounds.
TRAINING_SETS = [
    (200, 200, False, False, ROUNDS),
    (40, 160, False, False, ROUNDS),
    (40, 400, True, True, ROUNDS),
    (12, 120, True, False, ROUNDS),
    (100, 400, False, True, 1),
    (25, 100, False, False, 1),
    (25, 100, False, True, 1),
]
TEST_SETS = [(60, 60, False), (20, 200, True), (50, 200, False)]
RANKINGS = [(12, 0.6), (40, 0.6), (40, 0.0), (150, 0.9)]  # patients, and the correlation of score and truth


def _draw(rng: np.random.Generator, groups: np.ndarray, skewed: bool) -> tuple[np.ndarray, np.ndarray]:
    features, noise = grouped_noise(rng, groups, 0.5, FEATURES), grouped_noise(rng, groups, 0.5)
    return features, 0.3 * features.sum(1) + (np.expm1(0.7 * noise) if skewed else noise)


def _ridge(features: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.linalg.solve(features.T @ features + 20 * np.eye(FEATURES), features.T @ values)


def _prediction_interval(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    """With several rounds the model is fitted again on all rows, as a frozen backbone's head is."""
    *layout, skewed, rounds = design
    groups = draw_groups(rng, *layout)
    (features, values), folds = _draw(rng, groups, skewed), groups % ROUNDS
    centre, predicted, val = values.mean(), np.zeros(len(groups)), folds < rounds
    values = values - centre
    for fold in range(rounds):
        weights = _ridge(features[folds != fold], values[folds != fold])
        predicted[folds == fold] = features[folds == fold] @ weights
    weights = _ridge(features, values) if rounds > 1 else weights
    gain = fit_gain(predicted[val], values[val])
    margin = conformal_margin(gain * predicted[val] - values[val], groups[val])
    features, values = _draw(rng, np.arange(300), skewed)
    return {
        "New values within their 90% interval": np.mean(
            abs(centre + gain * features @ weights - values) <= margin
        )
    }


def _errors(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    groups = draw_groups(rng, *design)
    truth, errors = 2 * grouped_noise(rng, groups, 0.5), grouped_noise(rng, groups, 0.5)
    metrics = regression_metrics(Jackknife(groups), truth, (truth + errors)[:, None] + [0, -1, 1])
    known = {"MAE": (2 / np.pi) ** 0.5, "RMSE": 1, "R2": 0.75, "Bias": 0, "Upper limit": 1.96}
    return {name: covers(metrics[name.lower().replace(" ", "_")], value) for name, value in known.items()}


def _ranking_metrics(rng: np.random.Generator, count: int, correlation: float) -> dict:
    patients = []
    for size in 2 + rng.poisson(2, count):
        quality, noise = rng.normal(size=(2, size))
        grades = np.digitize(quality + rng.normal(0, 0.5), [-0.5, 0.5])
        patients.append((correlation * quality + (1 - correlation**2) ** 0.5 * noise, np.c_[grades, grades]))
    return ranking_metrics(patients, np.arange(count))


@cache
def _ranking_truth(correlation: float) -> dict:
    return _ranking_metrics(np.random.default_rng(0), 20_000, correlation)


def _ranking(count: int, correlation: float, rng: np.random.Generator) -> dict[str, Outcome]:
    metrics, truth = _ranking_metrics(rng, count, correlation), _ranking_truth(correlation)
    titles = {
        "concordance": "Concordance",
        "top_is_best": "Top is a best one",
        "top_minus_random": "Gain over random",
    }
    return {title: covers(metrics[key], truth[key]["value"]) for key, title in titles.items()}


def _sample(count: int, rows: int, unequal: bool) -> str:
    return f"{rows} images" + f" in {count}{' unequal' * unequal} groups" * (count < rows)


def scenarios() -> Iterator[Scenario]:
    for design in TRAINING_SETS:
        recipe = "all calibrate" if design[4] > 1 else "a fifth calibrate"
        setting = f"{_sample(*design[:3])}, {'skewed' if design[3] else 'normal'} errors; {recipe}"
        yield Scenario(setting, partial(_prediction_interval, design))
    for layout in TEST_SETS:
        yield Scenario(f"Tested on {_sample(*layout)}", partial(_errors, layout))
    for count, correlation in RANKINGS:
        yield Scenario(
            f"Ranking of {count} patients, correlation {correlation}", partial(_ranking, count, correlation)
        )
