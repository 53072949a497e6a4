"""One grader's sitting: which image comes next, and what an answer does."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from imaging.data.tables import column_key
from imaging.errors import UserError, some
from imaging.files import PathLike
from imaging.parallel import thread_map
from imaging.runs.random_share import ALL, CHOSEN, RANDOM, SELECTION
from imaging.studies.labelling.adviser import Adviser
from imaging.studies.labelling.inputs import RANDOM_SHARE, Inputs, lot, name_from
from imaging.studies.labelling.scale import Scale
from imaging.studies.labelling.table import UNNAMED, LabelTable, carried

log = logging.getLogger(__name__)


class Session:
    """Shows images in turn. They go by their names in the table; `samples` has them in random order.

    The adviser never sees the random share, so neither its images nor its labels sway what is chosen.
    """

    def __init__(
        self, inputs: Inputs, table: LabelTable, scale: Scale, grader: str, share: float, suggest: bool
    ) -> None:
        self.table, self.scale, self.grader, self.share, self.suggest = table, scale, grader, share, suggest
        listed = {name_from(table.path.parent, sample.path): sample for sample in inputs.dataset}
        lots = dict(zip(listed, thread_map(lot, [each.path for each in listed.values()]), strict=True))
        self.samples = {name: listed[name] for name in sorted(listed, key=lots.__getitem__)}
        chosen = {name for name, sample in listed.items() if sample[SELECTION] == CHOSEN}
        self._preselected = bool(chosen)
        chosen |= {name for name, row in table.rows.items() if row.get(SELECTION) == CHOSEN}
        self._random = dict.fromkeys(n for n in self.samples if lots[n] < share and n not in chosen)
        self.adviser = Adviser(
            inputs, {n: s for n, s in self.samples.items() if n not in self._random}, scale
        )
        own = [entry for entry in table.entries if entry["grader"] == grader]
        self.labels = self._own_labels()
        met = dict.fromkeys([*(entry["image"] for entry in own), *self.labels])
        self.history = [name for name in met if name in self.samples]
        self.place = len(self.history)  # in `history`, which runs one image ahead for the page to load
        self._again = [
            name for name in self.history if name not in self.labels
        ]  # skipped in earlier sittings
        self._suggested: dict[str, str] = {}
        self.warning = ""
        self.save()
        self._line_up()

    @property
    def current(self) -> str | None:
        """The image to grade, or None after the last."""
        return self.history[self.place] if self.place < len(self.history) else None

    def suggestion(self) -> str:
        """Return the guess to show with the current image, or a blank. The next answer records it."""
        if not (self.suggest and (name := self.current)):
            return ""
        if not self._suggested.get(name):
            self._suggested[name] = self.adviser.guesses.get(name, "")
        return self._suggested[name]

    def answer(self, label: str) -> None:
        """Put the current image's label on disk, and move on. A blank withdraws an earlier answer."""
        if (name := self.current) is None or (label and not self.scale.split(label)):
            raise UserError(f"'{label}' is not one of the classes, or no image is left.")
        self.save(
            {
                "image": name,
                "grader": self.grader,
                "label": label and self.scale.join(self.scale.split(label) or []),
                "suggested": self._suggested.get(name, ""),
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "random_share": self.share,
                "cells": {**carried(self.samples[name].columns), SELECTION: self._selection(name)},
            }
        )
        self.place += 1
        self._line_up()

    def skip(self) -> None:
        """Move on. An answer that the image has already stays."""
        if self.current in self.labels:
            self.place += 1
            self._line_up()
        elif self.current:
            self.answer("")

    def back(self) -> None:
        """Return to the image before."""
        self.place = max(0, self.place - 1)

    def save(self, entry: dict[str, Any] | None = None) -> None:
        """Write the table, with any new entry."""
        warning = self.table.save(self._mark_selection, entry)
        if warning and warning != self.warning:
            log.warning("%s", warning)
        self.warning, self.labels = warning, self._own_labels()

    def _own_labels(self) -> dict[str, str]:
        return {name: label for name, label in self.table.labels(self.grader).items() if name in self.samples}

    def _selection(self, name: str) -> str:
        return RANDOM if name in self._random else CHOSEN

    def _mark_selection(self) -> None:
        """Once every image has been shown, the model's choice was only of their order."""
        rows = self.table.rows
        met = {entry["image"] for entry in self.table.entries} | rows.keys()
        whole = not self._preselected and rows.keys() <= self.samples.keys() <= met
        for name in rows.keys() & self.samples.keys():
            if whole or rows[name].get(SELECTION) == ALL:
                rows[name][SELECTION] = ALL if whole else self._selection(name)

    def _line_up(self) -> None:
        while len(self.history) < self.place + 2 and (name := self._next()):
            self.history.append(name)
        self.adviser.update({name: self.labels.get(name, "") for name in self.history})

    def _next(self) -> str | None:
        met = set(self.history)
        due = len(met & self._random.keys()) + 1 <= self.share * (len(met) + 1) + 1e-9
        others = (name for name in self.table.rows if name in self.samples)  # so that graders can be compared
        order = chain(self._random if due else (), others, self.adviser.picks, self._random, self.samples)
        return next((name for name in order if name not in met), None) or (
            self._again.pop(0) if self._again else None
        )


@contextmanager
def grading_session(
    *inputs: PathLike,
    out: PathLike = "labels.csv",
    classes: str | Sequence[str] | None = None,
    grader: str | None = None,
    suggest: bool = False,
    random_share: float | None = None,
    **options: Any,
) -> Iterator[Session]:
    """Yield the session behind the page of `label`, to answer from Python. The arguments are the same."""
    name = column_key(unicodedata.normalize("NFC", UNNAMED if grader is None else grader))
    if not re.fullmatch(r"[\w.-]{1,40}", name):
        raise UserError(f"'{grader}' cannot name a column. Give --grader up to 40 letters or digits.")
    if random_share is not None and not 0 < random_share <= 1:
        raise UserError("--random-share must be above 0 and at most 1.")
    read = Inputs.read(inputs, **options)
    if missing := [sample.name for sample in read.dataset if not sample.path.is_file()]:
        raise UserError(f"These images do not exist: {some(missing)}. Check the paths, or give --images.")
    scale, table = Scale.of(read.settings.task, classes), LabelTable(Path(out))
    share = table.entries[0]["random_share"] if table.entries else random_share or RANDOM_SHARE
    if random_share not in (None, share):
        raise UserError(f"{out} was begun with --random-share {share:g}. Keep that, or choose another --out.")
    given = {cell for row in table.rows.values() for key, cell in row.items() if key.startswith("label_")}
    if unknown := sorted(label for label in given if label and not scale.split(label)):
        raise UserError(
            f"{out} has labels that are not among these classes: {some(unknown)}. "
            "Give the --classes or task that it was begun with, or choose another --out."
        )
    if lost := [image for image in table.rows if not (table.path.parent / image).is_file()]:
        raise UserError(
            f"{out} names images that are not there: {some(lost)}. Move them back, or correct the names."
        )
    lock = FileLock(table.path.with_name(f".{table.path.name}.{name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"The grader '{name}' has {out} open already. Use that page, or give your own --grader NAME."
        ) from None
    try:
        session = Session(read, table, scale, name, share, suggest)
        try:
            yield session
        finally:
            session.save()
            session.adviser.stop()
    finally:
        lock.release()
