"""Output folders: never overwritten, used by one process at a time, and continued after a kill."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from imaging.errors import UserError, some
from imaging.files import PathLike, plain, write_json

UNFINISHED = "UNFINISHED"
LOCK = ".lock"
Signature = dict[str, Any]  # all that a run depends on, by name


def choose_output(out: PathLike | None, name: str, signature: Signature | None = None) -> Path:
    """`out` if it is usable, or by default the first usable one of runs/NAME, runs/NAME-2…

    A folder is usable if it is empty, or holds an unfinished run of the same `signature`.
    """
    if out is None:
        candidates = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
        return next(path for path in candidates if not _obstacle(path, signature))
    if obstacle := _obstacle(Path(out), signature):
        raise UserError(obstacle)
    return Path(out)


def is_finished(folder: Path) -> bool:
    return (folder / "metrics.json").exists() and not (folder / UNFINISHED).exists()


def _obstacle(folder: Path, signature: Signature | None) -> str | None:
    if not folder.exists():
        return None
    if folder.is_dir() and {path.name for path in folder.iterdir()} <= {LOCK, f".{UNFINISHED}.partial"}:
        return None
    if not (folder / UNFINISHED).is_file():
        return f"{folder} already exists and would be overwritten. Choose another --out."
    before, now = json.loads((folder / UNFINISHED).read_bytes()), plain(signature)
    if not before or not now:
        return f"{folder} holds other work that is going on or was cut short. Choose another --out."
    changes = [
        f"{key} has changed"
        if key.startswith("data ")
        else f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in before | now
        if before.get(key) != now.get(key)
    ]
    if changes:
        return f"{folder} cannot be continued: {some(changes)}. Undo that, or choose another --out."
    return None


@contextmanager
def claim_output(folder: Path, signature: Signature | None = None) -> Iterator[None]:
    """Holds a folder against other processes. It stays marked as unfinished unless the block ends well."""
    choose_output(folder, "", signature)
    created, continued = not folder.exists(), (folder / UNFINISHED).exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    try:
        choose_output(folder, "", signature)  # another process may have come and gone
        write_json(folder / UNFINISHED, signature)
        try:
            yield
        except UserError:
            # Where there is nothing to continue, the mended command needs the folder.
            if not (continued or (signature and any(folder.glob("**/history.csv")))):
                lock.release()
                shutil.rmtree(folder)
                if not created:
                    folder.mkdir()
            raise
        (folder / UNFINISHED).unlink()
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    finally:
        lock.release()
    (folder / LOCK).unlink(missing_ok=True)
