"""Reads a data set once, and lists everything that is wrong with it."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.copies import matches, originals, spectrum
from imaging.data.dataset import GROUP_COLUMNS, Dataset, read_dataset
from imaging.data.images import fingerprint, read_image, stack_flags, to_grey
from imaging.data.spill import SpillCache
from imaging.data.splits import Partition, Splitter, given_split_problems, independent_units
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.files import PathLike
from imaging.inference.spec import ModelSpec, find_model
from imaging.memo import Memo
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.config.settings import Settings
from imaging.tasks.registry import TASKS, Task

log = logging.getLogger(__name__)


@dataclass
class Checked:
    dataset: Dataset
    task: Task
    loaded: SpillCache  # the small copies that training keeps
    stratify_keys: list[Any]
    fingerprints: list[str]
    spectra: list[str]
    originals: np.ndarray  # of each image, the first copy
    units: np.ndarray  # images that share a number are never split
    problems: list[str]
    partitions: list[Partition] = field(default_factory=list)
    inherited: list[str] = field(default_factory=list)  # spectra that `init_from` has seen

    def describe(self, indices: np.ndarray) -> str:
        units = len(set(self.units[indices]))
        grouped = f" in {counted(units, 'group')}" if self.dataset.has(*GROUP_COLUMNS) else ""
        return f"{counted(len(indices), 'image')}{grouped}: {self.task.describe(indices)}"

    def notes(self) -> list[str]:
        notes = [*filter(None, [self.task.spec.note]), *self.dataset.notes, *self.task.notes()]
        if not self.dataset.has(*GROUP_COLUMNS):
            notes.append(
                "The data has no 'group' column, so splits and intervals are by image. If a patient, embryo "
                "or complex has several images, the figures are too good."
            )
        if copies := self.copies():
            notes.append(
                f"Copies of another image: {len(copies)}. Each stays on its original's side of every split."
            )
        if stacks := sum(bool(stack_flags(sample.path)) for sample in self.dataset.samples):
            notes.append(f"Stacks of several planes: {stacks}. The sharpest plane of each is used.")
        return notes

    def copies(self) -> list[tuple[int, int]]:
        return [(index, first) for index, first in enumerate(self.originals.tolist()) if index != first]

    def named_copies(self) -> list[str]:
        """Apart from the notes, which go into the model card."""
        samples = self.dataset.samples
        return [
            f"{samples[index].name} is the same picture as {samples[first].name}"
            f"{', but their labels conflict' * self.task.conflict(index, first)}."
            for index, first in self.copies()
        ]


def check(data: PathLike, settings: Settings) -> str:
    """Checks as `cv` would, or as `train` if the data has a `split` column. Gives a summary, or raises."""
    dataset = read_dataset(Path(data))
    checked = check_for_training(dataset, settings, not dataset.has("split"), Memo(), keep=False)
    everything = np.arange(len(dataset.samples))
    summary = "\n".join(
        [f"No problems in {data}. {checked.describe(everything)}.", *checked.notes(), *checked.named_copies()]
    )
    log.info("%s", summary)
    return summary


def check_for_training(
    dataset: Dataset, settings: Settings, cross_validate: bool, memo: Memo, keep: bool = True
) -> Checked:
    settings.validate()
    task = TASKS[settings.task.kind].for_training(settings, dataset)
    shrinking = replace(task.spec.preprocessing, normalise="")  # the network normalises
    decoded = memo.get("decoded", (shrinking, keep), lambda: inspect(dataset, task, keep))
    checked = replace(decoded, task=task, problems=list(decoded.problems))
    checked.problems += given_split_problems(dataset, checked.originals)
    checked.problems += _conflicts(checked)
    splitter = Splitter(
        dataset, task.strata(checked.stratify_keys), checked.units, settings.split, settings.trainer.val_rounds
    )
    try:
        checked.partitions = splitter.cross_validation() if cross_validate else splitter.holdout()
        checked.problems += task.split_problems(checked.partitions)
        if settings.init_from:
            source = ModelSpec.read(find_model(Path(settings.init_from)))
            checked.inherited = source.training_spectra
            tested = np.concatenate([partition.test for partition in checked.partitions])
            checked.problems += already_seen(checked, tested, source, settings.init_from)
    except UserError as error:
        checked.problems += error.problems
    if checked.problems:
        raise UserError(*checked.problems)
    return checked


def _conflicts(checked: Checked) -> list[str]:
    """Within a group, such a pair may be two frames of a video on either side of a change."""
    samples = checked.dataset.samples
    return [
        f"{samples[index].where}: {samples[index].name} is the same picture as {samples[first].name} "
        f"({samples[first].where}), but their labels conflict. Correct one, or leave it out."
        for index, first in checked.copies()
        if checked.task.conflict(index, first)
        and not any(
            samples[index][key] and samples[index][key] == samples[first][key] for key in GROUP_COLUMNS
        )
    ]


def inspect(dataset: Dataset, task: Task, keep: bool) -> Checked:
    """Decodes every file. With `keep`, holds on to the small copies that training needs."""
    samples, problems = dataset.samples, dataset.problems + task.target_problems(dataset)

    def read(index: int) -> tuple[Any, Any, tuple[str, str], list[str]]:
        sample, marks = samples[index], ("", "")
        try:
            pixels = read_image(sample.path)
            grey = to_grey(pixels)
            marks = fingerprint(grey), spectrum(grey)
            target = task.read_target(index, pixels)
        except UserError as error:
            return None, task.stratify_key(index, None), marks, [sample.locate(each) for each in error.problems]
        pixels = pixels if task.spec.preprocessing.colour else grey
        small = task.shrink(pixels, target) if keep and not problems else None
        return small, task.stratify_key(index, target), marks, []

    spread: Callable = thread_map
    if keep and not problems:
        from imaging.networks.device import parallel_map

        spread = parallel_map
    loaded, stratify_keys, fingerprints, spectra = SpillCache(), [], [], []
    for small, stratify_key, marks, found in progress("reading", spread(read, range(len(samples))), len(samples)):
        problems += found
        if keep and not problems:
            loaded.append(small)
        stratify_keys.append(stratify_key)
        fingerprints.append(marks[0])
        spectra.append(marks[1])
    listings = defaultdict(list)
    for sample in samples:
        listings[sample.path.resolve()].append(sample)
    problems += [
        f"{repeat.where}: {repeat.name} is listed already ({first.where}). Keep one row for each image."
        for first, *repeats in listings.values()
        for repeat in repeats
    ]
    firsts = originals(spectra, lambda index: read_image(samples[index].path))
    units = independent_units(dataset, firsts)
    return Checked(dataset, task, loaded, stratify_keys, fingerprints, spectra, firsts, units, problems)


def already_seen(checked: Checked, tested: np.ndarray, spec: ModelSpec, model: PathLike) -> list[str]:
    """A problem if the model trained on a test image, or on another image of its group."""
    known = [index for index, _ in matches(checked.spectra, spec.training_spectra)]
    seen = np.isin(checked.units, checked.units[known])
    names = [checked.dataset.samples[index].name for index in tested if seen[index]]
    if not names:
        return []
    return [
        f"{model} was trained on {len(names)} of the {len(tested)} test images or on their groups "
        f"({some(names, 3)}), so their scores would flatter it. Leave them out."
    ]
