"""Metrics for outlines: each image first, then their mean."""

from itertools import combinations
from typing import Any

import cv2
import numpy as np

from imaging.data.masks import majority
from imaging.data.tables import Row
from imaging.evaluation.icc import icc_jackknife, icc_statistic
from imaging.evaluation.intervals import POSITIVE, SIGNED, UNBOUNDED, UNIT, Estimate, Jackknife, ratio
from imaging.evaluation.scorecard import Measure, Scorecard

MODEL = "the model"  # no observer has this name, since column keys have no spaces
LOST_BELOW = 0.5  # Dice
MEANS = {
    "dice": UNIT,
    "iou": UNIT,
    "boundary_mean_px": POSITIVE,
    "boundary_95_px": POSITIVE,
    "area_error_percent": UNBOUNDED,
}


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice overlap of two boolean masks: 1 where both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0


def boundary_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distance in pixels from each point of either mask's outline to the other outline."""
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
    """Return one mask's scores against the observers' majority, and every rater's area and pairwise Dice."""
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


def segmentation_metrics(
    cases: list[dict[str, Any]], units: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, Any]:
    """Return the metrics of the results of `score_case`, given each one's group and fold.

    A complex that was not found counts as Dice 0 and area 0, and has no boundary distance.
    """
    jackknife = Jackknife(units, folds)

    def column(key: str) -> np.ndarray:
        return np.array([case[key] for case in cases], float)

    areas = np.c_[[case["areas"][MODEL] for case in cases], column("true_area_px")]
    errors = column("area_error_percent")
    known = errors[np.isfinite(errors)]
    limits = known.mean() + np.array([-1.96, 1.96]) * known.std(ddof=1) if len(known) > 1 else [np.nan] * 2
    metrics = {
        "n": len(cases),
        **{key: jackknife.mean(column(key), bounds, models_vary=True) for key, bounds in MEANS.items()},
        "lowest_dice": column("dice").min(),
        "lost": jackknife.proportion(column("dice") < LOST_BELOW, column("true_area_px") > 0),
        "absolute_area_error_percent": jackknife.mean(abs(errors), POSITIVE, models_vary=True),
        "area_limits_of_agreement_percent": limits,
        "area_icc": icc_jackknife(areas, units),
    }
    observers = list(dict.fromkeys(name for case in cases for name in case["areas"] if name != MODEL))
    if len(observers) > 1:
        metrics["observers"] = _beside_observers(cases, observers, jackknife)
    return metrics


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures, from the scores of each image in its predictions.csv."""

    def column(key: str, blank: str = "") -> np.ndarray:
        return np.array([float(row[key] or blank) for row in rows])

    areas = np.c_[column("area_px", "0"), column("true_area_px")]
    errors = jackknife.means(abs(column("area_error_percent", "nan")))
    measures = {
        "dice": Measure("Dice", jackknife.means(column("dice")), UNIT, tested=True),
        "iou": Measure("IoU", jackknife.means(column("iou")), UNIT),
        "absolute_area_error_percent": Measure("Area error, absolute (%)", errors, POSITIVE, False, True),
        "area_icc": Measure("Area ICC(2,1)", jackknife.replicates(icc_statistic(areas)), SIGNED),
    }
    truth = [f"a mask of {area:.0f} px" for area in areas[:, 1]]
    return Scorecard(measures, truth, "absolute_area_error_percent", "Dice")


def _beside_observers(
    cases: list[dict[str, Any]], observers: list[str], jackknife: Jackknife
) -> dict[str, Any]:
    """Score every rater, the model included, against each single observer."""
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
                "dice": jackknife.mean(pair_dice((name, reference)), UNIT, name == MODEL),
                "average_rank": rank,
                "bias_px": known.mean() if len(known := difference[np.isfinite(difference)]) else np.nan,
                "variance_px2": known.var(ddof=1) if len(known) > 1 else np.nan,
            }
            for name, difference, rank in zip(others, differences, ranks, strict=True)
        }
    with_model = pair_dice(*((MODEL, name) for name in observers))
    with_each_other = pair_dice(*combinations(observers, 2))
    return {
        "model_dice": jackknife.mean(with_model, UNIT, models_vary=True),
        "observer_dice": Jackknife(jackknife.groups).mean(with_each_other, UNIT),
        "model_minus_observer_dice": jackknife.mean(with_model - with_each_other, models_vary=True),
        "against": against,
    }


def average_ranks(distances: np.ndarray) -> np.ndarray:
    """Return each rater's mean rank, 1 the nearest, of (raters, images) distances without NaN. Ties share."""
    complete = distances[:, np.isfinite(distances).all(0)]
    ranks = (complete[:, None] > complete).sum(1) + ((complete[:, None] == complete).sum(1) + 1) / 2
    return ratio(ranks.sum(1), np.array(complete.shape[1]))
