"""What the trials of a sweep share."""

import time
from collections.abc import Callable
from typing import Any

KEPT = 3


class Memo:
    """Remembers the last few results of each kind, so that memory stays flat."""

    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, tuple[Any, float]]] = {}
        self._saved = 0.0

    def get[Value](self, kind: str, inputs: object, compute: Callable[[], Value]) -> Value:
        """Return the remembered result, or compute it. The repr of `inputs` must show all it depends on."""
        results, key, started = self._kinds.setdefault(kind, {}), repr(inputs), time.monotonic()
        if key in results:
            self._saved += results[key][1]
        results[key] = results.pop(key) if key in results else (compute(), time.monotonic() - started)
        if len(results) > KEPT:
            del results[next(iter(results))]
        return results[key][0]

    def clock(self) -> float:
        """Return seconds as if nothing were shared, so that the first trial does not look the slowest."""
        return time.monotonic() + self._saved
