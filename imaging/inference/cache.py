"""Keeps image features, traced graphs and starter models between commands. It never holds pixels.

An entry is a file named by a hash of all that it depends on. Whatever cannot be read is computed again.
"""

import hashlib
import logging
import os
import re
import stat
import tempfile
import threading
from contextlib import suppress
from functools import cache as once
from pathlib import Path

import numpy as np
import platformdirs
from safetensors.numpy import load, save

from imaging.errors import UserError

log = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]
DEFAULT_MB = 2000
ENTRY = re.compile(r"(starter-[a-z]+-)?[0-9a-f]{64}(\..+\.partial)?")
STARTER = re.compile(r"starter-([a-z]+)-[0-9a-f]{64}")
CHECKSUM = 32  # bytes


def digest(*parts: object) -> str:
    """Return the SHA-256 of bytes, arrays and the `repr` of anything else."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(repr((part.dtype, part.shape)).encode())
            part = np.ascontiguousarray(part).tobytes()
        content = part if isinstance(part, bytes) else repr(part).encode()
        total.update(len(content).to_bytes(8))
        total.update(content)
    return total.hexdigest()


@once
def code_version() -> str:
    """Return a hash of this package's source, and of the versions of the libraries that compute features."""
    from importlib.metadata import version

    source = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return digest(*source, *map(version, ["torch", "timm", "onnxruntime", "onnxscript"]))


class Cache:
    """The user's cache, as `IMAGING_CACHE` and `IMAGING_CACHE_MB` describe it. Threads may share it."""

    def __init__(self) -> None:
        self.folder = _private_folder()
        megabytes = os.environ.get("IMAGING_CACHE_MB") or str(DEFAULT_MB)
        if not megabytes.isdecimal():
            raise UserError(f"IMAGING_CACHE_MB is '{megabytes}'. Give a whole number of megabytes.")
        self.limit = int(megabytes) * 10**6
        self._room, self._lock = -1, threading.Lock()

    def get(self, key: str) -> Arrays | None:
        """Return the arrays under a `digest`, or None if they are absent or damaged."""
        if self.folder:
            with suppress(OSError):
                content = (self.folder / key).read_bytes()
                if content[:CHECKSUM] == _checksum(key, content[CHECKSUM:]):
                    os.utime(self.folder / key)
                    return load(content[CHECKSUM:])
        return None

    def put(self, key: str, arrays: Arrays) -> None:
        """Keep the arrays if there is room. The entries that were used longest ago make way."""
        content = save({name: np.array(values, order="C") for name, values in arrays.items()})
        if not self.folder or (size := CHECKSUM + len(content)) > self.limit:
            return
        with suppress(OSError):  # a full or read-only disk only costs time
            with self._lock:
                if size > self._room:
                    self._room = self.limit - self._trim(min(self.limit - size, self.limit * 9 // 10))
                self._room -= size
            handle, scratch = tempfile.mkstemp(".partial", f"{key}.", self.folder)
            with os.fdopen(handle, "wb") as file:
                file.write(_checksum(key, content) + content)
            Path(scratch).replace(self.folder / key)

    def entries(self) -> list[tuple[float, int, Path]]:
        """Return the time of last use, the size and the path of each entry, oldest first."""
        found = []
        for entry in os.scandir(self.folder) if self.folder else ():
            with suppress(OSError):  # another process may have removed it
                if ENTRY.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime, entry.stat().st_size, Path(entry)))
        return sorted(found)

    def _trim(self, allowed: int) -> int:
        entries = self.entries()
        used = sum(size for _, size, _ in entries)
        # A starter goes last, since it takes minutes to train.
        for _, size, path in sorted(entries, key=lambda entry: bool(STARTER.fullmatch(entry[2].name))):
            if used <= allowed:
                break
            path.unlink(missing_ok=True)
            used -= size
        return used


def _checksum(key: str, content: bytes) -> bytes:
    return bytes.fromhex(digest(key, content))


def _private_folder() -> Path | None:
    """Return this user's own folder in the cache, or None if the cache is off or others could write to it."""
    chosen = os.environ.get("IMAGING_CACHE") or platformdirs.user_cache_dir("imaging", appauthor=False)
    if chosen.casefold() in ("off", "none", "false", "no", "0"):
        return None
    user = os.getuid() if hasattr(os, "getuid") else None
    name = digest(os.environ.get("USERNAME"))[:8] if user is None else user
    folder = Path(chosen).expanduser() / f"user-{name}"
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    private = user is None or (status.st_uid == user and not status.st_mode & 0o077)
    return folder if private and stat.S_ISDIR(status.st_mode) else None


def cache(action: str | None = None) -> str:
    """Return a line on where the cache is and how large. With the action "clear", empty it first."""
    if action not in (None, "clear"):
        raise UserError(f"'{action}' is not an action of the cache. Give clear, or nothing.")
    store = Cache()
    for *_, path in store.entries() if action else ():
        path.unlink(missing_ok=True)
    sizes = [size for _, size, _ in store.entries()]
    line = (
        f"{store.folder}: {len(sizes):,} entries, {sum(sizes) / 1e6:.1f} of {store.limit // 10**6:,} MB"
        if store.folder
        else "The cache is not used: IMAGING_CACHE is off, or its folder is not private and writable."
    )
    if starters := {found[1] for *_, path in store.entries() if (found := STARTER.fullmatch(path.name))}:
        line += f", with {', '.join(f'starter:{name}' for name in sorted(starters))}"
    log.info("%s", line)
    return line
