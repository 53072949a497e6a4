"""Chooses the images that are most useful to label next."""

from collections.abc import Sequence

import numpy as np

CANDIDATES = 1500  # compared at a time; the cost grows with their square
RIDGE = 0.3
SHARPNESS = 2  # of the similarity kernel
DOUBT = 4  # how fast an image's weight falls with its margin


def directions(features: np.ndarray) -> np.ndarray:
    """Return (images, n) features standardised, then scaled to length 1."""
    scores = (features - features.mean(0)) / (features.std(0) + 1e-3 * features.std() + 1e-12)
    return scores / (np.linalg.norm(scores, axis=1, keepdims=True) + 1e-12)


def fit_head(known: np.ndarray, labels: Sequence[str], others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a linear head by ridge regression, and return the class and the margin of each of `others`.

    `known` and `others` are `directions`. Blank labels are left out. With under two classes, the classes
    are blank and the margins 0.
    """
    given = np.array(labels, str) != ""
    classes, numbers = np.unique(np.array(labels, str)[given], return_inverse=True)
    if len(classes) < 2:
        return np.full(len(others), ""), np.zeros(len(others))
    known, targets = known[given], np.eye(len(classes))[numbers]
    prior = targets.mean(0)
    if len(known) < known.shape[1]:  # the same solution, from the smaller system
        weights = known.T @ np.linalg.solve(known @ known.T + RIDGE * np.eye(len(known)), targets - prior)
    else:
        weights = np.linalg.solve(
            known.T @ known + RIDGE * np.eye(known.shape[1]), known.T @ (targets - prior)
        )
    scores = others @ weights + prior
    second, best = np.sort(scores, 1)[:, -2:].T
    return classes[scores.argmax(1)], best - second


def most_useful(candidates: np.ndarray, seen: np.ndarray, margins: np.ndarray, count: int) -> list[int]:
    """Return the places of up to `count` candidates, the most useful first, by uncertainty-weighted herding.

    Each pick is the one that is most like the candidates that no seen image is like yet. Those of which the
    head is unsure count more. With equal margins, the picks are simply typical and varied.

    Args:
        candidates, seen: The `directions` of the images to choose from, and of those shown already.
        margins: Shape (candidates,), from `fit_head`.
        count: How many to pick.
    """
    similarity = np.exp(SHARPNESS * (candidates @ candidates.T - 1))
    covered = np.exp(SHARPNESS * ((candidates @ seen.T).max(1, initial=-np.inf) - 1))
    doubt, picks = np.exp(-DOUBT * margins).astype(similarity.dtype), list[int]()
    for _ in range(min(count, len(candidates))):
        gain = doubt * ((similarity - covered).clip(0) @ doubt)
        gain[picks] = -1
        picks.append(int(gain.argmax()))
        covered = np.maximum(covered, similarity[picks[-1]])
    return picks
