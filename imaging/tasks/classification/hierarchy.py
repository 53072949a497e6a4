"""Fine classes, the coarse classes that they sum into, and how labels name them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imaging.config.settings import TaskSettings
from imaging.data.dataset import Sample
from imaging.data.folders import natural_order
from imaging.data.tables import parse_number, whole_number_text
from imaging.errors import UserError, some, suggestion

MAX_CLASSES = 100
MANY_NUMBERS = 7  # more distinct ones than the usual grading scales have


def numbers_problem(labels: Collection[str]) -> str:
    """Return a message for labels that look like measurements and cannot serve as classes, or else ""."""
    distinct = set(labels) - {""}
    numbers = sorted({number for number in map(parse_number, distinct) if number is not None})
    if len(numbers) < max(MANY_NUMBERS, 0.8 * len(distinct)):
        return ""
    return (
        f"The labels are {len(numbers)} different numbers, from {numbers[0]:g} to {numbers[-1]:g}. "
        "To predict a number, use task=regression. To classify, put them in a few classes for task=flat."
    )


def _unknown_labels(samples: Sequence[Sample], classes: Collection[str]) -> str:
    """One message for all the samples whose label is none of the classes."""
    counts, first = Counter(sample["label"] for sample in samples), samples[0]
    if problem := numbers_problem(counts):
        return problem
    listed = some((f"'{text}' ({count})" for text, count in counts.most_common()), 8)
    extent = f" {len(samples)} rows have an unknown label: {listed}." if len(samples) > 1 else ""
    return (
        f"{first.where}: unknown label '{first['label']}'.{suggestion(first['label'], classes)}{extent} "
        f"The classes are {some(classes, 12)}. To train on other classes, use task=flat."
    )


def label_key(label: str) -> str:
    """Return a label without case, a spreadsheet's 3.0, and the choice of space, hyphen or underscore."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", whole_number_text(label.strip()).casefold())


