"""The labels of a data set."""

import math
from collections import Counter

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.samples import SPLIT_NAMES
from imaging.data.splits import Partition
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.decode import Classification
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.image_level.protocols import ImageTargets


class Labels(ImageTargets):
    """`labels` has each image's fine or coarse class, or "" where its cell has a problem."""

    loss_name = "log loss"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        _require_labels(dataset)
        self.classes: Hierarchy = spec.output
        self.labels, self._problems = self.classes.read_labels(self.samples)

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Hierarchy:
        _require_labels(dataset)
        classes = Hierarchy.of(
            settings.task, {sample["label"] or sample["grade"] for sample in dataset.samples}
        )
        training = [each for each in dataset.samples if SPLIT_NAMES.get(each["split"].casefold()) != "test"]
        return classes.learnable_from(set(classes.read_labels(training)[0]))

    def problems(self) -> list[str]:
        return self._problems

    def encode(self) -> np.ndarray:
        """Return each label's index among the fine classes and then the coarse ones."""
        names = self.classes.fine + self.classes.coarse
        return np.array([names.index(label) for label in self.labels], np.int64)

    def stratify_key(self, index: int, target: None) -> str:
        return self.labels[index]

    def conflict(self, index: int, other: int) -> bool:
        labels = [self.labels[index], self.labels[other]]
        return all(labels) and not self.classes.allowed(labels).all(0).any()

    def true_score(self, index: int) -> tuple[float, float] | None:
        if (scores := self.classes.class_scores) is None or not self.labels[index]:
            return None
        admitted = scores[self.classes.allowed([self.labels[index]])[0] > 0]
        return float(admitted.min()), float(admitted.max())

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        labels, problems = np.array(self.labels), []
        used = Counter(labels[np.concatenate([partitions[0].train, partitions[0].test])])
        needed = max(3, len(partitions) - 1)
        present = [name for name in self.classes.fine if used[name]]
        if len(present) < 2 and not used[""]:
            problems.append(f"Only one class has images ({some(present)}). A classifier needs at least two.")
        for name in present:
            unseen = [partition.name for partition in partitions if name not in labels[partition.train]]
            if used[name] < needed or unseen:
                cause = f"none is left to train {some(unseen)}" if unseen else f"this split needs {needed}"
                problems.append(
                    f"Class '{name}' is too rare: it has {counted(used[name], 'image')}, and {cause}. "
                    "Add images from other groups, merge it with another class, or use fewer folds."
                )
        return problems

    def describe(self, indices: np.ndarray) -> str:
        counts = Counter(self.labels[index] for index in indices)
        names = dict.fromkeys(self.classes.fine + [name for name in self.classes.coarse if counts[name]])
        return "; ".join(f"{counts[name]} of class {name}" for name in names)

    def notes(self) -> list[str]:
        notes = []
        if self.classes.merged:
            notes.append(f"Classes {some(self.classes.merged, 9)} are merged: they had only coarse labels.")
        unseen = self.classes.unseen
        if unseen:
            notes.append(unseen_note(self.classes))
        if absent := [name for name in self.classes.seen if name not in self.labels]:
            notes.append(f"No image is labelled as class {some(absent, 9)}.")
        if count := sum(
            set(self.classes.members.get(label, [label])) <= set(unseen) for label in self.labels
        ):
            notes.append(
                f"Images of a class that the model never saw: {count}. If scored, they count as wrong, "
                "and their probability as 1e-15 in the log loss."
            )
        return notes

    def loss(self, index: int, result: Classification) -> float:
        # Without a prediction, every class is equally likely.
        p = self.classes.in_order(result.probabilities or dict.fromkeys(self.classes.seen, 1))
        return -math.log(max(p @ self.classes.allowed([self.labels[index]])[0] / p.sum(), 1e-15))


def unseen_note(classes: Hierarchy) -> str:
    """Return a warning for a model that has unseen classes."""
    note = (
        f"No training image is of class {some(classes.unseen, 9)}. The model cannot recognise such an image, "
        "and puts it in another class."
    )
    if not classes.predicted_coarse:
        note += f" It does not tell {' from '.join(classes.coarse)}."
    return note


def _require_labels(dataset: Dataset) -> None:
    if len(dataset.targets) > 1:
        raise UserError("columns.label names several columns, but this task has one target. Name one.")
    if not dataset.has("label", "grade"):
        if any(sample.masks for sample in dataset.samples):
            mend = "It has masks: use task=cumulus, or a segmenter."
        else:
            mend = (
                f"Its columns are {some(dataset.headers.values(), 30)}. Choose one with columns.label=NAME."
            )
        raise UserError(f"{dataset.source} has no 'label' or 'grade' column. {mend}")
