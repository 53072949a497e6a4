"""One call from several focal planes of an embryo."""

from collections import defaultdict

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.tables import column_key
from imaging.inference.results import NO_EMBRYO, call
from imaging.inference.spec import ModelSpec
from imaging.tasks.base import Row
from imaging.tasks.classification.task import ClassificationTask


def plane_problems(spec: ModelSpec, samples: list[Sample], column: str) -> list[str]:
    if not spec.classes:
        return ["--combine is for classifiers. Leave it out."]
    if not any(column_key(column) in sample.cells for sample in samples):
        return [
            f"--combine: the input has no column '{column}'. Give a table with one that names each embryo."
        ]
    return [
        f"{sample.where}: '{column}' is blank. Name the embryo."
        for sample in samples
        if not sample[column_key(column)]
    ]


def combine_planes(spec: ModelSpec, samples: list[Sample], rows: dict[int, Row], column: str) -> list[Row]:
    """Averages the probabilities of the planes that show an embryo."""
    assert spec.classes
    planes, combined, task = defaultdict(list), [], ClassificationTask(spec, samples)
    for index, row in rows.items():
        planes[samples[index][column_key(column)]].append(row)
    for embryo, every in planes.items():
        result, used = None, [row for row in every if row["coarse"] and NO_EMBRYO not in row["flag"]]
        if used:
            fine = np.mean([[row[f"p_{name}"] for name in spec.classes.fine] for row in used], 0)
            common = set.intersection(*(set(row["flag"].split("; ")) for row in used)) - {
                "",
                "uncertain call",
            }
            result = call(spec, fine, [], sorted(common))
        flag = "; ".join(result.flags) if result else NO_EMBRYO
        combined.append({"embryo": embryo, "planes": len(used), **task.calls(result), "flag": flag})
    return combined
