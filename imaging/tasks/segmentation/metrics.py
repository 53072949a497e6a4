"""Metrics for outlines: each image first, then their mean."""

from itertools import combinations
from typing import Any

import cv2
import numpy as np

from imaging.data.masks import majority
from imaging.evaluation.icc import icc_two_way
from imaging.evaluation.intervals import Bootstrap, Estimate, ratio

MODEL = "the model"  # no observer has this name, since column keys have no spaces
LOST_BELOW = 0.5  # Dice


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """1 where both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0


def boundary_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From each pixel of either outline to the other outline, in pixels."""
    if not (first.any() and second.any()):
        return np.array([np.nan])
    left, top, width, height = cv2.boundingRect((first | second).view(np.uint8))
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    masks = (
        np.pad(mask[top : top + height, left : left + width], 1).astype(np.uint8) for mask in (first, second)
    )
    edges = [mask > cv2.erode(mask, cross) for mask in masks]
    fields = [
        cv2.distanceTransform((~edge).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for edge in edges
    ]
    distances = np.r_[fields[0][edges[1]], fields[1][edges[0]]].astype(float)
    return np.sqrt(np.rint(distances**2))  # OpenCV's last digit varies from call to call


def score_case(found: np.ndarray, observers: dict[str, np.ndarray]) -> dict[str, Any]:
    """One image's scores against the majority vote, and what comparing with observers needs."""
    truth, raters = majority(list(observers.values())), {**observers, MODEL: found}
    overlap, distances = dice(found, truth), boundary_distances(found, truth)
    areas = {name: np.count_nonzero(mask) for name, mask in raters.items()}
    true_area = np.count_nonzero(truth)
    return {
        "dice": overlap,
        "iou": overlap / (2 - overlap),
        "boundary_mean_px": float(distances.mean()),
        "boundary_95_px": float(np.percentile(distances, 95)),
        "true_area_px": true_area,
        "area_error_percent": 100 * (areas[MODEL] - true_area) / true_area if true_area else np.nan,
        "areas": areas,
        "pairs": {
            frozenset(pair): dice(raters[pair[0]], raters[pair[1]]) for pair in combinations(raters, 2)
        },
    }


def segmentation_metrics(cases: list[dict[str, Any]], units: np.ndarray) -> dict[str, Any]:
    """A lost complex counts as Dice 0 and area 0. It has no boundary distance."""
    bootstrap = Bootstrap(units)

    def column(key: str) -> np.ndarray:
        return np.array([case[key] for case in cases], float)

    areas = np.c_[[case["areas"][MODEL] for case in cases], column("true_area_px")]
    errors = column("area_error_percent")
    known = errors[np.isfinite(errors)]
    limits = known.mean() + np.array([-1.96, 1.96]) * known.std(ddof=1) if len(known) > 1 else [np.nan] * 2
    metrics = {
        "n": len(cases),
        **{key: bootstrap.mean(column(key)) for key in ("dice", "iou", "boundary_mean_px", "boundary_95_px")},
        "lowest_dice": column("dice").min(),
        "lost": bootstrap.proportion(column("dice") < LOST_BELOW, column("true_area_px") > 0),
        "area_error_percent": bootstrap.mean(errors),
        "absolute_area_error_percent": bootstrap.mean(abs(errors)),
        "area_limits_of_agreement_percent": limits,
        "area_icc": bootstrap.estimate(
            lambda draws: np.array(
                [icc_two_way(areas.repeat(counts.astype(int), 0)).value for counts in draws]
            )
        ),
    }
    observers = list(dict.fromkeys(name for case in cases for name in case["areas"] if name != MODEL))
    return metrics | (
        {"observers": _beside_observers(cases, observers, bootstrap)} if len(observers) > 1 else {}
    )


def _beside_observers(
    cases: list[dict[str, Any]], observers: list[str], bootstrap: Bootstrap
) -> dict[str, Any]:
    """Scores every rater, the model included, against each single observer."""
    raters = [*observers, MODEL]
    areas = {name: np.array([case["areas"].get(name, np.nan) for case in cases], float) for name in raters}

    def pair_dice(*pairs: tuple[str, str]) -> np.ndarray:
        values = np.array([[case["pairs"].get(frozenset(pair), np.nan) for pair in pairs] for case in cases])
        return ratio(np.nansum(values, 1), np.isfinite(values).sum(1))

    against: dict[str, dict[str, dict[str, Estimate | float]]] = {}
    for reference in observers:
        others = [name for name in raters if name != reference]
        differences = np.array([areas[name] - areas[reference] for name in others])
        ranks = average_ranks(abs(differences))
        against[reference] = {
            name: {
                "dice": bootstrap.mean(pair_dice((name, reference))),
                "average_rank": rank,
                "bias_px": known.mean() if len(known := difference[np.isfinite(difference)]) else np.nan,
                "variance_px2": known.var(ddof=1) if len(known) > 1 else np.nan,
            }
            for name, difference, rank in zip(others, differences, ranks, strict=True)
        }
    with_model = pair_dice(*((MODEL, name) for name in observers))
    with_each_other = pair_dice(*combinations(observers, 2))
    return {
        "model_dice": bootstrap.mean(with_model),
        "observer_dice": bootstrap.mean(with_each_other),
        "model_minus_observer_dice": bootstrap.mean(with_model - with_each_other),
        "against": against,
    }


def average_ranks(distances: np.ndarray) -> np.ndarray:
    """(raters, images) to each rater's mean rank, 1 the nearest, on images that all rated. Ties share."""
    complete = distances[:, np.isfinite(distances).all(0)]
    ranks = (complete[:, None] > complete).sum(1) + ((complete[:, None] == complete).sum(1) + 1) / 2
    return ratio(ranks.sum(1), np.array(complete.shape[1]))
