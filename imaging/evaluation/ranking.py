"""How well scores order the embryos of each patient.

A patient's `scores` have the shape (embryos,). Her `truth` is (embryos, 2): the lowest and highest score that
each target stands for. One embryo is known to be better if its lowest is above the other's highest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from imaging.evaluation.intervals import SIGNED, UNIT, Estimate, Jackknife, clopper_pearson, no_interval


def concordance(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of pairs with a better embryo that the scores put in order. A tie counts half."""
    signs = [
        np.sign(score - scores[truth[:, 1] < low]) for score, low in zip(scores, truth[:, 0], strict=True)
    ]
    return float(sum(map(np.sum, signs)) / sum(map(len, signs)) + 1) / 2


def best_embryos(truth: np.ndarray) -> np.ndarray:
    """Return a mask of the embryos than which none is known to be better."""
    return truth[:, 1] >= truth[:, 0].max()


def ranking_metrics(
    patients: Sequence[tuple[np.ndarray, np.ndarray]], groups: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, Any]:
    """Return means over the patients whose embryos differ, or only their number if there are none.

    Args:
        patients: Each one's scores and truth.
        groups, folds: Shape (patients,), for `Jackknife`.
    """
    kept = [at for at, (_, truth) in enumerate(patients) if len(truth) and not best_embryos(truth).all()]
    if not kept:
        return {"patients": 0}
    rows = []
    for scores, truth in (patients[at] for at in kept):
        best = best_embryos(truth)
        rows.append([concordance(scores, truth), best[scores == scores.max()].mean(), best.mean()])
    concordances, hits, chances = np.array(rows).T
    jackknife = Jackknife(groups[kept], None if folds is None else folds[kept])
    mean = jackknife.mean(concordances, UNIT)
    return {
        "patients": len(kept),
        "concordance": _share(jackknife, concordances) if np.isnan(mean["ci_low"]) else mean,
        "top_is_best": _share(jackknife, hits),
        "random_is_best": no_interval(chances.mean()),
        "top_minus_random": jackknife.mean(hits - chances, SIGNED),
    }


def _share(jackknife: Jackknife, values: np.ndarray) -> Estimate:
    """Return the mean of values from 0 to 1, with the limits of a proportion, which varies no less."""
    value, size = float(values.mean()), jackknife.effective_size(values > 0.5, np.ones(len(values), bool))
    low, high = clopper_pearson(value * size, size)
    return {"value": value, "ci_low": low, "ci_high": high}
