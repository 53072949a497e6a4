"""Simulations with a known truth. Each module here has a `scenarios()` that coverage.py runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

# Whether the interval covered, or the test fired; None where the product gave none.
# A float is the share of several that did.
Outcome = bool | float | None


@dataclass
class Scenario:
    """One simulated study design. `trial` draws one study and returns an outcome for each figure's name."""

    setting: str
    trial: Callable[[np.random.Generator], Mapping[str, Outcome]]
    repeats: int = 500  # a Monte Carlo error of 1 point at 95%


def covers(estimate: Mapping[str, float], truth: float) -> bool | None:
    """Return whether {ci_low, ci_high} holds `truth`, or None where there is no interval."""
    low, high = estimate["ci_low"], estimate["ci_high"]
    return None if np.isnan([low, high]).any() else bool(low <= truth <= high)


def draw_groups(rng: np.random.Generator, count: int, rows: int, unequal: bool) -> np.ndarray:
    """Return each row's group. Unequal groups have at least one row, and exponentially distributed sizes."""
    if not unequal:
        return np.arange(rows) % count
    return np.r_[np.arange(count), rng.choice(count, rows - count, p=rng.dirichlet(np.ones(count)))]


def grouped_noise(
    rng: np.random.Generator, groups: np.ndarray, correlation: float, *shape: int
) -> np.ndarray:
    """Return standard normal noise, shape (rows, *shape), with this correlation within a group."""
    shared, own = rng.normal(size=(groups.max() + 1, *shape)), rng.normal(size=(len(groups), *shape))
    return np.sqrt(correlation) * shared[groups] + np.sqrt(1 - correlation) * own
