"""What a classifier learns about its own outputs, on the training side."""

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(float) - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def fit_temperature(logits: np.ndarray, allowed: np.ndarray) -> float:
    """The divisor of validation logits that makes their labels likeliest.

    A normal prior on its logarithm keeps a few faultless images from asking for total certainty.
    """
    candidates = np.linspace(-2, 2, 161)
    costs = [
        -np.log((softmax(logits / np.exp(value)) * allowed).sum(1) + 1e-300).sum() + (value / 0.5) ** 2 / 2
        for value in candidates
    ]
    return float(np.exp(candidates[np.argmin(costs)]))


def distance_limit(distances: np.ndarray) -> float:
    """Far enough beyond the training images that an ordinary embryo from another microscope is inside."""
    median, high = np.percentile(distances, [50, 95])
    return float(max(median + 3 * (high - median), 2 * median, 1e-6))
