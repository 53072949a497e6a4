"""A list whose memory stays flat however many images it holds."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO, Any

IN_MEMORY = 400 * 2**20


class SpillCache(Sequence):
    """Past `IN_MEMORY` bytes, items go to a nameless temporary file, which ends with the process."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._places: list[tuple[int, int]] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def append(self, item: Any) -> None:
        content = pickle.dumps(item)
        self._bytes += len(content)
        if self._bytes <= IN_MEMORY:
            self._kept.append(item)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._places.append((self._file.tell(), len(content)))
        self._file.write(content)
        self._file.flush()

    def __len__(self) -> int:
        return len(self._kept) + len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if self._file is None or index < len(self._kept):
            return self._kept[index]
        start, length = self._places[index - len(self._kept)]
        lead = start % mmap.ALLOCATIONGRANULARITY
        # Mapped, because loader threads share the file's position.
        with mmap.mmap(
            self._file.fileno(), lead + length, access=mmap.ACCESS_READ, offset=start - lead
        ) as view:
            return pickle.loads(view[lead:])
