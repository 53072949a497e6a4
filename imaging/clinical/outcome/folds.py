"""Stratified splits of clinical rows that keep each patient on one side."""

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from imaging.data.splits import assign_folds
from imaging.errors import UserError


def fewest_patients(y: np.ndarray, groups: np.ndarray) -> int:
    """Return how many patients have the outcome that fewer have."""
    return min(len(np.unique(groups[y == label])) for label in (0, 1))


def draw_folds(y: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return each row's fold, from 0 to `count` − 1."""
    if (fewest := fewest_patients(y, groups)) < count:
        raise UserError(
            f"A training set has one of the outcomes in only {fewest} patients, too few for {count} folds. "
            "Add data, or lower split.folds and split.inner_folds."
        )
    if len(np.unique(groups)) < len(groups):
        return assign_folds(y, groups, count, seed)
    folds = np.zeros(len(y), int)  # with no groups to deal one by one, this is far quicker
    for fold, (_, held) in enumerate(StratifiedKFold(count, shuffle=True, random_state=seed).split(y, y)):
        folds[held] = fold
    return folds


def draw_test(y: np.ndarray, groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a mask of the rows of the test set."""
    rows = np.arange(len(y))
    if (patients := len(np.unique(groups))) == len(groups):
        size = max(2, round(fraction * len(y)))
        return np.isin(rows, train_test_split(rows, test_size=size, stratify=y, random_state=seed)[1])
    count = min(patients, 100)
    # Evenly spaced, because the first folds get the largest groups.
    taken = (np.arange(size := max(1, round(fraction * count))) + 0.5) * count // size
    return np.isin(assign_folds(y, groups, count, seed), taken)
