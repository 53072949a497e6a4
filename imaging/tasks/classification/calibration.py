"""What validation images decide: the temperature, the classes' priors and the decision threshold."""

import math

import numpy as np

from imaging.tasks.classification.hierarchy import Hierarchy

UNSEEN_LOGIT = -1e4  # gives a probability of exactly 0, and unlike infinity a gradient
MARGIN = 1e-6  # beyond float32's rounding of a probability


def calibrate(classes: Hierarchy, logits: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    """Return the `temperature`, and any `prior_<k>` and `threshold` that the classes' decision rule needs.

    Args:
        logits: (images, fine), of validation images.
        shares: (images, fine + coarse): the share of graders who gave each label; all 0 for a blank.
    """
    from scipy.special import softmax  # slow to import, and predict needs none

    logits, allowed = (logits + logit_offsets(classes)).astype(float), classes.allowed(classes.labels)
    images, labels = shares.nonzero()
    found = {"temperature": fit_temperature(logits[images], allowed[labels], shares[images, labels])}
    p = softmax(logits / found["temperature"], 1)
    if classes.balance:
        # A coarse label is shared among its fine classes as the model sees fit.
        counts = (p * ((shares / (p @ allowed.T + 1e-300)) @ allowed)).sum(0) + 0.5
        found |= {f"prior_{k}": float(prior) for k, prior in enumerate(counts / counts.sum())}
    if classes.wanted:
        scores = p @ classes.allowed([str(classes.positive)])[0]
        found["threshold"] = fit_threshold(scores[threshold_side(classes, shares)], *classes.wanted)
    return found


def fit_temperature(logits: np.ndarray, allowed: np.ndarray, weights: np.ndarray | float = 1) -> float:
    """Return the divisor of (images, classes) validation logits that makes their labels likeliest.

    `allowed` is 1 for each class that an image's label admits. A normal prior on the temperature's logarithm
    keeps a few faultless images from asking for total certainty.
    """
    from scipy.special import softmax

    def cost(log_temperature: float) -> float:
        likelihoods = (softmax(logits.astype(float) / np.exp(log_temperature), 1) * allowed).sum(1)
        return -(weights * np.log(likelihoods + 1e-300)).sum() + (log_temperature / 0.5) ** 2 / 2

    return float(np.exp(min(np.linspace(-2, 2, 161), key=cost)))


def logit_offsets(classes: Hierarchy) -> np.ndarray:
    """Return what to add to (…, fine) logits so that an unseen class is never predicted."""
    return UNSEEN_LOGIT * np.isin(classes.fine, classes.unseen)


def threshold_side(classes: Hierarchy, shares: np.ndarray) -> np.ndarray:
    """Return a mask of the images that set the threshold: positives for a sensitivity, or else negatives."""
    positive = classes.allowed(classes.labels) @ classes.allowed([str(classes.positive)])[0] > 0
    return shares @ (positive == (classes.sensitivity is not None)) > 0.5


def fit_threshold(scores: np.ndarray, measure: str, wanted: float) -> float:
    """Return the least score of a positive call, from the scores of the images on the `threshold_side`.

    A new image is as likely to fall in any of the n + 1 gaps between n scores. So the threshold gives up the
    most gaps that `wanted` allows, and the measure is at least `wanted` on average.
    """
    rank = max(math.floor((1 - wanted) * (len(scores) + 1) + 1e-9), 1)
    if measure == "sensitivity":
        return float(np.sort(scores)[rank - 1] - MARGIN)
    return float(np.sort(scores)[-rank] + MARGIN)


def images_needed(wanted: float) -> int:
    """Return how many images `fit_threshold` needs to keep its promise."""
    return math.ceil(wanted / (1 - wanted) - 1e-9)
