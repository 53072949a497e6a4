"""The structure masks of a data set: all in one file, or in a column for each."""

from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np

from imaging.config.settings import Settings
from imaging.data.annotations.shapes import IGNORE
from imaging.data.dataset import Dataset, Sample
from imaging.data.images import image_info
from imaging.data.instances import Instance, Instances, union
from imaging.data.masks import read_instances
from imaging.data.samples import mask_columns
from imaging.data.splits import Partition
from imaging.data.tables import column_key
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.inference.spec import ModelSpec
from imaging.parallel import thread_map
from imaging.tasks.protocols import Targets
from imaging.tasks.structures.decode import IGNORED, StructureSegmentation
from imaging.tasks.structures.metrics import mean_dice, overlaps
from imaging.tasks.structures.names import (
    BACKGROUND,
    MAX_STRUCTURES,
    STORED_VALUE,
    Structures,
    checked_names,
    choose_structures,
    ignored_labels,
    structure_name,
)

INNER_EDGE_SHARE = 0.4  # of an outline's area: one of the same name within it, and this large, is its hole


class _Files:
    """Reads the mask files of a data set."""

    def __init__(self, dataset: Dataset) -> None:
        self.users = Counter(path for sample in dataset for path in set(sample.masks.values()))
        if not self.users:
            columns = f" Its columns are {some(dataset.headers.values(), 30)}." if dataset.headers else ""
            raise UserError(
                f"{dataset.source} names no masks.{columns} Give a table with a 'mask' column or a column "
                "for each structure, such as 'mask_zona', or a folder with images/ beside masks/."
            )
        keys = mask_columns(dataset.headers, dataset.chosen) or ["mask"]
        self.columns = [structure_name(key.removeprefix("mask_")) for key in keys]

    def read(self, sample: Sample, shape: tuple[int, ...]) -> dict[str, Instances]:
        """Return what each of a sample's mask files holds, by its key in `sample.masks`."""
        return {
            key: read_instances(path, shape, sample.path.stem, self.users[path] > 1, image=sample.path)
            for key, path in sample.masks.items()
        }

    def labels(self, sample: Sample) -> set[str]:
        """Return the labels in a sample's files, or none if one is faulty, which `read` reports later."""
        with suppress(UserError):
            found = self.read(sample, image_info(sample.path).shape).values()
            return {column_key(name) for instances in found for name in instances.names}
        return set()


