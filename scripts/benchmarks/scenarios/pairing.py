"""How `expansion` pairs the complexes of group photographs. Lengths are in radii of a complex."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from imaging.studies.expansion.matching import Spots, match
from scenarios import Outcome, Scenario

# Complexes, the share of the drop that they cover, the SD of their own movement, and the share replaced.
DISHES = {
    "3 complexes": (3, 0.1, 0.05, 0),
    "5 complexes": (5, 0.1, 0.2, 0),
    "10 complexes": (10, 0.15, 0.3, 0),
    "10 complexes, a fifth of them moved away": (10, 0.15, 0.2, 0.2),
    "30 complexes, crowded, a tenth moved away": (30, 0.3, 0.3, 0.1),
    "4 complexes, all rearranged": (4, 0.1, 0, 1),
    "10 complexes, crowded, all rearranged": (10, 0.4, 0, 1),
}


def _scatter(rng: np.random.Generator, kept: list[complex], count: int, reach: float) -> np.ndarray:
    points = list(kept)
    while len(points) < count:
        point = reach * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        if all(abs(point - other) > 2 for other in points):
            points.append(point)
    return np.array(points)


def _dish(design: tuple, rng: np.random.Generator) -> dict[str, Outcome]:
    count, cover, movement, replaced = design
    reach, staying = np.sqrt(count / cover), round(count * (1 - replaced))
    before = _scatter(rng, [], count, reach)
    after = _scatter(
        rng, list(before[:staying] + rng.normal(0, movement, (staying, 2)) @ [1, 1j]), count, reach
    )
    after = after * np.exp(2j * np.pi * rng.random()) + rng.normal(0, reach / 3, 2) @ [1, 1j]
    order = rng.permutation(count)
    pairs = match(Spots(before[order], np.ones(count)), Spots(after, np.full(count, 1.3))).pairs
    right = sum(order[first] == second for first, second in pairs.items())
    return {"Complexes paired rightly": right / count, "Paired wrongly": (len(pairs) - right) / count}


def scenarios() -> Iterator[Scenario]:
    for setting, design in DISHES.items():
        yield Scenario(setting, partial(_dish, design), 300)
