"""The tests of `compare`, among recipes that are equally good."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from imaging.evaluation.intervals import UNIT, Jackknife
from imaging.evaluation.scorecard import Measure
from imaging.studies.comparison.statistics import ALPHA, SeedTests, corrected_for_picking
from scenarios import Outcome, Scenario, covers, draw_groups, grouped_noise

# Recipes, seeds, and how many times as noisy as the rest the first recipe is.
SWEEPS = [(2, 3, 4), (4, 3, 1), (4, 3, 4), (4, 5, 4), (10, 3, 4), (10, 5, 4), (10, 10, 4)]
PICKS = [(12, 120), (50, 400), (150, 150)]  # groups and rows


def _seeds(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    """A test fires if it finds any pair to differ."""
    recipes, seeds, noise = design
    scores = rng.normal(size=(recipes, seeds))
    scores[0] *= noise
    tests, means = SeedTests(scores), scores.mean(1)
    pair = min(combinations(range(recipes), 2), key=lambda pair: tests.bonferroni(*pair))
    welch = tests.welch()
    fired = tests.bonferroni(*pair) < ALPHA and tests.games_howell(*pair)["p"] < ALPHA
    return {
        "P over seeds fires": fired,
        "Welch's ANOVA fires": None if welch["too_few_seeds"] else welch["p"] < ALPHA,
        "Tukey fires": tests.tukey(means.argmax(), means.argmin())["p"] < ALPHA,
    }


def _picking(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    groups, skills = draw_groups(rng, *design, False), rng.normal(0.8, 0.1, 10)
    noise = (grouped_noise(rng, groups, 0.3, 1) + grouped_noise(rng, groups, 0.3, len(skills))) / np.sqrt(2)
    accuracies = Jackknife(groups).means(noise < skills)
    corrected = corrected_for_picking([Measure("", each, UNIT) for each in accuracies.T], Jackknife(groups))
    return {"Corrected for picking": covers(corrected, ndtr(skills[accuracies[0].argmax()]))}


def scenarios() -> Iterator[Scenario]:
    for recipes, seeds, noise in SWEEPS:
        setting = f"{recipes} recipes, {seeds} seeds" + f", one {noise} times as noisy" * (noise > 1)
        yield Scenario(setting, partial(_seeds, (recipes, seeds, noise)))
    for count, rows in PICKS:
        setting = f"The best of 10 recipes on {rows} images" + f" in {count} groups" * (count < rows)
        yield Scenario(setting, partial(_picking, (count, rows)))
