"""Stratified, grouped splits. They depend on the data and `split.seed`, never on the training seed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize
from urllib.parse import quote

import numpy as np

from imaging.config.settings import SplitSettings
from imaging.data.dataset import SPLIT_NAMES, Dataset
from imaging.data.duplicates import connected
from imaging.data.folders import natural_order
from imaging.data.tables import column_key, whole_number_text
from imaging.errors import UserError, some

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Partition:
    """The images of one model, as indices. Every validation set is a part of `train`."""

    name: str
    train: np.ndarray
    validations: list[np.ndarray]
    test: np.ndarray

    @property
    def slug(self) -> str:
        """The name, safe for a file."""
        return quote(self.name.replace(" ", "-", 1), safe="")


def ties(dataset: Dataset, originals: np.ndarray) -> dict[tuple[str | None, str], list[int]]:
    """Return the images that must stay together, by column and id. Copies of a picture have no column."""
    members = defaultdict(list)
    for index, original in enumerate(originals):
        ids = [(column, values[index]) for column, values in dataset.grouping.ids.items() if values[index]]
        for tie in [(None, str(original)), *ids]:
            members[tie].append(index)
    return members


def independent_units(dataset: Dataset, originals: np.ndarray) -> np.ndarray:
    """Return a group number for each image, shared by all that are tied to it."""
    links = ((first, other) for first, *others in ties(dataset, originals).values() for other in others)
    return connected(len(originals), links)


def blank_cell_problems(dataset: Dataset, columns: Sequence[str]) -> list[str]:
    return [
        f"{sample.where}: '{_header(dataset, column)}' is blank. Fill it in, or remove the column."
        for column in filter(dataset.has, columns)
        for sample in dataset.samples
        if not sample[column]
    ]


def given_split_problems(dataset: Dataset, originals: np.ndarray) -> list[str]:
    """Return the faults of the `fold` and `split` columns, such as a patient on two sides."""
    samples = dataset.samples
    problems = blank_cell_problems(dataset, ("fold", "split")) + [
        f"{sample.where}: split is '{sample['split']}'. Use train, val or test."
        for sample in samples
        if sample["split"].casefold() not in ("", *SPLIT_NAMES)
    ]
    for column in filter(dataset.has, ("fold", "split")):
        sides, name = _given(dataset, column), _header(dataset, column)
        for (header, _), members in ties(dataset, originals).items():
            firsts = {sides[index]: samples[index] for index in reversed(members) if sides[index]}
            if len(firsts) > 1:
                first = samples[members[0]]
                what = f"{header} '{first[column_key(header)]}'" if header else "copies of one picture"
                places = some(f"{firsts[side].where}: {side}" for side in sorted(firsts))
                remedy = ", or other ids if they are not related" if header else ""
                problems.append(
                    f"{first.where}: '{name}' separates {what} ({places}). Give them one {column}{remedy}."
                )
    return problems


def _header(dataset: Dataset, column: str) -> str:
    return dataset.chosen.fold if column == "fold" and dataset.chosen.fold else column


def _given(dataset: Dataset, column: str) -> np.ndarray:
    """Return each image's fold or split, in one spelling: "St. Ann" and "st ann" are the same clinic."""
    cells = [whole_number_text(normalize("NFKC", sample[column])).casefold() for sample in dataset.samples]
    if column == "split":
        return np.array([SPLIT_NAMES.get(cell, "") for cell in cells])
    keys = {cell: re.sub(r"(?<=[^\W\d])[\W_]+|^0+(?=\d)", "", cell) for cell in set(cells)}
    spellings = {keys[cell]: cell for cell in sorted(keys, reverse=True)}
    return np.array([spellings[keys[cell]] for cell in cells])


