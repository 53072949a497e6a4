"""Metrics for separate objects: detection, counts, and the outlines of those that were found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imaging.data.instances import Instances
from imaging.data.tables import Row
from imaging.evaluation.intervals import POSITIVE, UNBOUNDED, UNIT, Jackknife, ratio
from imaging.evaluation.scorecard import Measure, Scorecard

LEAST_IOU = 0.5


@dataclass(frozen=True)
class Matches:
    """How the objects found in one image compare with the marked ones."""

    found: int  # without those that lie mostly in an ignored region
    true: int
    dice: list[float]  # of each matched pair

    def columns(self) -> dict[str, Any]:
        """Return the image's scores for predictions.csv."""
        matched, total = len(self.dice), self.found + self.true
        return {
            "true_objects": self.true,
            "matched_objects": matched,
            "count_error": self.found - self.true,
            "f1": 2 * matched / total if total else 1.0,
            "matched_dice": float(np.mean(self.dice)) if matched else np.nan,
        }


def match_objects(labels: np.ndarray, marked: Instances) -> Matches:
    """Pair the objects of a label image with the marked ones, one to one, at an IoU of 0.5 or more."""
    from scipy.optimize import linear_sum_assignment

    ignored, count = marked.ignore_mask(), int(labels.max())

    def by_label(values: np.ndarray) -> np.ndarray:
        return np.bincount(values[values > 0], minlength=count + 1)[1:]

    shared = np.array([by_label(labels[each.window][each.mask]) for each in marked.objects])
    shared = shared.reshape(len(marked.objects), count)
    areas = by_label(labels)
    sums = areas + np.array([each.area for each in marked.objects])[:, None]
    iou = ratio(shared, sums - shared)
    rows, columns = linear_sum_assignment(np.where(iou >= LEAST_IOU, 1 + iou, 0), maximize=True)
    paired = iou[rows, columns] >= LEAST_IOU
    counted = 2 * by_label(labels[ignored]) < areas
    counted[columns[paired]] = True
    return Matches(
        int(counted.sum()), len(marked.objects), (2 * shared / sums)[rows, columns][paired].tolist()
    )


def measures(scores: dict[str, np.ndarray], jackknife: Jackknife) -> dict[str, Measure]:
    """Return the statistics of `Matches.columns`, given as an array for each column. Objects are pooled."""
    errors, pairs = scores["count_error"], scores["matched_objects"]
    true, matched = jackknife.sums(scores["true_objects"]), jackknife.sums(pairs)
    found, dice = true + jackknife.sums(errors), jackknife.sums(np.nan_to_num(scores["matched_dice"]) * pairs)
    return {
        "f1": Measure(f"F1 at IoU {LEAST_IOU}", ratio(2 * matched, found + true), UNIT, tested=True),
        "precision": Measure("Precision", ratio(matched, found), UNIT),
        "recall": Measure("Recall", ratio(matched, true), UNIT),
        "matched_dice": Measure("Dice of matched objects", ratio(dice, matched), UNIT, among=pairs > 0),
        "absolute_count_error": Measure(
            "Count error, absolute", jackknife.means(abs(errors)), POSITIVE, False
        ),
    }


def object_metrics(
    scores: dict[str, np.ndarray], groups: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, Any]:
    """Return the content of metrics.json, given each image's scores, group and fold."""
    jackknife, errors = Jackknife(groups, folds), scores["count_error"]
    return {
        "n": len(groups),
        "true_objects": int(scores["true_objects"].sum()),
        **{
            key: jackknife.estimate(measure.replicates, measure.bounds, measure.among)
            for key, measure in measures(scores, jackknife).items()
        },
        "count_error": jackknife.mean(errors, UNBOUNDED, models_vary=True),
        "count_right": jackknife.proportion(errors == 0),
    }


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures, from the scores of each image in its predictions.csv."""
    keys = Matches(0, 0, []).columns()
    scores = {key: np.array([float(row[key] or "nan") for row in rows]) for key in keys}
    truth = [f"{count:.0f} objects" for count in scores["true_objects"]]
    return Scorecard(measures(scores, jackknife), truth, "matched_dice", "Dice")
