"""The labels of a data set."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from imaging.config.settings import Settings, TaskSettings
from imaging.data.dataset import Dataset, Sample
from imaging.data.samples import SPLIT_NAMES
from imaging.data.splits import Partition
from imaging.data.tables import MISSING
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.calibration import images_needed, threshold_side
from imaging.tasks.classification.decode import Classification
from imaging.tasks.classification.graders import PREFIX, grader_columns, majority
from imaging.tasks.classification.hierarchy import Hierarchy, numbers_problem
from imaging.tasks.image_level.protocols import ImageTargets


class Labels(ImageTargets):
    """`labels` has each image's fine or coarse class, or "" where its cell is blank or has a problem.

    With several graders, `votes` has such a list for each, and `labels` is their majority.

    Args:
        blanks: Whether an image may have no label.
    """

    loss_name = "log loss"

    def __init__(self, spec: ModelSpec, dataset: Dataset, blanks: bool = False) -> None:
        super().__init__(spec, dataset)
        self.classes: Hierarchy = spec.output
        self.label_columns, count = grader_columns(dataset), len(dataset)
        given, self._problems = self.classes.read_labels(
            _labelled(dataset), blanks or bool(self.label_columns)
        )
        names = [key.removeprefix(PREFIX) for key in self.label_columns] or ["label"]
        self.votes = {name: given[k * count : (k + 1) * count] for k, name in enumerate(names)}
        self.labels = given
        if self.label_columns:
            self.labels = [majority(given[index::count], self.samples[index]) for index in range(count)]
            self._problems += self._grader_problems(blanks)
        # A label that can be given again from the picture, unlike an outcome.
        self.are_grades = bool(self.classes.grades or self.label_columns)

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Hierarchy:
        return classes_of(settings.task, dataset)

    def problems(self) -> list[str]:
        return self._problems

    def _grader_problems(self, blanks: bool) -> list[str]:
        used = [classes for labels in self.votes.values() if (classes := set(labels) - {""})]
        if (
            len(used) > 1
            and self.classes.is_flat
            and not blanks
            and not any(a & b for a, b in combinations(used, 2))
        ):
            return [
                f"{some(self.label_columns)} were taken for graders, but no two use the same class. If they "
                f"are different targets, use columns.label=[{','.join(self.label_columns)}]."
            ]
        return [
            f"{sample.where}: no grader gave a label. Fill one in or remove the row."
            for sample in self.samples
            if not blanks and not any(optional_cell(sample, key) for key in self.label_columns)
        ]

    @cached_property
    def shares(self) -> np.ndarray:
        """(images, fine + coarse): the share of graders who gave each label, as training takes it."""
        names = self.classes.labels
        counts = np.zeros((len(self.labels), len(names)), np.float32)
        for labels in self.votes.values():
            for index, label in enumerate(labels):
                if label:
                    counts[index, names.index(self.classes.pooled.get(label, label))] += 1
        return counts / counts.sum(1, keepdims=True).clip(1)

    def encode(self) -> np.ndarray:
        """Return each label's index in the classes' `labels`, or with several graders, `shares`."""
        return self.shares if self.label_columns else self.shares.argmax(1).astype(np.int64)

    def stratify_key(self, index: int, target: None) -> str:
        return self.labels[index]

    def conflict(self, index: int, other: int) -> bool:
        labels = [self.labels[index], self.labels[other]]
        # Graders may differ on two copies of a picture.
        return not self.label_columns and all(labels) and not self.classes.allowed(labels).all(0).any()

    def true_score(self, index: int) -> tuple[float, float] | None:
        if (scores := self.classes.class_scores) is None or not self.labels[index]:
            return None
        admitted = scores[self.classes.allowed([self.labels[index]])[0] > 0]
        return float(admitted.min()), float(admitted.max())

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        labels, problems = np.array(self.labels), []
        if self._problems and np.mean(labels == "") > 0.2:
            return []  # the few labels that were understood say nothing
        used = Counter(labels[np.concatenate([partitions[0].train, partitions[0].test])])
        needed = max(3, len(partitions) - 1)
        present = [name for name in self.classes.fine if used[name]]
        if len(present) < 2 and not self._problems:
            problems.append(f"Only one class has images ({some(present)}). A classifier needs at least two.")
        for name in present:
            unseen = [partition.name for partition in partitions if name not in labels[partition.train]]
            if used[name] < needed or unseen:
                cause = f"none is left to train {some(unseen)}" if unseen else f"this split needs {needed}"
                problems.append(
                    f"Class '{name}' is too rare: it has {counted(used[name], 'image')}, and {cause}. "
                    "Add images from other groups, merge it with another class, or use fewer folds."
                )
        if problems and (numbers := numbers_problem(self.labels)):
            return [numbers]
        return problems or self.threshold_problems(partitions)

    def threshold_problems(self, partitions: list[Partition]) -> list[str]:
        """Return a problem if the validation images are too few to set the wanted threshold."""
        classes = self.classes
        if not classes.wanted or self._problems:
            return []
        if classes.positive not in classes.predicted_coarse:
            return [f"A threshold needs training images of class {classes.positive}, and of another."]
        (measure, wanted), side = classes.wanted, threshold_side(classes, self.shares)
        fewest = min(side[np.concatenate(partition.validations)].sum() for partition in partitions)
        if fewest >= images_needed(wanted):
            return []
        which = "are" if measure == "sensitivity" else "are not"
        return [
            f"task.{measure}={wanted:g} needs {images_needed(wanted)} validation images that {which} "
            f"{classes.positive}, and there are {fewest}. Ask for less, add images, or validate on all "
            "training images in turn with trainer.val_rounds=5 trainer.refit=true."
        ]

    def describe(self, indices: np.ndarray) -> str:
        counts = Counter(self.labels[index] for index in indices)
        names = dict.fromkeys(self.classes.fine + [name for name in self.classes.coarse if counts[name]])
        blank = [f"{counts['']} blank"] if counts[""] else []
        return "; ".join([*(f"{counts[name]} of class {name}" for name in names), *blank])

    def notes(self) -> list[str]:
        notes = self.grader_notes()
        if self.classes.grades and self.dataset.has("grade") and not self.dataset.has("label"):
            notes.append("The grades are sorted into classes. To predict the grade itself, use task=gardner.")
        if self.classes.merged:
            notes.append(f"Classes {some(self.classes.merged, 9)} are merged: they had only coarse labels.")
        unseen = self.classes.unseen
        notes += unseen_notes(self.classes)
        if absent := [name for name in self.classes.seen if name not in self.labels]:
            notes.append(f"No image is labelled as class {some(absent, 9)}.")
        if count := sum(
            set(self.classes.members.get(label, [label])) <= set(unseen) for label in self.labels
        ):
            never = "predicts" if self.classes.pooled else "saw"
            notes.append(
                f"Images of a class that the model never {never}: {count}. If scored, they count as wrong, "
                "and their probability as 1e-15 in the log loss."
            )
        return notes

    def grader_notes(self) -> list[str]:
        """Return what became of any `label_<observer>` columns."""
        if self.label_columns:
            return [
                f"Graders: {some(self.votes, 12)}. Training takes the share of them who gave each label. "
                "Scores are against their majority, and a tie is drawn by lot."
            ]
        if (
            len(unused := [key for key in self.dataset.headers if key.startswith(PREFIX)]) > 1
            and not self.dataset.targets
        ):
            return [f"{some(unused)} are not read as graders, since there is a 'label' or 'grade' column."]
        return []

    def loss(self, index: int, result: Classification) -> float:
        # Without a prediction, every class is equally likely.
        p = self.classes.in_order(result.probabilities or dict.fromkeys(self.classes.seen, 1))
        likelihoods = self.classes.allowed(self.classes.labels) @ p / p.sum()
        return float(-self.shares[index] @ np.log(likelihoods.clip(1e-15)))


def classes_of(task: TaskSettings, dataset: Dataset) -> Hierarchy:
    """Return the classes that a model can learn from this data's labels."""
    samples = _labelled(dataset)
    classes = Hierarchy.of(task, {sample["label"] or sample["grade"] for sample in samples})
    return classes.learnable_from(set(classes.read_labels(list(filter(may_train, samples)))[0]))