class StructureMasks(Targets):
    """A label image for each image: 0 for the background, n for structure n, and `IGNORED`."""

    loss_name = "1 − mean Dice"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self.structures: Structures = spec.output
        self._files = _Files(dataset)
        columns, names = self._files.columns, self.structures.names
        self._by_column = len(columns) > 1 or columns == names
        if self._by_column and set(columns) != set(names):
            raise UserError(
                f"{dataset.source} has mask columns for {some(columns)}, but the model outlines "
                f"{some(names, 20)}. Give a column for each, or name one with them all: columns.mask=NAME."
            )

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Structures:
        files, task = _Files(dataset), settings.task
        by_column = Structures(checked_names(files.columns), ignored_labels(task.ignore))
        if len(files.columns) > 1:
            if task.structures is not None:
                raise UserError(
                    f"The columns name the structures ({some(files.columns)}), so task.structures has no "
                    "effect. Leave it out, or choose one column with columns.mask=NAME."
                )
            return by_column
        labels = list(thread_map(files.labels, dataset.samples))
        unnamed = all(
            len(own := each - by_column.labels.keys()) < 2
            and all(not o or STORED_VALUE.fullmatch(o) for o in own)
            for each in labels
        )
        if unnamed and task.structures is None and files.columns != ["mask"]:
            return by_column
        return choose_structures(task.structures, task.ignore, labels)

    def problems(self) -> list[str]:
        return [
            f"{sample.where}: the image has no mask. Add one or leave it out."
            for sample in self.samples
            if not sample.masks
        ]

    def read(self, index: int, pixels: np.ndarray) -> np.ndarray:
        return self.labels(index, pixels.shape)

    def labels(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return the uint8 label image for an image of this shape. The smaller region lies on top."""
        sample, regions, ignored = self.samples[index], [], []
        for key, found in self._files.read(sample, shape).items():
            ignored += found.ignored
            for instance, name in zip(found.objects, self._meanings(sample, key, found), strict=True):
                if name == IGNORE:
                    ignored.append(instance)
                else:
                    regions.append((instance, [BACKGROUND, *self.structures.names].index(name)))
        labels = np.zeros(shape[:2], np.uint8)
        regions.sort(key=lambda region: -region[0].area)
        for place, (instance, number) in enumerate(regions):
            larger = regions[: min(place, MAX_STRUCTURES)]  # bounded, for a mask with thousands of specks
            inner = any(number == same and _is_inner_edge(instance, outer) for outer, same in larger)
            labels[instance.window][instance.mask] = 0 if inner else number
        labels[union(ignored, shape)] = IGNORED
        return labels

    def _meanings(self, sample: Sample, key: str, found: Instances) -> list[str]:
        """Return the structure, `background` or `ignore` that each instance of one file stands for."""
        path, meanings = sample.masks[key], list(map(self.structures.meaning, found.names))
        if self._by_column:
            own = {
                name.casefold()
                for name, meaning in zip(found.names, meanings, strict=True)
                if meaning != IGNORE
            }
            if len(own) > 1:
                raise UserError(
                    f"{path} has several labels ({some(sorted(own))}), but each mask column is one "
                    "structure. Choose one column with columns.mask=NAME, or set task.ignore."
                )
            return [IGNORE if meaning == IGNORE else structure_name(key) for meaning in meanings]
        unknown = sorted({name for name, meaning in zip(found.names, meanings, strict=True) if not meaning})
        if "" in unknown:
            raise UserError(f"{path} has an outline without a name. Name each after its structure.")
        if unknown:
            raise UserError(
                f"{path} has the label '{some(unknown)}', which is none of the structures "
                f"({some(self.structures.names, 20)}). Correct it or, in training, add it to "
                "task.structures, under `background` if it is not wanted."
            )
        return list(filter(None, meanings))

    @cached_property
    def present(self) -> np.ndarray:
        """(images, structures), boolean: which structures each image shows. None do if a file is faulty."""
        count = len(self.structures.names)

        def shown(index: int) -> np.ndarray:
            with suppress(UserError):
                labels = self.labels(index, image_info(self.samples[index].path).shape)
                return np.array([(labels == number + 1).any() for number in range(count)], bool)
            return np.zeros(count, bool)

        return np.array(list(thread_map(shown, range(len(self.samples)))))

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        if not self.present.any():
            return ["No mask shows a structure."]
        problems = []
        for name, shown in zip(self.structures.names, self.present.T, strict=True):
            if not shown.any():
                problems.append(
                    f"No mask shows '{name}', or smaller outlines cover it completely. Correct the masks, or "
                    "leave it out of task.structures or columns.mask."
                )
            elif not all(shown[partition.train].any() for partition in partitions):
                problems.append(
                    f"'{name}' is only in {some(self.samples[i].name for i in np.flatnonzero(shown))}, "
                    "too few to train and test on. Correct its name, or list it under `background` in "
                    "task.structures."
                )
        return problems

    def stratify_key(self, index: int, target: np.ndarray | None) -> str:
        """Return which structures the image shows."""
        numbers = range(1, len(self.structures.names) + 1)
        return (
            "" if target is None else " ".join(str(number) for number in numbers if (target == number).any())
        )

    def describe(self, indices: np.ndarray) -> str:
        counts = self.present[indices].sum(0)
        return ", ".join(
            f"{name} in {count}" for name, count in zip(self.structures.names, counts, strict=True)
        )

    def notes(self) -> list[str]:
        notes = []
        if ignored := [label for label, name in self.structures.labels.items() if name == IGNORE]:
            notes.append(
                f"Pixels labelled {some(ignored)} are left out of the loss and the scores (task.ignore)."
            )
        lacking = zip(self.structures.names, (~self.present).sum(0).tolist(), strict=True)
        if listed := [f"{name} in {counted(count, 'image')}" for name, count in lacking if count]:
            notes.append(
                f"A structure without a mask counts as absent: {some(listed, 20)}. Where one is there but "
                "was not outlined, mark its region to be ignored, or leave the image out."
            )
        return notes

    def loss(self, index: int, result: StructureSegmentation) -> float:
        truth = self.labels(index, result.labels.shape)
        return 1 - mean_dice(overlaps(result.labels, truth, len(result.names)))


def _is_inner_edge(instance: Instance, outer: Instance) -> bool:
    """Return whether an outline lies within a larger one as the inner edge of a ring does."""
    top, left = instance.top - outer.top, instance.left - outer.left
    if instance.area < INNER_EDGE_SHARE * outer.area or min(top, left) <= 0:
        return False
    under = outer.mask[top : top + instance.mask.shape[0], left : left + instance.mask.shape[1]]
    return under.shape == instance.mask.shape and bool(under[instance.mask].all())
