"""The three parts of the grades, as targets."""

from dataclasses import replace
from functools import cached_property

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.splits import DEFAULT_FOLDS, Partition
from imaging.errors import UserError
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.graders import majority
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.targets import may_train
from imaging.tasks.gardner.decode import POINTS, GardnerClasses
from imaging.tasks.gardner.grades import CLASSES, EARLY, MEANINGS, TITLES, Grade
from imaging.tasks.gardner.reading import Reading, read_aliases, read_grades
from imaging.tasks.multi_target.targets import LabelsByTarget, view

LEAST_GROUPS = 3  # one each to train on, to validate and to test


class GardnerLabels(LabelsByTarget):
    """`grades` has each image's grade: with several graders, the majority of each part."""

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self.label_columns = self.reading.columns
        self.grades = list(map(Grade, *(part.labels for part in self.parts.values()), strict=True))
        for part in self.parts.values():
            part.are_grades = True

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> GardnerClasses:
        aliases = read_aliases(settings.task.aliases)
        reading, targets = read_grades(dataset, aliases), {}
        training = [index for index, sample in enumerate(dataset.samples) if may_train(sample)]
        for part, columns in _votes(reading, dataset).items():
            images = {
                name: [index for index in training if any(votes[index] == name for votes in columns.values())]
                for name in CLASSES[part]
            }
            if not any(images.values()):
                raise UserError(
                    *reading.problems
                    or [
                        f"No training image has a grade for {TITLES[part]}, and task=gardner needs all three "
                        "parts. For one or two, use task=flat with columns.label=[a,b]."
                    ]
                )
            pooled = _pooled(images, dataset, settings.split.folds or DEFAULT_FOLDS)
            classes = Hierarchy({name: [name] for name in images}, ordinal=True, meanings=MEANINGS[part])
            unseen = [name for name in images if name in pooled or not images[name]]
            targets[part] = replace(classes, unseen=unseen, pooled=pooled, balance=settings.task.balance)
        return GardnerClasses(targets, aliases)

    @cached_property
    def reading(self) -> Reading:
        """The grades as the table gives them."""
        return read_grades(self.dataset, self.spec.output.aliases)

    def views(self) -> dict[str, Dataset]:
        return {part: view(self.dataset, votes) for part, votes in _votes(self.reading, self.dataset).items()}

    def problems(self) -> list[str]:
        return self.reading.problems

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        return []  # rare grades are pooled

    def notes(self) -> list[str]:
        graders = self.parts["expansion"].grader_notes()
        own = self.each(lambda part: [note for note in part.notes() if note not in graders])
        return self.reading.notes + graders + own

    def true_score(self, index: int) -> tuple[float, float] | None:
        if not (grade := self.grades[index]).expansion:
            return None
        known = sum(POINTS[part] for part in grade if part)
        return known, known + (0 if grade.expansion in EARLY else POINTS["A"] * grade.count(""))


def _votes(reading: Reading, dataset: Dataset) -> dict[str, dict[str, list[str]]]:
    """Return, for each part, each grader's labels. There is no ICM or TE where most say that it is early."""
    early = [
        majority([grade.expansion for grade in grades], sample) in EARLY
        for sample, *grades in zip(dataset.samples, *reading.grades.values(), strict=True)
    ]
    return {
        part: {
            key: [
                "" if undefined and part != "expansion" else getattr(grade, part)
                for grade, undefined in zip(grades, early, strict=True)
            ]
            for key, grades in reading.grades.items()
        }
        for part in CLASSES
    }


def _pooled(images: dict[str, list[int]], dataset: Dataset, folds: int) -> dict[str, str]:
    """Return each class that is too rare for the folds, with the nearest that is not.

    `images` has the indices of each class's training images, in the order of the classes.
    """
    names, groups = list(images), dataset.grouping.groups
    common = [
        name
        for name in names
        if len(images[name]) >= folds and len(set(groups[images[name]])) >= LEAST_GROUPS
    ]

    def nearest(rare: str) -> str:
        def cost(name: str) -> tuple[bool, int, int]:
            distance = abs(names.index(name) - names.index(rare))
            return (name in EARLY) != (rare in EARLY), distance, len(images[name])

        return min(common, key=cost)

    return {name: nearest(name) for name in names if common and images[name] and name not in common}
