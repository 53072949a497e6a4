"""Which structures a model outlines, and which label of a mask file stands for each."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from imaging.data.annotations.shapes import IGNORE
from imaging.data.folders import natural_order
from imaging.data.tables import column_key
from imaging.errors import UserError, some

BACKGROUND = "background"
MAX_STRUCTURES = 20
USUAL_IGNORE = "255"
STORED_VALUE = re.compile(r"[-\d./]+|#[0-9a-f]{6}")  # a number or a colour, not a name


@dataclass(frozen=True)
class Structures:
    """What the model outlines. In its masks, 0 is the background and n is `names[n - 1]`."""

    names: list[str]
    labels: dict[str, str]  # a value, colour or class in the mask files, to a name, `background` or `ignore`

    def meaning(self, label: str) -> str | None:
        """Return the name, `background` or `ignore` that a file's label stands for, or None if unknown."""
        name = structure_name(label)
        return self.labels.get(column_key(label)) or (name if name in (*self.names, BACKGROUND) else None)


def structure_name(label: str) -> str:
    """Return a label in lower case with underscores, fit for a column's name. The value 2 is `label_2`."""
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", label).casefold()).strip("_")
    return f"label_{name}" if STORED_VALUE.fullmatch(label) else name


def choose_structures(given: Any, ignore: Any, files: list[set[str]]) -> Structures:
    """Return the structures of masks that hold them all in one file.

    Args:
        given: `task.structures`: None, the names of the values 1, 2…, or each name with its labels.
        ignore: `task.ignore`: None, a label or a list of them.
        files: The labels in each file, by `column_key`.
    """
    found = set().union(*files)
    if isinstance(given, list):
        given = {name: number for number, name in enumerate(given, 1)}
    pairs = [(label, structure_name(str(name))) for name in given or {} for label in _labels(given[name])]
    pairs += ignored_labels(ignore).items()
    labels = dict(pairs)
    if twice := sorted({label for label, name in pairs if labels[label] != name}):
        raise UserError(
            f"task.structures and task.ignore give the label {some(twice)} two meanings. Keep one."
        )
    if ignore is None and USUAL_IGNORE not in labels and _marks_ignored(files):
        labels[USUAL_IGNORE] = IGNORE
    if given is None:
        rest = sorted(found - labels.keys() - {""}, key=natural_order)
        labels |= {label: structure_name(label) for label in rest}
    return Structures(checked_names(labels.values()), labels)


def ignored_labels(ignore: Any) -> dict[str, str]:
    """Return the entries of `Structures.labels` that `task.ignore` gives."""
    return dict.fromkeys(_labels(ignore), IGNORE)


def checked_names(names: Iterable[str]) -> list[str]:
    """Return the distinct names of structures, or raise if they are too many."""
    kept = [name for name in dict.fromkeys(names) if name not in (BACKGROUND, IGNORE, "")]
    if len(kept) > MAX_STRUCTURES:
        raise UserError(
            f"The masks have {len(kept):,} labels ({some(kept)}), over the limit of {MAX_STRUCTURES}. "
            "If they number separate objects, use task=objects."
        )
    return kept


def _labels(value: Any) -> list[str]:
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [column_key(str(each)) for each in values]


def _marks_ignored(files: list[set[str]]) -> bool:
    """Return whether 255 stands beside small label numbers, as in public sets where it means ignore."""
    others = set().union(*files) - {USUAL_IGNORE}
    small = all(label.isdecimal() and int(label) <= MAX_STRUCTURES for label in others)
    return small and any(USUAL_IGNORE in labels and len(labels) > 1 for labels in files)
