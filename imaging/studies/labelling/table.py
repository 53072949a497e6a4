"""The table of labels, which several graders and a spreadsheet may have open at once.

Each answer is first appended to a log. A row's `entry` is the number of the last answer that changed it, so
the highest shows how old a table is. Later answers are applied again, and a user's own edits stay.
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from imaging.data.tables import column_key, read_table, write_table
from imaging.errors import UserError
from imaging.runs.random_share import ENTRY, SELECTION, SUGGESTED

UNNAMED = "unnamed"
Row = dict[str, str]
# An input's columns of these names would be taken for the answers, or name files from another folder.
TAKEN = re.compile(rf"(label|mask|{SUGGESTED})(_.*)?|image|grade|expansion|icm|te|{SELECTION}|{ENTRY}")


def carried(columns: Row) -> Row:
    """Return an input table's cells, with input_ before the headers that the table of labels needs."""
    return {"input_" * bool(TAKEN.fullmatch(column_key(key))) + key: cell for key, cell in columns.items()}


def _newest(rows: dict[str, Row]) -> int:
    numbers = (row.get(ENTRY, "").removeprefix("n") for row in rows.values())
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


class LabelTable:
    """`rows` has the table's rows by image, and `entries` every answer and skip. One thread may use it."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise UserError(f"--out must name a CSV file, such as labels.csv, not {path}.")
        self.path, self.log = path, path.with_suffix(".answers.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.rows: dict[str, Row] = {}
        self.entries: list[dict[str, Any]] = []
        self._lock, self._seen = FileLock(path.with_name(f".{path.name}.lock"), timeout=20), object()
        with self._lock:
            self._load()

    def labels(self, grader: str) -> dict[str, str]:
        """Return a grader's label of each image that has one."""
        column = f"label_{grader}"
        return {name: row[column] for name, row in self.rows.items() if row.get(column)}

    def save(self, finish: Callable[[], None], entry: dict[str, Any] | None = None) -> str:
        """Put an entry on disk, and bring the table up to date. Return a warning if only the log could be.

        Args:
            finish: May change `rows` before they are written.
            entry: Its `image`, `grader`, `label` (blank for a skip), `suggested`, and a new row's `cells`.
        """
        with self._lock:
            warning = ""
            try:
                self._load()
            except (UserError, OSError) as error:
                warning = str(error)
            if entry:
                self._append(
                    entry | {"number": max([_newest(self.rows), *(e["number"] for e in self.entries)]) + 1}
                )
            if not warning:
                finish()
                try:
                    self._write()
                    self._seen = self._stamps()
                except OSError as error:
                    warning = f"{self.path} cannot be written ({error})."
        return (
            warning and f"{warning} The answers are safe in {self.log.name}, and return once that is mended."
        )

    def _stamps(self) -> object:
        found = [path.stat() for path in (self.path, self.log) if path.exists()]
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in found]

    def _load(self) -> None:
        if (stamps := self._stamps()) == self._seen:
            return
        self.entries = []
        for line in self.log.read_bytes().splitlines() if self.log.exists() else []:
            with suppress(ValueError):  # a line cut short by a kill
                self.entries.append(json.loads(line))
        rows = self._read() if self.path.exists() else {}
        if not (newest := _newest(rows)) and rows:
            raise UserError(
                f"{self.path} has no '{ENTRY}' column, so `imaging label` did not write it. It would be "
                "overwritten. Choose another --out" + ", or move it away to get it back." * bool(self.entries)
            )
        self.rows = rows
        for entry in self.entries:
            if entry["number"] > newest:
                self._apply(entry)
        self._seen = stamps

    def _read(self) -> dict[str, Row]:
        table, rows = read_table(self.path, ["image"]), {}
        names = {key: key if TAKEN.fullmatch(key) else header for key, header in table.headers.items()}
        names |= {key: f"{key}_{UNNAMED}" for key in ("label", SUGGESTED) if key in names}
        if len(set(names.values())) < len(names):
            raise UserError(
                f"{self.path} has both 'label' and 'label_{UNNAMED}'. Rename the one that you added."
            )
        for row in table.rows:
            if row["image"] in rows:
                raise UserError(f"{table.where(row)}: '{row['image']}' is listed twice. Keep one row.")
            rows[row["image"]] = {name: row[key] for key, name in names.items()}
        return rows

    def _append(self, entry: dict[str, Any]) -> None:
        with self.log.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))  # the break first, in case the last line was cut short
            file.flush()
            os.fsync(file.fileno())
        self.entries.append(entry)
        self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        name, grader = entry["image"], entry["grader"]
        row = self.rows.setdefault(name, {"image": name, **entry["cells"]})
        row |= {f"label_{grader}": entry["label"], ENTRY: f"n{entry['number']}"}  # text, so not a subgroup
        if entry["suggested"]:
            row[f"{SUGGESTED}_{grader}"] = entry["suggested"]
        if not any(cell for key, cell in row.items() if key.startswith("label_")):
            del self.rows[name]  # training refuses a row without a label

    def _write(self) -> None:
        if not self.rows:
            self.path.unlink(missing_ok=True)
            return
        columns = dict.fromkeys(key for row in self.rows.values() for key in row)
        graders = [key for key in columns if key.startswith("label_") and self.labels(key[len("label_") :])]
        names = {key: key for key in ["image", *graders, *(k for k in columns if not k.startswith("label_"))]}
        if graders == [f"label_{UNNAMED}"]:
            names |= {key: key.partition("_")[0] for key in names if key.endswith(f"_{UNNAMED}")}
        write_table(
            self.path, [{name: row.get(key) for key, name in names.items()} for row in self.rows.values()]
        )
