"""Output folders: never overwritten, used by one process at a time, and continued after a kill."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from imaging.errors import RetryError, UserError, some
from imaging.files import JOURNAL, Journal, PathLike, plain, record_written, write_json

UNFINISHED = "UNFINISHED"
LOCK = ".lock"
CHECKPOINTS = "checkpoints"
MAY_CHANGE = "settings that may change"  # in UNFINISHED, after a RetryError
Signature = dict[str, Any]  # all that a run depends on, by name


def choose_output(out: PathLike | None, name: str, signature: Signature | None = None) -> Path:
    """Return `out` if it is usable, or by default the first usable one of runs/NAME, runs/NAME-2…

    A folder is usable if it is empty, or holds an unfinished run of the same `signature`.
    """
    if out is None:
        candidates = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
        return next(path for path in candidates if not _obstacle(path, signature))
    if obstacle := _obstacle(Path(out), signature):
        raise UserError(obstacle)
    return Path(out)


def is_finished(folder: Path) -> bool:
    """Return whether the folder holds a run that ended well."""
    return (folder / "metrics.json").exists() and not (folder / UNFINISHED).exists()


def _obstacle(folder: Path, signature: Signature | None) -> str | None:
    if not folder.exists():
        return f"{folder} is a link to nothing. Choose another --out." if folder.is_symlink() else None
    if folder.is_dir() and {path.name for path in folder.iterdir()} <= {
        LOCK,
        JOURNAL,
        f".{UNFINISHED}.partial",
    }:
        return None
    if not (folder / UNFINISHED).is_file():
        return f"{folder} already exists and would be overwritten. Choose another --out."
    before, may_change = _unfinished_run(folder)
    if not before or not (now := plain(signature)):
        return f"{folder} holds other work that is going on or was cut short. Choose another --out."
    changes = [
        f"{key} has changed"
        if key.startswith("data ")
        else f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key) and not key.startswith(may_change)
    ]
    if changes:
        return f"{folder} cannot be continued: {some(changes)}. Undo that, or choose another --out."
    return None


def _unfinished_run(folder: Path) -> tuple[Signature, tuple[str, ...]]:
    """Return the signature of the run in the folder, and the settings that may change."""
    signature = json.loads((folder / UNFINISHED).read_bytes()) or {}
    return signature, tuple(signature.pop(MAY_CHANGE, ()))


@contextmanager
def claim_output(folder: Path, signature: Signature | None = None) -> Iterator[None]:
    """Hold a folder against other processes. It stays marked as unfinished unless the block ends well.

    After a UserError with nothing to continue, the files that this command wrote are removed, so that the
    mended command can have the folder. Anything else in it stays.
    """
    choose_output(folder, "", signature)
    created, cleared = not folder.exists(), False
    folder.mkdir(parents=True, exist_ok=True)
    lock, journal = FileLock(folder / LOCK), Journal(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    try:
        choose_output(folder, "", signature)  # another process may have come and gone
        continued = (folder / UNFINISHED).exists()
        if continued and _unfinished_run(folder)[0] != plain(signature):
            _clear(journal, signature)  # folds trained with other settings must not be mixed in
            continued = False
        write_json(folder / UNFINISHED, signature)
        try:
            with journal.recording():
                yield
        except UserError as error:
            if not (continued or (signature and any(folder.glob("**/history.csv")))):
                _clear(journal, signature)
                (folder / UNFINISHED).unlink(missing_ok=True)
                cleared = True
            elif signature and isinstance(error, RetryError):
                write_json(folder / UNFINISHED, signature | {MAY_CHANGE: error.may_change})
            raise
        journal.replace_pending()
        (folder / UNFINISHED).unlink()
        if signature:
            shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    finally:
        lock.release()
        if (folder / UNFINISHED).exists():
            # An enclosing command, such as a sweep, answers for what was left unfinished.
            with suppress(OSError):
                record_written(*journal.files(), journal.path, folder / LOCK)
        else:
            with suppress(OSError):
                journal.path.unlink(missing_ok=True)
                (folder / LOCK).unlink(missing_ok=True)
                if created and cleared:
                    folder.rmdir()  # only if empty


def _clear(journal: Journal, signature: Signature | None) -> None:
    if signature:  # libraries write checkpoints too
        shutil.rmtree(journal.folder / CHECKPOINTS, ignore_errors=True)
    journal.remove_files()