def assign_folds(strata: np.ndarray, units: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Whole groups go, largest first, to the fold with least of their strata."""
    _, strata = np.unique(strata, return_inverse=True)
    _, units = np.unique(units, return_inverse=True)
    counts = np.zeros((units.max() + 1, strata.max() + 1))
    np.add.at(counts, (units, strata), 1)
    order = np.random.default_rng(seed).permutation(len(counts))
    held, fold_of = np.zeros((folds, counts.shape[1])), np.zeros(len(counts), int)
    totals = counts.sum(0)
    for unit in order[np.argsort(-counts[order].sum(1), kind="stable")]:
        crowding = (held * counts[unit] / totals**2).sum(1) + 1e-3 * held.sum(1) / len(units) ** 2
        fold_of[unit] = np.argmin(crowding)
        held[fold_of[unit]] += counts[unit]
    return fold_of[units]


@dataclass(frozen=True)
class Splitter:
    """Partitions a data set. `strata` and `units` give each image's class and group, shape (images,)."""

    dataset: Dataset
    strata: np.ndarray
    units: np.ndarray
    settings: SplitSettings
    val_rounds: int

    def holdout(self) -> list[Partition]:
        """Return one partition with a test set. What the `split` column does not give is drawn."""
        train, val, test = (self._side(name) for name in ("train", "val", "test"))
        if not len(test):
            test = self._draw(train, self.settings.test_fraction, 1)[0]
        return [self._partition("model", np.union1d(np.setdiff1d(train, test), val), test, val)]

    def cross_validation(self) -> list[Partition]:
        """Return a partition for each fold, then one of all folds. Rows whose `split` is test stay out."""
        pool = np.union1d(self._side("train"), self._side("val"))
        if self.dataset.has("fold"):
            folds = _given(self.dataset, "fold")[pool]
        else:
            count = self.settings.folds or DEFAULT_FOLDS
            self._require_units(pool, count, f"{count} folds")
            folds = assign_folds(self.strata[pool], self.units[pool], count, self.settings.seed).astype(str)
        names = sorted(set(folds) - {""}, key=natural_order)
        if len(names) < 2:
            header = _header(self.dataset, "fold")
            raise UserError(f"{self.dataset.source}: '{header}' must have at least two values. Or remove it.")
        if self.settings.folds not in (None, len(names)):
            raise UserError(
                f"{self.dataset.source} gives {len(names)} folds, but split.folds is {self.settings.folds}. "
                "Set split.folds=null to use them, or columns.fold=none to draw new ones."
            )
        held_out = [
            self._partition(f"fold {name}", pool[folds != name], pool[folds == name]) for name in names
        ]
        return [*held_out, self._partition("model", pool, pool[:0])]

    def _side(self, name: str) -> np.ndarray:
        if self.dataset.has("split"):
            return np.flatnonzero(_given(self.dataset, "split") == name)
        return np.arange(len(self.units) if name == "train" else 0)

    def _partition(
        self, name: str, train: np.ndarray, test: np.ndarray, val: np.ndarray | None = None
    ) -> Partition:
        if val is not None and 0 < len(val) < len(train):
            return Partition(name, train, [val], test)
        if not self.settings.val_fraction:
            return Partition(name, train, [train[:0]], test)
        return Partition(name, train, self._draw(train, self.settings.val_fraction, self.val_rounds), test)

    def _draw(self, pool: np.ndarray, fraction: float, rounds: int) -> list[np.ndarray]:
        available = self._require_units(pool, 2, "a training and a validation set")
        count = min(round(1 / fraction), available)
        folds = assign_folds(self.strata[pool], self.units[pool], count, self.settings.seed)
        # The largest unit went to fold 0, so start from the other end.
        return [pool[folds == fold] for fold in reversed(range(count))][:rounds]

    def _require_units(self, pool: np.ndarray, needed: int, purpose: str) -> int:
        if (available := len(np.unique(self.units[pool]))) < needed:
            raise UserError(
                f"{self.dataset.source}: {available} independent groups or images are too few for {purpose}. "
                + " ".join(filter(None, [self.dataset.grouping.sentence, "Add data, or lower split.folds."]))
            )
        return available
