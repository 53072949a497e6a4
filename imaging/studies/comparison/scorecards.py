"""A finished run's measures, rebuilt from its files so that they can be taken on any of its images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imaging.data.tables import Row, column_key
from imaging.evaluation.classification import auc, kappa
from imaging.evaluation.icc import icc_two_way
from imaging.evaluation.intervals import Statistic, ratio


@dataclass
class Measure:
    title: str
    statistic: Statistic
    main: bool = False  # differences in it are tested


@dataclass
class Scorecard:
    # By their path in the run's metrics.json, such as coarse.accuracy. The first ranks: higher is better.
    measures: dict[str, Measure]
    tie_breaker: str  # a measure; lower is better
    score_name: str  # of val_score in history.csv
    classes: str
    truth: list[str]  # of each image
    roc: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # class: is it, and its p
    ranking: tuple[str, np.ndarray] | None = None  # what orders embryos, and its value for each image


def _mean(values: np.ndarray) -> Statistic:
    """Leaves out NaN."""
    terms = np.c_[np.nan_to_num(values), np.isfinite(values)].astype(float)
    return lambda weights: ratio(*(weights @ terms).T)


def _classification(metrics: dict[str, Any], rows: list[Row], chosen: list[int]) -> Scorecard:
    labels, positive = [row["true_class"] for row in rows], metrics["positive"]
    levels = {level: metrics[level]["classes"] for level in ("coarse", "fine") if level in metrics}
    parents = _coarse_classes(metrics, labels)
    labels = [labels[place] for place in chosen]
    card = Scorecard({}, "coarse.log_loss", "accuracy", " / ".join(map(", ".join, levels.values())), labels)
    card.classes += f" (positive: {positive})" * bool(positive)
    for level, names in levels.items():
        keys = [column_key(f"p_{name}") for name in names]
        p = np.array([[float(rows[place][key]) for key in keys] for place in chosen])
        truth = [parents[label] for label in labels] if level == "coarse" else labels
        is_true = np.array(truth)[:, None] == np.array(names)
        ordinal = len(names) > 2 and "weighted_kappa" in metrics[level]
        measures = _level_measures(is_true, p, ordinal)
        if level == "coarse":
            measures["macro_auc"].main = True
            shown = [positive] if positive else names[len(names) == 2 :]
            card.roc = {name: (is_true[:, k], p[:, k]) for k, name in enumerate(names) if name in shown}
            if positive:
                k = names.index(positive)
                true, called = is_true[:, k], p.argmax(1) == k
                measures["sensitivity"] = Measure("sensitivity", _mean(np.where(true, called, np.nan)))
                measures["specificity"] = Measure("specificity", _mean(np.where(true, np.nan, ~called)))
                card.ranking = (f"the probability of {positive}", p[:, k])
        if ordinal:
            card.ranking = ("expected class", p @ np.arange(len(names)))
        for key, measure in measures.items():
            measure.title = f"{len(names)}-class {measure.title}"
            card.measures[f"{level}.{key}"] = measure
    return card


def _coarse_classes(metrics: dict[str, Any], labels: list[str]) -> dict[str, str]:
    """Of each label. A folder from evaluate has no hierarchy, but the counts of the classes fix it,
    since fine classes are listed in the order of their coarse ones."""
    coarse = metrics["coarse"]["per_class"]
    fine = sorted(
        (label for label in labels if label not in coarse),
        key=metrics.get("fine", {"classes": []})["classes"].index,
    )
    parents = [name for name, scores in coarse.items() for _ in range(scores["n"] - labels.count(name))]
    return dict(zip(fine, parents, strict=True)) | {name: name for name in coarse}


def _level_measures(is_true: np.ndarray, p: np.ndarray, ordinal: bool) -> dict[str, Measure]:
    exact = np.flatnonzero(is_true.any(1))  # the others have only a coarse label
    is_true, p = is_true[exact], p[exact]
    is_called, present = np.eye(p.shape[1], dtype=bool)[p.argmax(1)], np.flatnonzero(is_true.any(0))

    def measure(title: str, parts: list[Statistic], main: bool = False) -> Measure:
        def statistic(weights: np.ndarray) -> np.ndarray:
            if not len(exact):
                return np.full(len(weights), np.nan)
            weights = weights if len(exact) == weights.shape[1] else weights.take(exact, 1)
            return np.mean([part(weights) for part in parts], 0)

        return Measure(title, statistic, main)

    right = (is_true & is_called).any(1)
    measures = {
        "accuracy": measure("accuracy", [_mean(right)], main=True),
        "balanced_accuracy": measure(
            "balanced accuracy", [_mean(np.where(is_true[:, k], right, np.nan)) for k in present]
        ),
        "macro_auc": measure("macro AUC", [auc(is_true[:, k], p[:, k]) for k in present]),
        "log_loss": measure("log loss", [_mean(-np.log(p[is_true].clip(1e-15)))]),
    }
    if ordinal:
        measures["weighted_kappa"] = measure("weighted kappa", [kappa(is_true, is_called, quadratic=True)])
    return measures


def _segmentation(metrics: dict[str, Any], rows: list[Row], chosen: list[int]) -> Scorecard:
    def column(key: str, blank: str = "") -> np.ndarray:
        return np.array([float(rows[place][key] or blank) for place in chosen])

    areas = np.c_[column("area_px", "0"), column("true_area_px")]
    measures = {
        "dice": Measure("Dice", _mean(column("dice")), main=True),
        "iou": Measure("IoU", _mean(column("iou"))),
        "absolute_area_error_percent": Measure(
            "Area error, absolute (%)", _mean(abs(column("area_error_percent", "nan"))), main=True
        ),
        "area_icc": Measure(
            "Area ICC(2,1)",
            lambda draws: np.array([icc_two_way(areas.repeat(each.astype(int), 0)).value for each in draws]),
        ),
    }
    truth = [f"a mask of {area:.0f} px" for area in areas[:, 1]]
    return Scorecard(measures, "absolute_area_error_percent", "Dice", "", truth)


# By kind of task. Each takes metrics.json, all rows of predictions.csv, and the places of those to score.
SCORECARDS: dict[str, Callable[[dict[str, Any], list[Row], list[int]], Scorecard]] = {
    "classification": _classification,
    "segmentation": _segmentation,
}
