"""Reads a data set once, and lists everything that is wrong with it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imaging.config.settings import Settings, is_starter
from imaging.data.dataset import Dataset, read_dataset
from imaging.data.duplicates import find_originals, find_seen, signature
from imaging.data.images import fingerprint, image_info, to_grey
from imaging.data.patient_hashes import hash_patients, known_patient_rows
from imaging.data.spill import SpillCache
from imaging.data.splits import Partition, Splitter, given_split_problems, independent_units
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.files import PathLike
from imaging.inference.spec import ModelSpec, find_model
from imaging.inference.starters import get_starter
from imaging.memo import Memo
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.tasks.image_level.embryos import survey
from imaging.tasks.image_level.protocols import SEVERAL, SMALL
from imaging.tasks.protocols import Targets
from imaging.tasks.registry import get_task

if TYPE_CHECKING:
    from imaging.training.data import TrainingSet

log = logging.getLogger(__name__)
NO_GROUPS = (
    "The data has no patient or 'group' column, so splits and intervals are by image. If a patient, embryo "
    "or complex has several images, the figures are too good. Name such a column with columns.group=NAME."
)
FRAME_NOTES = {
    SEVERAL: (
        "Several embryos under one label",
        "Training and scoring take one crop of each, which may show the wrong embryo. Crop them to one.",
    ),
    SMALL: ("A small embryo in a large frame", "Training may crop it badly. Crop the frames closer."),
}


@dataclass
class CheckedData:
    """A data set whose every file has been read. Lists and arrays have an entry for each image."""

    dataset: Dataset
    targets: Targets
    prepared: SpillCache  # the small copies that training keeps
    stratify_keys: list[Any]
    fingerprints: list[str]  # equal only for equal pixels
    signatures: list[str]  # close for duplicates
    originals: np.ndarray  # the index of the first duplicate
    groups: np.ndarray  # images that share a number are never split
    problems: list[str]
    survey: list[tuple[int, list[str]]]  # the count of embryos and any flag; empty for a segmenter
    partitions: list[Partition] = field(default_factory=list)
    parent: ModelSpec | None = None  # the model of `init_from`

    def describe(self, indices: np.ndarray) -> str:
        """Return the counts of these images, their groups and their targets."""
        groups = (
            f" in {counted(len(set(self.groups[indices])), 'group')}" if self.dataset.group_columns else ""
        )
        return ": ".join(
            filter(None, [counted(len(indices), "image") + groups, self.targets.describe(indices)])
        )

    def notes(self) -> list[str]:
        """Return what a reader of the results should know. It names no file, since it enters model cards."""
        notes = [*filter(None, [self.targets.spec.note]), *self.dataset.notes, *self.targets.notes()]
        if not self.dataset.group_columns:
            notes.append(NO_GROUPS)
        if copies := self.copies():
            notes.append(
                f"Copies of another image: {len(copies)}. Each stays on its original's side of every split."
            )
        notes += [
            f"{what}: {counted(count, 'image')}, flagged '{flag}'. {mend}"
            for flag, (what, mend) in FRAME_NOTES.items()
            if (count := sum(flag in flags for _, flags in self.survey))
        ]
        flags = Counter(flag for sample in self.dataset.samples for flag in image_info(sample.path).flags)
        return notes + [f"Flagged '{flag}': {counted(count, 'image')}." for flag, count in flags.items()]

    def copies(self) -> list[tuple[int, int]]:
        """Return the index of each duplicate, and that of its original."""
        return [(index, first) for index, first in enumerate(self.originals.tolist()) if index != first]

    def named_copies(self) -> list[str]:
        """Return a sentence for each duplicate."""
        samples = self.dataset.samples
        return [
            f"{samples[index].name} is the same picture as {samples[first].name}"
            + (", but their labels conflict." if self.targets.conflict(index, first) else ".")
            for index, first in self.copies()
        ]

    def named_frames(self) -> list[str]:
        """Return a sentence for each image that holds several embryos, or a small one."""
        return [
            f"{self.dataset[index].name} holds {f'{count} embryos' if count > 1 else 'a small embryo'}."
            for index, (count, flags) in enumerate(self.survey)
            if flags
        ]

    def training_set(self, settings: Settings) -> TrainingSet:
        """Return the examples that a network trains on."""
        return self.targets.spec.parts.training_set(settings, self.targets, self.prepared, self.groups)

    def mark_seen(self, spec: ModelSpec, train: np.ndarray) -> ModelSpec:
        """Return `spec` with the hashes of these training images and patients, and of its parent's."""
        images = {self.signatures[index] for index in train}
        salts = [self.fingerprints[index] for index in train]  # a test image must leave no trace in the model
        patients = set(hash_patients(self.dataset.grouping, train, salts))
        if self.parent:
            images.update(self.parent.training_images)
            patients.update(self.parent.training_patients)
        return replace(spec, training_images=sorted(images), training_patients=sorted(patients))


def check(data: PathLike, settings: Settings) -> str:
    """Check as `cv` would, or as `train` if the data has a `split` column. Return a summary, or raise."""
    dataset = read_dataset(Path(data), settings.data_options)
    checked = check_for_training(dataset, settings, not dataset.has("split"), Memo(), keep=False)
    counts = checked.describe(np.arange(len(dataset)))
    lines = [
        f"No problems in {data}. {counts}.",
        *checked.notes(),
        *dataset.file_notes,
        *checked.named_frames(),
        *checked.named_copies(),
    ]
    log.info("%s", summary := "\n".join(lines))
    return summary


