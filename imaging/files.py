"""Writing results so that none is overwritten or left half done."""

import glob
import json
import logging
import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)
PathLike = str | Path
JOURNAL = ".written"
PENDING = ".pending-"

_journaled: list[Path] = []  # the folders in which this process keeps a journal
_journal_lock = threading.Lock()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that takes its real name once it is whole.

    If another program holds the old file open, as Excel does on Windows, the new one goes beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    _remove(scratch)  # left by a killed process
    try:
        yield scratch
        if scratch.is_dir():
            _remove(path)
        if path.is_file():
            path = _replace_or_put_beside(scratch, path)
        else:
            scratch.replace(path)
        record_written(path)
    finally:
        _remove(scratch)


def _replace_or_put_beside(scratch: Path, path: Path) -> Path:
    older = set(path.parent.glob(f"{glob.escape(path.stem)}{PENDING}[0-9]*{path.suffix}"))
    target, numbers = path, count(1)
    while True:
        try:
            scratch.replace(target)
            break
        except PermissionError:
            if not target.exists():
                raise
            target = path.with_stem(f"{path.stem}{PENDING}{next(numbers)}")
    if target != path and target not in older:
        log.warning("%s is open in another program. Its new content is in %s.", path, target.name)
    for stale in older - {target}:
        with suppress(PermissionError):
            stale.unlink()
    return target


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


class Journal:
    """The list of files that a command has written in a folder. It is kept there, so it outlives a kill."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.path = self.folder / JOURNAL

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record what this process writes in the folder through `atomically` or `record_written`."""
        _journaled.append(self.folder)
        try:
            yield
        finally:
            _journaled.remove(self.folder)

    def files(self) -> list[Path]:
        """Return the recorded files that nobody has changed since."""
        stamps = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            with suppress(ValueError):  # a line cut short by a kill
                name, stamp = json.loads(line)
                stamps[self.folder / name] = stamp
        return [path for path, stamp in stamps.items() if path.is_file() and _stamp(path) == stamp]

    def remove_files(self) -> None:
        """Remove the recorded files, and the subfolders that this leaves empty."""
        for path in self.files():
            with suppress(OSError):  # open in another program, or the folder holds something else
                path.unlink()
                for parent in path.relative_to(self.folder).parents[:-1]:
                    (self.folder / parent).rmdir()
        self.path.unlink(missing_ok=True)

    def replace_pending(self) -> None:
        """Give their real names to files that were put beside one that has been closed since."""
        for path in self.files():
            stem, mark, number = path.stem.rpartition(PENDING)
            if mark and number.isdigit() and path.with_stem(stem).is_file():
                try:
                    path.replace(path.with_stem(stem))
                except PermissionError:
                    log.warning("%s is out of date. Close it, and use %s.", path.with_stem(stem), path.name)


def record_written(*paths: Path) -> None:
    """Count files, or all files in folders, as this command's own. For what a library writes by itself."""
    for path in paths if _journaled else ():
        path = path.parent.resolve() / path.name
        if homes := [folder for folder in _journaled if path.is_relative_to(folder)]:
            home = max(homes)  # the innermost
            files = [each for each in (path, *(path.rglob("*") if path.is_dir() else ())) if each.is_file()]
            with _journal_lock, (home / JOURNAL).open("a", encoding="ascii") as journal:
                journal.writelines(
                    "\n" + json.dumps([each.relative_to(home).as_posix(), _stamp(each)]) for each in files
                )


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically."""
    with atomically(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    """Write JSON atomically, with the values that `plain` gives."""
    write_text(path, json.dumps(plain(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def plain(value: Any) -> Any:
    """Return the value in JSON's own types, with None for a number that is undefined."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
