"""Temperature scaling."""

import numpy as np
from scipy.special import softmax


def fit_temperature(logits: np.ndarray, allowed: np.ndarray) -> float:
    """Return the divisor of (images, classes) validation logits that makes their labels likeliest.

    `allowed` is 1 for each class that an image's label admits. A normal prior on the temperature's logarithm
    keeps a few faultless images from asking for total certainty.
    """

    def cost(log_temperature: float) -> float:
        likelihoods = (softmax(logits.astype(float) / np.exp(log_temperature), 1) * allowed).sum(1)
        return -np.log(likelihoods + 1e-300).sum() + (log_temperature / 0.5) ** 2 / 2

    return float(np.exp(min(np.linspace(-2, 2, 161), key=cost)))
