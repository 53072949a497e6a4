"""Starters: models that need no data of the user's. Each is trained on drawings at first use, then cached."""

import ast
import atexit
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from imaging.config.settings import is_starter
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.inference.cache import Arrays, Cache, digest
from imaging.inference.spec import ModelSpec

log = logging.getLogger(__name__)
DRAWINGS = Path(__file__).parents[1] / "data" / "synthetic"


@dataclass(frozen=True)
class Starter:
    """A recipe. Any change to it, or to the code of its `drawings`, trains the model anew."""

    name: str
    version: int  # raise it when the defaults that `words` rely on change
    words: tuple[str, ...]  # the settings
    images: int
    drawings: tuple[str, ...]  # modules of data/synthetic

    @property
    def note(self) -> str:
        """The sentence that all its results carry."""
        return (
            f"{self.name} is a starter model: it learnt from drawings and has seen no real complex. "
            f"Check its outlines, correct some, and train on those with init_from={self.name}."
        )

    @property
    def slug(self) -> str:
        """The name, safe for a file."""
        return self.name.replace(":", "-")

    @property
    def key(self) -> str:
        """The name of its entry in the cache."""
        sources = ((DRAWINGS / f"{module}.py").read_bytes() for module in self.drawings)
        code = [ast.unparse(ast.parse(source)) for source in sources]  # without comments and layout
        return f"{self.slug}-{digest(self.version, self.words, self.images, *code)}"


CUMULUS = Starter(
    "starter:cumulus",
    version=1,
    words=(
        "task=cumulus",
        "trainer.epochs=12",
        "augment.views=1",
        "augment.neighbours=0.25",  # with more, it takes a complex's lobes for neighbours
        "split.val_fraction=0",
    ),
    images=1000,
    drawings=("dishes", "cumulus", "oocytes", "texture"),
)
STARTERS = {CUMULUS.name: CUMULUS}
_unpacked: dict[str, Path] = {}  # by key


def get_starter(name: PathLike) -> Starter:
    """Return the recipe of a name such as starter:cumulus."""
    if starter := STARTERS.get(str(name).casefold()):
        return starter
    raise UserError(f"There is no starter '{name}'. Choose from: {', '.join(STARTERS)}.")


def starter_column(note: str | None) -> dict[str, str]:
    """Return the column that marks a starter's rows in a table, given a model's note. Others get none."""
    names = [name for name, starter in STARTERS.items() if starter.note in (note or "")]
    return {"model": names[0]} if names else {}


def locate(model: PathLike, device: str = "auto") -> Path:
    """Return the path of a MODEL. A starter is read from the cache, or else trained on `device` and kept.

    Its folder is this process's own and lasts as long, so clearing the cache cannot disturb a command.
    """
    if not is_starter(model):
        return Path(model)
    starter = get_starter(model)
    if (key := starter.key) not in _unpacked or not _unpacked[key].is_dir():
        files, folder = _fetch(starter, device), Path(tempfile.mkdtemp(prefix=f"{starter.slug}-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, content in files.items():
            (folder / name).write_bytes(content.tobytes())
        _unpacked[key] = folder
    return _unpacked[key]


def _fetch(starter: Starter, device: str) -> Arrays:
    """Return the bytes of each file of the model's folder."""
    cache, key = Cache(), starter.key
    if files := _cached(cache, key):
        return files
    with _taking_turns(starter, cache):
        if files := _cached(cache, key):
            return files
        from imaging.runs.starter import train_starter

        log.info("%s is not in the cache. Training it on drawings, which takes a few minutes.", starter.name)
        files = {name: np.frombuffer(each, np.uint8) for name, each in train_starter(starter, device).items()}
        cache.put(key, files)
    if cache.get(key) is None:
        log.warning(
            "%s could not be kept, as the cache is off or full, so the next command trains it again. "
            "To keep a copy: imaging export %s",
            *[starter.name] * 2,
        )
    return files


def _cached(cache: Cache, key: str) -> Arrays | None:
    """Return the entry, unless another release wrote it in a format that this one cannot open."""
    if files := cache.get(key):
        with suppress(UserError):
            ModelSpec.parse(files["model.json"].tobytes(), Path(key))
            return files
    return None


@contextmanager
def _taking_turns(starter: Starter, cache: Cache) -> Iterator[None]:
    """Wait for another process that trains this starter. The system frees the lock of one that is killed."""
    lock = FileLock(cache.folder / f"{starter.slug}.lock") if cache.folder else None
    if lock:
        with suppress(OSError, NotImplementedError):  # without locks, both train and the result is the same
            try:
                lock.acquire(blocking=False)
            except Timeout:
                log.info("Waiting for another process that is training %s.", starter.name)
                lock.acquire()
    try:
        yield
    finally:
        if lock:
            lock.release()
