"""How many cores this process may use, and ordered maps on threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path


def usable_cores() -> int:
    """Return the number of cores that this process's affinity and CPU quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """Yield, in cores, each quota on this process's Linux control groups, as containers set them."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_bytes().splitlines():
            _, controllers, name = os.fsdecode(line).split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # v1, v2
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                folder = root / "sys/fs/cgroup" / controllers / level
                with suppress(OSError, ValueError):  # no such file, or "max"
                    quota, period = map(int, b" ".join((folder / f).read_bytes() for f in files).split())
                    if quota > 0:
                        yield math.ceil(quota / period)


THREADS = min(8, usable_cores())  # more would wait for the interpreter lock


def thread_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int = THREADS,
    start: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on threads a few items ahead. Each first calls `start`."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=start)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield the items in lists of `size`. The last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