def may_train(sample: Sample) -> bool:
    """Return whether the data leaves the sample out of its test split."""
    return SPLIT_NAMES.get(sample["split"].casefold()) != "test"


def optional_cell(sample: Sample, key: str) -> str:
    """Return a cell of a column that may have blanks, with "" also for NA, a dash and their like."""
    return "" if sample[key].casefold() in {*MISSING, "-", "?"} else sample[key]


def with_cells(sample: Sample, **cells: str) -> Sample:
    """Return the sample with only these cells and its split."""
    return replace(sample, cells=cells | {"split": sample["split"]})


def unseen_notes(classes: Hierarchy) -> list[str]:
    """Return warnings on the classes that a model never predicts."""
    notes = [
        f"Class {rare} is too rare to learn. It is pooled with {common} in training, and never predicted."
        for rare, common in classes.pooled.items()
    ]
    if absent := [name for name in classes.unseen if name not in classes.pooled]:
        notes.append(
            f"No training image is of class {some(absent, 9)}. The model cannot recognise such an image, "
            "and puts it in another class."
        )
    if notes and not classes.predicted_coarse:
        notes[-1] += f" It does not tell {' from '.join(classes.coarse)}."
    return notes


def _labelled(dataset: Dataset) -> list[Sample]:
    """Return the samples; with several graders, all of them with each grader's label in turn."""
    if graders := grader_columns(dataset):
        return [
            with_cells(each, label=optional_cell(each, key)) for key in graders for each in dataset.samples
        ]
    if len(dataset.targets) > 1:
        raise UserError("columns.label names several columns, but this task has one target. Name one.")
    if not dataset.has("label", "grade"):
        if any(sample.masks for sample in dataset.samples):
            mend = "It has masks: use task=cumulus, or a segmenter."
        elif dataset.has("icm"):
            mend = "It has Gardner grades: use task=gardner, or choose one column with columns.label=NAME."
        else:
            mend = (
                f"Its columns are {some(dataset.headers.values(), 30)}. Choose one with columns.label=NAME."
            )
        raise UserError(f"{dataset.source} has no 'label' or 'grade' column. {mend}")
    return dataset.samples
