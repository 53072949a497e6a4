"""The labels of several columns."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from imaging.config.settings import Settings, TaskSettings
from imaging.data.dataset import Dataset
from imaging.data.duplicates import TRAINING_IMAGE
from imaging.data.splits import Partition
from imaging.data.tables import column_key, whole_number_text
from imaging.errors import UserError, some
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.targets import Labels, classes_of, optional_cell, with_cells
from imaging.tasks.image_level.protocols import ImageTargets
from imaging.tasks.multi_target.classes import ClassesByTarget, target_column, target_specs
from imaging.tasks.multi_target.decode import Classifications

# Columns of predictions.csv and objects.csv, whatever the targets.
TAKEN = ("image", "box", "flag", "fold", "unit", "fingerprint", "object", "objects", TRAINING_IMAGE)
COMMON = 10  # images with one combination of labels that are enough to spread over the folds


class LabelsByTarget(ImageTargets):
    """`parts` has each target's `Labels`."""

    loss_name = "log loss, summed over the targets"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        views = self.views()
        self.parts = {
            name: Labels(each, views[name], blanks=True) for name, each in target_specs(spec).items()
        }

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> ClassesByTarget:
        if not dataset.targets:
            raise UserError("Name the targets' columns with columns.label=[a,b].")
        task, targets, problems = settings.task, {}, []
        for key in dataset.targets:
            try:
                targets[_name(key)] = _classes(task, _column(dataset, key))
            except UserError as error:
                problems += [f"{key}: {problem}" for problem in error.problems]
        if problems := problems or _name_problems(dataset.targets, targets) + _unused_settings(
            task, targets.values()
        ):
            raise UserError(*problems)
        return ClassesByTarget(targets)

    def views(self) -> dict[str, Dataset]:
        """Return, for each target, a data set that has its labels alone."""
        names, chosen = list(self.spec.output.targets), self.dataset.targets
        keys = {_name(key): key for key in chosen or self.dataset.headers}
        if len(chosen) == len(names):  # columns of other names stand for the missing targets, in order
            others = [key for name, key in keys.items() if name not in names]
            keys |= zip([name for name in names if name not in keys], others, strict=False)
        if keys.keys().isdisjoint(names):
            raise UserError(
                f"{self.dataset.source} has none of the columns {some(names, 12)}. "
                f"Name {len(names)} columns for them, in that order, with columns.label=[a,b]."
            )
        self.label_columns = [keys[name] for name in names if name in keys]
        return {name: _column(self.dataset, keys.get(name, "")) for name in names}

    def each(self, lines: Callable[[Labels], list[str]]) -> list[str]:
        """Return the lines of every target, with its name before them."""
        title = self.spec.output.title
        return [f"{title(name)}: {line}" for name, part in self.parts.items() for line in lines(part)]

    def problems(self) -> list[str]:
        return self.each(Labels.problems)

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        return self.each(lambda part: part.split_problems(partitions))

    def notes(self) -> list[str]:
        return self.each(Labels.notes)

    def describe(self, indices: np.ndarray) -> str:
        title = self.spec.output.title
        return ", ".join(f"{title(name)} ({part.describe(indices)})" for name, part in self.parts.items())

    def encode(self) -> np.ndarray:
        """Return the targets' `Labels.shares`, side by side."""
        return np.concatenate([part.shares for part in self.parts.values()], 1)

    @cached_property
    def _strata(self) -> list[str]:
        """Each image's combination of labels, or if that is rare, the rarest of its labels."""
        rows = list(
            zip(*([(name, label) for label in part.labels] for name, part in self.parts.items()), strict=True)
        )
        combinations, counts = Counter(rows), Counter(label for row in rows for label in row)
        return [str(row if combinations[row] >= COMMON else min(row, key=counts.__getitem__)) for row in rows]

    def stratify_key(self, index: int, target: None) -> str:
        return self._strata[index]

    def label(self, index: int) -> str:
        return next(iter(self.parts.values())).labels[index]

    def conflict(self, index: int, other: int) -> bool:
        return any(part.conflict(index, other) for part in self.parts.values())

    def true_score(self, index: int) -> tuple[float, float] | None:
        return self.parts[self.spec.output.ranked].true_score(index)

    def loss(self, index: int, result: Classifications) -> float:
        return sum(part.loss(index, result.raw[name]) for name, part in self.parts.items())


def view(dataset: Dataset, columns: dict[str, list[str]]) -> Dataset:
    """Return a data set of the same images that has only these cells."""
    samples = [
        with_cells(sample, **{key: cells[index] for key, cells in columns.items()})
        for index, sample in enumerate(dataset.samples)
    ]
    return Dataset(dataset.source, samples)


def _column(dataset: Dataset, key: str) -> Dataset:
    return view(dataset, {"label": [optional_cell(sample, key) for sample in dataset.samples]})


def _name(key: str) -> str:
    return key.replace(".", "_")  # a dot separates a target's name from what follows it


def _classes(task: TaskSettings, dataset: Dataset) -> Hierarchy:
    """Return one target's classes, under those of the task's settings that fit its labels."""
    labelled = [sample for sample in dataset.samples if sample["label"]]
    own = replace(task, positive=None, critical=None, sensitivity=None, specificity=None)
    known = Hierarchy.of(own, []).read_labels(labelled)[0] if task.hierarchy else []
    if 2 * sum(map(bool, known)) <= len(labelled):
        numbered = all(whole_number_text(sample["label"]).isdigit() for sample in labelled)
        own = TaskSettings(ordinal=task.ordinal and numbered, balance=task.balance)
        own.meanings = {} if task.hierarchy else task.meanings
    classes = classes_of(own, dataset)
    if own.hierarchy or not task.hierarchy:
        classes = replace(classes, critical=task.critical if task.critical in classes.fine else None)
    if task.positive in classes.coarse:
        return replace(
            classes, positive=task.positive, sensitivity=task.sensitivity, specificity=task.specificity
        )
    return classes


def _unused_settings(task: TaskSettings, targets: Iterable[Hierarchy]) -> list[str]:
    targets = list(targets)
    fits = {
        "hierarchy": any(classes.coarse == list(task.hierarchy) for classes in targets),
        **{key: any(getattr(each, key) for each in targets) for key in ("positive", "critical", "ordinal")},
    }
    classes = "; ".join(some(each.coarse, 8) for each in targets)
    return [
        f"task.{key} fits none of the targets, whose classes are: {classes}. Correct it, or use task=flat."
        for key, used in fits.items()
        if getattr(task, key) and not used
    ][:1]


def _name_problems(keys: list[str], targets: dict[str, Hierarchy]) -> list[str]:
    written = ["fine", "coarse", "threshold", "true_class", "true_class_p", "suspect_label"]
    columns = Counter(TAKEN) + Counter(
        column_key(target_column(name, column))
        for name in map(_name, keys)
        for column in [*written, *{f"p_{each}" for each in targets[name].labels}]
    )
    return [
        f"predictions.csv would have two columns named '{column}'. Name each target once, or rename one."
        for column, count in columns.items()
        if count > 1
    ][:1]
