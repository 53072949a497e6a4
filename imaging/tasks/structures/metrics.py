"""Metrics for structures: each image first, then their mean."""

from typing import Any

import numpy as np

from imaging.data.tables import Row
from imaging.evaluation.intervals import POSITIVE, UNBOUNDED, UNIT, Jackknife, ratio
from imaging.evaluation.scorecard import Measure, Scorecard
from imaging.evaluation.shapes import measure_shape
from imaging.tasks.structures.decode import IGNORED
from imaging.tasks.structures.geometry import thickness


def overlaps(found: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """Return (3, count) pixels of each structure: in both label images, in `found`, and in `truth`.

    Pixels that `truth` ignores count for neither.
    """
    used = (truth != IGNORED) & ((found | truth) > 0)
    found, truth = found[used], truth[used]
    return np.array(
        [np.bincount(each, minlength=count + 1)[1:] for each in (found[found == truth], found, truth)]
    )


def dices(areas: np.ndarray) -> np.ndarray:
    """Return each structure's Dice from its `overlaps`. It is NaN where neither image has the structure."""
    return ratio(2 * areas[0], areas[1] + areas[2])


def mean_dice(areas: np.ndarray) -> float:
    """Return the mean Dice of the structures that either image has, or 1 if both are empty."""
    return _mean(dices(areas))


def _mean(scores: np.ndarray) -> float:
    return float(np.nanmean(scores)) if np.isfinite(scores).any() else 1.0


def score_case(found: np.ndarray, truth: np.ndarray, names: list[str]) -> dict[str, float]:
    """Return one image's scores: `dice` and `iou`, and for each structure `<name>_dice` and so on."""
    areas = overlaps(found, truth, len(names))
    dice = dices(areas)
    case = {"dice": _mean(dice), "iou": _mean(dice / (2 - dice))}
    whole = not (truth == IGNORED).any()  # or else a ring's thickness is unknown
    for place, name in enumerate(names):
        _, area, true_area = areas[:, place].tolist()
        true_mask, error = truth == place + 1, np.nan
        if whole and area and (shape := measure_shape(true_mask)) and shape.mean_thickness:
            predicted = getattr(measure_shape(found == place + 1), "mean_thickness", None)
            error = np.nan if predicted is None else predicted - shape.mean_thickness
        scores = {
            "dice": dice[place],
            "iou": dice[place] / (2 - dice[place]),
            "true_area_px": true_area,
            "area_error_percent": 100 * (area - true_area) / true_area if true_area else np.nan,
            "thickness_error_px": error,
            "true_thickness_px": thickness(true_mask),
        }
        case |= {f"{name}_{key}": value for key, value in scores.items()}
    return case


def structure_metrics(
    cases: list[dict[str, float]], names: list[str], jackknife: Jackknife
) -> dict[str, Any]:
    """Return the metrics of the results of `score_case`."""

    def column(key: str) -> np.ndarray:
        return np.array([case[key] for case in cases], float)

    def overlap(prefix: str) -> dict[str, Any]:
        return {key: jackknife.mean(column(prefix + key), UNIT, models_vary=True) for key in ("dice", "iou")}

    def structure(name: str) -> dict[str, Any]:
        present, errors = column(f"{name}_true_area_px") > 0, column(f"{name}_area_error_percent")
        thickness_errors = column(f"{name}_thickness_error_px")
        return overlap(f"{name}_") | {
            "missed": jackknife.proportion(column(f"{name}_dice") == 0, present),
            "found_where_absent": jackknife.proportion(column(f"{name}_dice") == 0, ~present),
            "area_error_percent": jackknife.mean(errors, UNBOUNDED, models_vary=True),
            "absolute_area_error_percent": jackknife.mean(abs(errors), POSITIVE, models_vary=True),
            "thickness_error_px": jackknife.mean(thickness_errors, UNBOUNDED, models_vary=True)
            | {"n": int(np.isfinite(thickness_errors).sum())},
        }

    return {"n": len(cases), **overlap(""), "structures": {name: structure(name) for name in names}}


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures, from the scores of each image in its predictions.csv."""

    def measure(title: str, key: str, tested: bool = False) -> Measure:
        values = np.array([float(row[key] or "nan") for row in rows])
        return Measure(title, jackknife.means(values), UNIT, tested=tested, among=np.isfinite(values))

    names = sorted(metrics["structures"])
    measures = {"dice": measure("Mean Dice", "dice", tested=True), "iou": measure("Mean IoU", "iou")}
    measures |= {f"structures.{name}.dice": measure(f"Dice, {name}", f"{name}_dice") for name in names}
    truth = [", ".join(f"{name} of {row[f'{name}_true_area_px']} px" for name in names) for row in rows]
    return Scorecard(measures, truth, "iou", "Dice", ", ".join(names))
