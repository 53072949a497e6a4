"""`imaging agreement`: ICC, kappa, alpha and Bland-Altman intervals.

Each study samples subjects from a large population, whose own figures are the truth. The workbook of
Raes et al. (2023) is one such population, if it lies in shared/data beside the repository.
"""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from imaging.studies.agreement.ratings import Ratings, read_ratings
from imaging.studies.agreement.statistics import Comparison, compare_observers
from scenarios import Outcome, Scenario, covers

WORKBOOK = Path(__file__).parents[4] / "shared" / "data" / "observers" / "expansion_232.xlsx"


def compare(values: np.ndarray) -> list[Comparison]:
    """`values` has shape (groups, subjects of a group, observers, repetitions)."""
    groups, values = np.arange(len(values)).repeat(values.shape[1]), np.concatenate(values)
    ids, observers, repetitions = (list(map(str, range(size))) for size in values.shape)
    return compare_observers(Ratings("", ids, observers, repetitions, values, values, groups))


def share(outcomes: list[bool | None]) -> Outcome:
    given = [outcome for outcome in outcomes if outcome is not None]
    return float(np.mean(given)) if given else None


def sampling(setting: str, population: np.ndarray, groups: int, repeats: int) -> Scenario:
    # Repeated, so that no correction for a finite sample is left in the truth.
    truth = cache(lambda: compare(np.tile(population, (1 + 2000 // len(population), 1, 1, 1))))

    def trial(rng: np.random.Generator) -> dict[str, Outcome]:
        found = compare(population[rng.integers(len(population), size=groups)])
        outcomes: dict[str, list[bool | None]] = {}
        for each, true in zip(found, truth(), strict=True):
            figures = [
                (f"F, {each.kind}", each.icc._asdict(), true.icc.value),
                (f"Robust, {each.kind}", each.robust, true.icc.value),
            ][each.name == "overall" :]
            if each.coefficients:
                name = "alpha_ordinal"
                figures.append(("Alpha", each.coefficients[name], true.coefficients[name]["value"]))
            known = {(pair.first, pair.second): pair.estimates for pair in true.pairs}
            for pair in each.pairs:
                for name, estimate in pair.estimates.items():
                    title = "Kappa" if "kappa" in name else "Limits" if "limit" in name else "Bias"
                    figures.append((title, estimate, known[pair.first, pair.second][name]["value"]))
            for title, estimate, value in figures:
                outcomes.setdefault(title, []).append(covers(estimate, value))
        return {title: share(each) for title, each in outcomes.items()}

    return Scenario(setting, trial, repeats)


def population(kind: str, size: int = 1, observers: int = 3, raters_each: int = 3) -> np.ndarray:
    """Groups of `size` subjects, which share half of the subjects' variance and a third of the error."""
    rng, groups = np.random.default_rng(0), 20_000 // size

    def effect(common: float, *shape: int) -> np.ndarray:
        own, shared = rng.normal(size=(groups, size, *shape)), rng.normal(size=(groups, 1, *shape))
        return np.sqrt(1 - common) * own + np.sqrt(common) * shared

    latent = effect(1 / 2, 1) + 0.5 * effect(1 / 3, observers) + np.linspace(-0.15, 0.15, observers)
    values = {"normal": latent, "skewed": np.exp(0.5 * latent), "grades": np.rint(latent + 2.3).clip(0, 4)}[
        kind
    ]
    values[rng.random(values.shape).argsort(-1) >= raters_each] = np.nan
    return values[..., None]


def new_observers(spread: float, rng: np.random.Generator) -> dict[str, Outcome]:
    """Each study also draws its three observers."""
    values = rng.normal(size=(50, 1)) + spread * rng.normal(size=3) + 0.5 * rng.normal(size=(50, 3))
    [found], truth = compare(values[:, None, :, None]), 1 / (1.25 + spread**2)
    return {"F, between": covers(found.icc._asdict(), truth), "Robust, between": covers(found.robust, truth)}


def scenarios() -> Iterator[Scenario]:
    for ratings in read_ratings(WORKBOOK).methods if WORKBOOK.exists() else []:
        for count in (50, 232):
            yield sampling(
                f"Raes et al., {ratings.method}, {count} complexes", ratings.values[:, None], count, 200
            )
    for kind in ("normal", "skewed", "grades"):
        for groups, size in ((20, 1), (50, 1), (200, 1), (4, 15), (10, 10), (50, 4)):
            design = f"{groups} groups of {size}" if size > 1 else f"{groups} subjects"
            yield sampling(f"{kind.capitalize()}, {design}", population(kind, size), groups, 400)
    yield sampling("Grades, 100 subjects, each by 3 of 6 observers", population("grades", 1, 6), 100, 200)
    for spread in (0.2, 0.5):
        yield Scenario(
            f"Normal, 50 subjects, 3 new observers with SD {spread}", partial(new_observers, spread)
        )