def check_for_training(
    dataset: Dataset, settings: Settings, cross_validate: bool, memo: Memo, keep: bool | None = None
) -> CheckedData:
    """Return the data with its partitions, or raise a UserError with every problem.

    With `keep`, it holds small copies of the images: by default, if training needs them.
    """
    settings.validate()
    keep = not settings.features_only if keep is None else keep
    kind = get_task(settings.task.kind).targets
    targets = kind(ModelSpec.of(settings, kind.output(settings, dataset)), dataset)
    cropping = replace(targets.spec.preprocessing, normalise="")  # normalising comes later
    decoded = memo.get("decoded", (cropping, targets.spec.output, keep), lambda: read_all(targets, keep))
    checked = replace(decoded, targets=targets, problems=list(decoded.problems))
    checked.problems += given_split_problems(dataset, checked.originals) + _conflicts(checked)
    strata = _strata(checked.stratify_keys)
    splitter = Splitter(dataset, strata, checked.groups, settings.split, settings.trainer.val_rounds)
    try:
        checked.partitions = splitter.cross_validation() if cross_validate else splitter.holdout()
        checked.problems += targets.split_problems(checked.partitions)
        if settings.init_from and is_starter(settings.init_from):
            get_starter(settings.init_from)  # it has seen only drawings, so only its name is checked
        elif settings.init_from:
            checked.parent = ModelSpec.read(find_model(Path(settings.init_from)))
            tested = np.concatenate([partition.test for partition in checked.partitions])
            waiver = None if settings.other_patients else "other_patients=true"
            checked.problems += already_seen(checked, tested, checked.parent, settings.init_from, waiver)
    except UserError as error:
        checked.problems += error.problems
    if checked.problems:
        raise UserError(*checked.problems)
    return checked


def _strata(keys: list[Any]) -> np.ndarray:
    """Floats are cut at their terciles. Other keys are classes."""
    if not all(isinstance(key, float) for key in keys):
        return np.array(list(map(str, keys)))
    values = np.nan_to_num(keys)
    return np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))


def _conflicts(checked: CheckedData) -> list[str]:
    """Within a group, such a pair may be two frames of a video on either side of a change."""
    samples, groups = checked.dataset.samples, checked.dataset.grouping.groups
    return [
        f"{samples[index].where}: {samples[index].name} is the same picture as {samples[first].name} "
        f"({samples[first].where}), but their labels conflict. Correct one, or leave it out."
        for index, first in checked.copies()
        if checked.targets.conflict(index, first) and groups[index] != groups[first]
    ]


def read_all(targets: Targets, keep: bool) -> CheckedData:
    """Decode every file, and return the data with its problems and duplicates but no partitions.

    With `keep`, it holds the small copies that training needs.
    """
    dataset, samples, spec = targets.dataset, targets.samples, targets.spec
    problems = dataset.problems + targets.problems()
    spread: Callable = thread_map
    frames: list[tuple[int, list[str]]] = [(1, [])] * len(samples) if spec.finds_embryos else []
    if keep := keep and not problems:
        from imaging.networks.device import parallel_map

        spread, prepare = parallel_map, spec.parts.training_set.preparer(spec)

    def read(index: int) -> tuple[Any, Any, str, str, list[str]]:
        sample, hashes = samples[index], ("", "")
        try:
            pixels = sample.read()
            grey = to_grey(pixels)
            hashes = fingerprint(grey), signature(grey)
            target = targets.read(index, pixels)
            if spec.finds_embryos:
                frames[index] = survey(grey)
        except UserError as error:
            return None, targets.stratify_key(index, None), *hashes, list(map(sample.locate, error.problems))
        small = (
            prepare(pixels if spec.preprocessing.colour else grey, target) if keep and not problems else None
        )
        return small, targets.stratify_key(index, target), *hashes, []

    prepared, rows = SpillCache(), []
    for small, *row, found in progress("reading", spread(read, range(len(samples))), len(samples)):
        problems += found
        rows.append(row)
        if keep and not problems:
            prepared.append(small)
    keys, fingerprints, signatures = map(list, zip(*rows, strict=True))
    listings = defaultdict(list)
    for sample in samples:
        listings[sample.path.resolve()].append(sample)
    problems += [
        f"{repeat.where}: {repeat.name} is listed already ({first.where}). Keep one row for each image."
        for first, *repeats in listings.values()
        for repeat in repeats
    ]
    firsts = find_originals(signatures, lambda index: samples[index].read())
    groups = independent_units(dataset, firsts)
    return CheckedData(
        dataset, targets, prepared, keys, fingerprints, signatures, firsts, groups, problems, frames
    )


def already_seen(
    checked: CheckedData, tested: np.ndarray, spec: ModelSpec, model: PathLike, waiver: str | None
) -> list[str]:
    """Return a problem if the model trained on a test image, or on another image of its group or patient.

    `waiver` is how the user can say that equal ids are other people. With None, they have said so.
    """

    def names(known: list[int]) -> list[str]:
        seen = np.isin(checked.groups, checked.groups[known])
        return [checked.dataset.samples[index].name for index in tested if seen[index]]

    if found := names(
        find_seen(
            checked.signatures, lambda index: checked.dataset.samples[index].read(), spec.training_images
        )
    ):
        return [
            f"{model} was trained on {len(found)} of the {len(tested)} test images or on their groups "
            f"({some(found, 3)}), so their scores would flatter it. Leave them out."
        ]
    if waiver and (found := names(known_patient_rows(checked.dataset.grouping, spec.training_patients))):
        return [
            f"{model} was trained on the patients or groups of {len(found)} of the {len(tested)} test images "
            f"({some(found, 3)}), so their scores would flatter it. Leave them out. If the same ids stand "
            f"for other people here, as at another clinic, add {waiver}."
        ]
    return []
