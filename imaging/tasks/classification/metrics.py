"""A classifier's predictions, sorted into the levels at which they are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from imaging.data.tables import Row, column_key
from imaging.evaluation.classification import NO_CLASS, as_scored, level_measures, majority_baseline
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.scorecard import Scorecard
from imaging.tasks.classification.decode import written_fine
from imaging.tasks.classification.report import chance_verdict


def class_numbers(labels: Sequence[str], names: list[str], members: dict[str, list[str]]) -> np.ndarray:
    """Return each label's place in `names`, or that of its coarse class, or else `NO_CLASS`."""
    places = {label: k for k, name in enumerate(names) for label in [name, *members.get(name, [])]}
    return np.array([places.get(label, NO_CLASS) for label in labels])


def varies(truth: np.ndarray) -> bool:
    """Return whether class numbers hold two classes or more."""
    return len(set(truth) - {NO_CLASS}) > 1


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return a finished run's measures. A level with only one class is left out, if another varies."""
    labels, positive = [row["true_class"] for row in rows], metrics["positive"]
    names: dict[str, list[str]] = {
        level: metrics[level]["classes"] for level in ("coarse", "fine") if level in metrics
    }
    p = {level: np.array([_probabilities(row, classes) for row in rows]) for level, classes in names.items()}
    members = metrics.get("hierarchy") or _format_1_hierarchy(names, p)
    truth = {level: class_numbers(labels, classes, members) for level, classes in names.items()}
    levels = [level for level in names if varies(truth[level])] or list(names)[:1]
    card = Scorecard({}, labels, f"{levels[0]}.log_loss", "accuracy")
    card.classes = " / ".join(", ".join(names[level]) for level in levels)
    for level in levels:
        classes, ordinal = names[level], len(names[level]) > 2 and "weighted_kappa" in metrics[level]
        k = classes.index(positive) if positive and level == "coarse" else None
        predicted = None
        if metrics.get("decision_rule"):
            calls = [
                row["coarse"] if level == "coarse" else _fine_call(row, classes, members) for row in rows
            ]
            predicted = class_numbers(calls, classes, {})
        measures = level_measures(jackknife, truth[level], p[level], ordinal, k, predicted)
        for key, measure in measures.items():
            measure.title = f"{len(classes)}-class {measure.title}"
            card.measures[f"{level}.{key}"] = measure
        measures["accuracy"].beside = f"{level}.balanced_accuracy"
        if varies(truth[level]) and (verdict := chance_verdict(metrics[level])):
            card.warnings.append(f"{len(classes)}-class result: {verdict}")
        baseline = majority_baseline(truth[level][truth[level] != NO_CLASS])["value"]
        card.notes.append(
            f"The {len(classes)}-class majority baseline, the accuracy of always predicting the commonest "
            f"class, is {baseline:.3f}."
        )
        is_true, _, scores = as_scored(truth[level], p[level])
        if level == levels[0]:
            measures["macro_auc"].tested = varies(truth[level])
            shown = range(len(classes) == 2, len(classes)) if k is None else [k]
            card.roc = {classes[each]: (is_true[:, each], scores[:, each]) for each in shown}
        if k is not None:
            card.classes += f" (positive: {positive})"
            card.ranking = (f"the probability of {positive}", scores[:, k])
        if ordinal:
            card.ranking = ("expected class", scores @ np.arange(len(classes)))
    return card


def _fine_call(row: Row, classes: list[str], members: dict[str, list[str]]) -> str:
    p = dict(zip(classes, _probabilities(row, classes), strict=True))
    return written_fine(row.cells, {name: p[name] for name in classes if name in members})


def _probabilities(row: Row, classes: list[str]) -> list[float]:
    """An unseen class's cell is blank, and so are all those of an image without a prediction."""
    cells = [row[column_key(f"p_{name}")] for name in classes]
    return [float(cell or (0 if any(cells) else "nan")) for cell in cells]


def _format_1_hierarchy(names: dict[str, list[str]], p: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Runs of format 1 store none, but each coarse probability is the sum of the next few fine ones."""
    if len(names) < 2:
        return {}
    gaps = abs(p["coarse"].cumsum(1)[:, :, None] - p["fine"].cumsum(1)[:, None]).sum(0)
    parts = np.split(names["fine"], gaps.argmin(1)[:-1] + 1)
    return {name: part.tolist() for name, part in zip(names["coarse"], parts, strict=True)}
