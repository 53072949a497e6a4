"""What a grader is asked: one class, or the parts of a Gardner grade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from imaging.config.settings import TaskSettings
from imaging.data.tables import MISSING
from imaging.errors import UserError
from imaging.tasks.classification.hierarchy import Hierarchy, label_key
from imaging.tasks.gardner import grades

KEYS = "123456789" + ascii_lowercase


@dataclass(frozen=True)
class Choice:
    """One button of the page."""

    key: str
    text: str  # what it adds to the label
    meaning: str = ""
    last: bool = False  # no further part is asked


@dataclass(frozen=True)
class Scale:
    """The choices for each part of a label, by its title. A label is its parts' texts, joined."""

    parts: dict[str, list[Choice]]
    task: str  # the `task=` that trains on such labels

    @classmethod
    def of(cls, task: TaskSettings, classes: str | Sequence[str] | None = None) -> Scale:
        """Return the scale of these `classes`, given as a list or as "A,B,C"; by default, the task's."""
        if classes is not None:
            names = classes.split(",") if isinstance(classes, str) else classes
            return cls({"Class": _choices([str(name).strip() for name in names], {})}, "flat")
        if task.name == "gardner":
            parts = {
                grades.TITLES[part]: [
                    *(Choice(name.lower(), name, text, name in grades.EARLY) for name, text in each.items()),
                    *[Choice("x", "?", "cannot be judged")] * (part != "expansion"),
                ]
                for part, each in grades.MEANINGS.items()
            }
            return cls(parts, task.name)
        if not task.hierarchy:
            raise UserError(f"task={task.name} names no classes. List them, as in --classes good,poor.")
        return cls({"Class": _choices(Hierarchy.of(task, []).fine, task.meanings)}, task.name)

    def split(self, label: str) -> list[str] | None:
        """Return a label's text for each part, blank where it has none; or None if it is not on the scale."""
        if len(self.parts) > 1:
            grade = grades.parse_grade(label, {})
            return list(grade.defined()) if grade and any(grade) else None
        (choices,) = self.parts.values()
        return next(([each.text] for each in choices if label_key(each.text) == label_key(label)), None)

    def join(self, texts: Sequence[str]) -> str:
        """Return the label with these parts."""
        return str(grades.Grade(*texts)) if len(self.parts) > 1 else texts[0]


def _choices(names: list[str], meanings: Mapping[str, str]) -> list[Choice]:
    if not 2 <= len(set(map(label_key, names))) == len(names) <= len(ascii_lowercase):
        raise UserError(f"Give 2 to 26 different classes, as in --classes good,poor, not: {','.join(names)}.")
    if blank := [name for name in names if name.casefold() in {*MISSING, "-", "?"}]:
        raise UserError(f"A table would read the class '{blank[0]}' as blank. Give it another name.")
    keys: Sequence[str] = [name[0].lower() for name in names]
    if len(set(keys) & {"0", *KEYS}) < len(names):
        # The key 2 must not stand for a class named 1b.
        keys = ascii_lowercase if any(map(str.isdigit, keys)) else KEYS
    return [Choice(key, name, meanings.get(name, "")) for key, name in zip(keys, names, strict=False)]
