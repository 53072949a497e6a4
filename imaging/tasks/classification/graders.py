"""Labels from several graders: their majority, and the model beside them."""

import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import permutations
from typing import Any

import numpy as np

from imaging.data.dataset import Dataset, Sample
from imaging.evaluation.classification import NO_CLASS, kappa
from imaging.evaluation.intervals import UNIT, Jackknife
from imaging.evaluation.report import Grid, Section, with_interval

PREFIX = "label_"


def grader_columns(dataset: Dataset) -> list[str]:
    """Return the keys of the `label_<observer>` columns, unless another column holds the label."""
    if dataset.targets or dataset.has("label", "grade"):
        return []
    return [key for sample in dataset.samples[:1] for key in sample.cells if key.startswith(PREFIX)]


def majority(votes: Iterable[str], sample: Sample) -> str:
    """Return the commonest label, or "" if all are blank.

    A tie is drawn by the file's name: leaving it out would drop the hardest images, and any fixed rule would
    favour a class or a grader.
    """
    counts = Counter(filter(None, votes))
    tied = sorted(label for label, count in counts.items() if count == max(counts.values()))
    return min(tied, key=lambda label: _lot(sample.path.name, label), default="")


def _lot(name: str, label: str) -> float:
    return np.random.default_rng(zlib.crc32(f"{name} {label}".encode())).random()


def beside_graders(
    votes: dict[str, np.ndarray],
    predicted: np.ndarray,
    ordinal: bool,
    groups: np.ndarray,
    folds: np.ndarray | None,
) -> dict[str, Any]:
    """Return how well the model and each grader agree with the other graders, if any overlap.

    Every pair of graders of an image is one case: the first is scored against the second, and so is the
    model. `votes` has each grader's (images,) class numbers or `NO_CLASS`, and `predicted` the model's.
    """
    table = np.array(list(votes.values()))
    pairs = [
        (image, grader, other)
        for image, known in enumerate((table != NO_CLASS).T)
        for grader, other in permutations(np.flatnonzero(known), 2)
    ]
    if not pairs:
        return {}
    images, graders, others = np.array(pairs).T
    classes = np.arange(max(table.max(), predicted.max()) + 1)

    def scores(chosen: np.ndarray) -> dict[str, Any]:
        rows = images[chosen]
        reference, person, model = table[others[chosen], rows], table[graders[chosen], rows], predicted[rows]
        people, fitted = (
            Jackknife(groups[rows]),
            Jackknife(groups[rows], None if folds is None else folds[rows]),
        )
        found: dict[str, Any] = {"n": len(set(rows))}
        for name, calls, jackknife in [("observer", person, people), ("model", model, fitted)]:
            found[f"{name}_agreement"] = jackknife.mean(1.0 * (calls == reference), UNIT)
            found[f"{name}_kappa"] = kappa(
                jackknife, reference[:, None] == classes, calls[:, None] == classes, quadratic=ordinal
            )
        gain = 1.0 * (model == reference) - (person == reference)
        return found | {"model_minus_observer_agreement": fitted.mean(gain)}

    each = {name: scores(graders == k) for k, name in enumerate(votes) if k in graders}
    return scores(graders >= 0) | {"weighted": ordinal, "in_place_of": each}


def graders_headline(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the summary's rows for the result of `beside_graders`."""
    return [
        ("Agreement with a single grader", with_interval(metrics["model_agreement"])),
        ("Graders' agreement with each other", with_interval(metrics["observer_agreement"])),
    ]


def graders_section(metrics: dict[str, Any]) -> Section:
    """Return the table for the result of `beside_graders`."""
    name = "weighted kappa" if metrics["weighted"] else "kappa"
    columns = {
        "observer_agreement": "Grader's agreement",
        "model_agreement": "Model's agreement",
        "model_minus_observer_agreement": "Model minus grader",
        "observer_kappa": f"Grader's {name}",
        "model_kappa": f"Model's {name}",
    }
    rows = [
        [grader, each["n"], *(with_interval(each[key]) for key in columns)]
        for grader, each in [("All graders", metrics), *metrics["in_place_of"].items()]
    ]
    note = (
        "Each row scores a grader against every other grader of the same images, and the model in that "
        "grader's place. Agreement is the share of equal labels. The model learnt from all of them, so it "
        "can agree with each more than they do with each other, and still share their mistakes."
    )
    return Section(
        "The model beside the graders", [note, Grid(["Grader", "Images", *columns.values()], rows)]
    )
