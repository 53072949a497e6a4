"""The measures by which runs of Gardner grades are compared."""

from typing import Any

import numpy as np

from imaging.data.tables import Row, column_key
from imaging.evaluation.intervals import UNIT, Jackknife
from imaging.evaluation.scorecard import Measure, Scorecard
from imaging.tasks.gardner.decode import POINTS
from imaging.tasks.gardner.grades import CLASSES
from imaging.tasks.multi_target import metrics as multi_target


def scorecard(metrics: dict[str, Any], rows: list[Row], jackknife: Jackknife) -> Scorecard:
    """Return the measures of the three parts, and the accuracy of the whole grade."""
    card = multi_target.scorecard(metrics, rows, jackknife)
    labels = ["" if "?" in row["true_grade"] else row["true_grade"] for row in rows]
    if any(labels):
        right = multi_target.correctness(labels, [row["grade"] for row in rows], {})
        card.measures["grade.accuracy"] = Measure(
            "grade accuracy", jackknife.means(right), UNIT, among=np.isfinite(right)
        )
    points = {column_key(f"p_{part}_{name}"): POINTS[name] for part in CLASSES for name in CLASSES[part]}
    scores = [sum(float(row[key] or 0) * value for key, value in points.items()) for row in rows]
    card.ranking = ("the expected points of the grade", np.array(scores))
    return card
