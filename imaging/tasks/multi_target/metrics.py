"""The measures by which runs with several targets are compared."""

from typing import Any

import numpy as np

from imaging.data.tables import Row, column_key
from imaging.evaluation.intervals import UNIT, Jackknife
from imaging.evaluation.scorecard import Measure, Scorecard
from imaging.tasks.classification import metrics as classification
from imaging.tasks.multi_target.classes import target_column


def flatten(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return a classifier's metrics with those of its finest level at the top, and its name as `level`."""
    level = "fine" if "fine" in metrics else "coarse"
    return metrics[level] | {"level": level} | {key: each for key, each in metrics.items() if key != level}


def correctness(labels: list[str], calls: list[str | None], members: dict[str, list[str]]) -> np.ndarray:
    """Return 1 where a predicted class fits its label, NaN where the label is blank, and otherwise 0."""
    pairs = zip(labels, calls, strict=True)
    return np.array(
        [call in members.get(label, [label]) if label else np.nan for label, call in pairs], float
    )


def mean_accuracy(jackknife: Jackknife, targets: list[np.ndarray]) -> np.ndarray:
    """Return the replicates of the mean of the targets' accuracies, given the `correctness` of each."""
    return jackknife.means(np.array(targets).T).mean(1)


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures: the mean accuracy, which ranks, and then those of each target."""
    labels = {name: [row[f"true_{name}"] for row in rows] for name in metrics["targets"]}
    truth = [" / ".join(each) for each in zip(*labels.values(), strict=True)]
    card, right, classes = Scorecard({}, truth, score_name="accuracy"), [], []
    for name, stored in metrics["targets"].items():
        own = [_as_classifier(row, name, stored, list(labels)) for row in rows]
        if any(labels[name]):
            right.append(correctness(labels[name], [row[name] for row in rows], stored["hierarchy"]))
        if "level" not in stored or not any(row["true_class"] for row in own):
            continue
        part = classification.scorecard(stored | {stored["level"]: stored}, own, jackknife)
        for key, measure in part.measures.items():
            measure.title, measure.tested = f"{name} {measure.title}", key == f"{stored['level']}.accuracy"
            measure.beside = measure.beside and _path(name, measure.beside, stored)
            card.measures[_path(name, key, stored)] = measure
        card.tie_breaker = card.tie_breaker or _path(name, str(part.tie_breaker), stored)
        card.notes += [f"{name}: {note}" for note in part.notes]
        card.warnings += [f"{name} {warning}" for warning in part.warnings]
        classes.append(f"{name}: {part.classes}")
        if name == metrics["ranked_target"] and part.ranking:
            card.ranking = (f"{name}: {part.ranking[0]}", part.ranking[1])
    mean = Measure("mean accuracy of the targets", mean_accuracy(jackknife, right), UNIT, tested=True)
    card.measures, card.classes = {"mean_accuracy": mean} | card.measures, "; ".join(classes)
    return card


def _path(name: str, key: str, stored: dict[str, Any]) -> str:
    return f"targets.{name}.{key.removeprefix(stored['level'] + '.')}"


def _as_classifier(row: Row, name: str, stored: dict[str, Any], names: list[str]) -> Row:
    """Return one target's cells under a classifier's column names."""
    classes = [each for coarse, fine in stored["hierarchy"].items() for each in [coarse, *fine]]
    keys = ["fine", "true_class", *(column_key(f"p_{each}") for each in classes)]
    cells = {key: row[target_column(name, key)] for key in keys}
    flat = all(fine == [coarse] for coarse, fine in stored["hierarchy"].items())
    cells["coarse"] = row[name if flat else target_column(name, "coarse")]
    if not row[name] and any(row[other] for other in names):  # undefined, given the other targets
        cells["true_class"] = ""
    return Row(row.number, list(cells.values()), {key: place for place, key in enumerate(cells)})