@dataclass(frozen=True)
class Hierarchy:
    """A task's classes. As a sequence, it holds the fine classes in the order of the logits."""

    members: dict[str, list[str]]  # in a flat task each class is its own only member
    grades: dict[str, str] = field(default_factory=dict)
    merged: dict[str, str] = field(default_factory=dict)  # fine classes not learnt, to their coarse class
    positive: str | None = None
    critical: str | None = None
    ordinal: bool = False
    meanings: dict[str, str] = field(default_factory=dict)  # of classes whose names do not say it
    unseen: list[str] = field(default_factory=list)  # fine classes without training images, never predicted
    pooled: dict[str, str] = field(default_factory=dict)  # unseen classes, to the one that they train as
    balance: bool = False  # these three make the decision rule, as the settings of their names do
    sensitivity: float | None = None
    specificity: float | None = None

    @classmethod
    def of(cls, task: TaskSettings, labels: Collection[str]) -> Hierarchy:
        """Return the task's classes; if it names none, the distinct labels in natural order."""
        spellings = {label_key(label): whole_number_text(label) for label in sorted(labels) if label}
        if not task.hierarchy and len(spellings) > MAX_CLASSES and (problem := numbers_problem(labels)):
            raise UserError(problem)
        named = task.hierarchy or {spellings[key]: [] for key in sorted(spellings, key=natural_order)}
        members = {coarse: list(fine) or [coarse] for coarse, fine in named.items()}
        hierarchy = cls(
            members, dict(task.grades), {}, task.positive, task.critical, task.ordinal, dict(task.meanings)
        )
        hierarchy = replace(
            hierarchy, balance=task.balance, sensitivity=task.sensitivity, specificity=task.specificity
        )
        if problems := hierarchy._problems(order_given=bool(task.hierarchy)):
            raise UserError(*problems)
        return hierarchy

    def __len__(self) -> int:
        return len(self.fine)

    def __iter__(self) -> Iterator[str]:
        return iter(self.fine)

    def __getitem__(self, index: int) -> str:
        return self.fine[index]

    @property
    def coarse(self) -> list[str]:
        return list(self.members)

    @property
    def fine(self) -> list[str]:
        return [name for names in self.members.values() for name in names]

    @property
    def labels(self) -> list[str]:
        """All that a label can be, as the loss numbers them: the fine classes, then the coarse ones."""
        return self.fine + self.coarse

    @property
    def is_flat(self) -> bool:
        return self.fine == self.coarse

    @property
    def membership(self) -> np.ndarray:
        """Shape (fine, coarse): `fine_probabilities @ membership` gives the coarse ones."""
        return np.array([[name in names for names in self.members.values()] for name in self.fine], float)

    @property
    def seen(self) -> list[str]:
        """The fine classes that training images had."""
        return [name for name in self.fine if name not in self.unseen]

    @property
    def predicted_coarse(self) -> list[str]:
        """The coarse classes that training images had, or none if they all had the same."""
        names = [name for name, fine in self.members.items() if set(fine) - set(self.unseen)]
        return names if len(names) > 1 else []

    @property
    def wanted(self) -> tuple[str, float] | None:
        """The measure that sets the positive class's threshold, and its wanted value."""
        given = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        return next(((name, value) for name, value in given.items() if value is not None), None)

    @property
    def class_scores(self) -> np.ndarray | None:
        """Shape (fine,): what each class counts for in a ranking, or None if the classes have no order.

        Ordered classes count from 1, rising towards the last, or towards the first if that is positive.
        """
        if self.ordinal and len(self) > 2 and self.positive not in self.coarse[1:-1]:
            return np.arange(1.0, len(self) + 1)[:: -1 if self.positive == self.coarse[0] else 1]
        positive = self.positive or (self.coarse[-1] if self.ordinal else None)
        return self.allowed([positive])[0] if positive else None

    def in_order(self, probabilities: Mapping[str, float]) -> np.ndarray:
        """Return a result's probabilities, shape (fine,): 0 for an unseen class, all NaN if it has none."""
        return np.array(
            [probabilities.get(name, 0 if probabilities else np.nan) for name in self.fine], float
        )

    def allowed(self, labels: Sequence[str]) -> np.ndarray:
        """Return 1 for the fine classes that each label admits, shape (labels, fine)."""
        fine = self.fine
        return np.array(
            [[name in self.members.get(label, [label]) for name in fine] for label in labels], float
        )

    def learnable_from(self, labels: Collection[str]) -> Hierarchy:
        """Return the classes as these training labels can teach them, with `merged` and `unseen` filled in.

        Fine classes that only coarse labels stand for are merged: any split of them would be made up.
        """
        vague = [
            coarse
            for coarse, names in self.members.items()
            if not set(names) & set(labels) and (coarse in labels or not set(self.fine) & set(labels))
        ]
        merged = {name: coarse for coarse in vague for name in self.members[coarse] if name != coarse}
        learnable = replace(
            self, members=self.members | {coarse: [coarse] for coarse in vague}, merged=merged
        )
        return replace(learnable, unseen=[name for name in learnable.fine if name not in labels])

    def read_labels(self, samples: Sequence[Sample], blanks: bool = False) -> tuple[list[str], list[str]]:
        """Return each sample's class, "" where there is none, and the problems. `blanks` are allowed."""
        names = {label_key(name): name for name in [*self.coarse, *self.fine, *self.merged]}
        written = {sample["label"] for sample in samples}
        grades_as_labels = [text for text in written if label_key(text) not in names and self._grade(text)]
        labels, problems, unknown = [], [], []
        for sample in samples:
            text = sample["label"] or sample["grade"]
            named, graded = names.get(label_key(text)), self._grade(text)
            label = (named or graded) if sample["label"] else graded
            if not text:
                problems += (
                    [] if blanks else [f"{sample.where}: the label is blank. Fill it in or remove the row."]
                )
            elif label is None and not sample["label"]:
                problems.append(
                    f"{sample.where}: '{text}' is not a grade that the task's rule knows. "
                    "Correct it, or put classes in a column named 'label'."
                )
            elif label is None:
                unknown.append(sample)
            elif sample["label"] and grades_as_labels and named and graded and named != graded:
                problems.append(
                    f"{sample.where}: among grades such as '{min(grades_as_labels)}', '{text}' may be class "
                    f"{named} or a grade of class {graded}. Put grades in a column named 'grade'."
                )
            elif (
                sample["label"] and (other := self._grade(sample["grade"])) and self._exclusive(label, other)
            ):
                problems.append(
                    f"{sample.where}: the label '{text}' contradicts the grade '{sample['grade']}' "
                    f"(class {other}). Correct one, or choose the column with columns.label=NAME."
                )
            labels.append(self.merged.get(label or "", label or ""))
        return labels, problems + ([_unknown_labels(unknown, names.values())] if unknown else [])

    def _exclusive(self, *labels: str) -> bool:
        """Return whether no fine class fits all the labels."""
        return not self.allowed([self.merged.get(label, label) for label in labels]).all(0).any()

    def _grade(self, text: str) -> str | None:
        if not text:
            return None
        grade = re.sub("[−–]", "-", "".join(whole_number_text(text).upper().split()))
        return next((name for name, pattern in self.grades.items() if re.fullmatch(pattern, grade)), None)

    def _problems(self, order_given: bool) -> list[str]:
        names = self.fine + [name for name, fine in self.members.items() if fine != [name]]
        problems = [
            f"task.{key} names '{name}', which is not one of: {some(choices, 12)}."
            for key, name, choices in [
                ("positive", self.positive, self.coarse),
                ("critical", self.critical, self.fine),
                *(("grades", name, names) for name in self.grades),
            ]
            if name is not None and name not in choices
        ]
        if len(set(map(label_key, names))) < len(names):
            problems.append("task.hierarchy uses a class name twice. Give each class its own.")
        if not 2 <= len(self.fine) <= MAX_CLASSES:
            problems.append(
                f"A task needs 2 to {MAX_CLASSES} classes, and this has {len(self.fine)}. Check the labels."
            )
        if self.ordinal and not order_given and not all(name.isdigit() for name in names):
            problems.append("task.ordinal needs the order of the classes. List them in task.hierarchy.")
        for pattern in self.grades.values():
            try:
                re.compile(pattern)
            except re.error as error:
                problems.append(f"task.grades: '{pattern}' is not a regular expression ({error}).")
        return problems
