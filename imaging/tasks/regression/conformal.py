"""Calibrates predictions, and sets the width of their intervals, on validation images."""

import numpy as np

COVERAGE = 0.9
MIN_GROUPS = 9  # with fewer, a conformal interval at 90% has no finite width
MAX_GAIN = 1.5


def fit_gain(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return the factor on (images,) centred predictions that fits best. It is near 0 if they are noise."""
    return float(np.clip(predicted @ truth / max(predicted @ predicted, 1e-12), 0.01, MAX_GAIN))


def conformal_margin(errors: np.ndarray, groups: np.ndarray) -> float:
    """Return the half-width that covers an image of a new group 90% of the time.

    This is hierarchical conformal prediction (Lee, Barber and Willett, 2023): every group weighs the same,
    and so does the new one. Fewer than `MIN_GROUPS` groups get Student's prediction interval.

    Args:
        errors: Shape (images,), of predictions that were made without their group.
        groups: Shape (images,).
    """
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights, count = 1 / sizes[numbers], len(sizes)
    if count < MIN_GROUPS:
        from scipy.special import stdtrit  # slow to import

        effective = len(errors) / (1 + (len(errors) / count - 1) / 2)  # if squared errors correlate by 0.5
        spread = np.sqrt((1 + 1 / effective) * weights @ errors**2 / count)
        return float(stdtrit(effective, (1 + COVERAGE) / 2) * spread)
    order = np.argsort(abs(errors))
    return float(abs(errors)[order[np.searchsorted(weights[order].cumsum(), COVERAGE * (count + 1) - 1e-9)]])
