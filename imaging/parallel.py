"""Ordered maps on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = min(8, os.cpu_count() or 1)  # more would wait on each other for the interpreter


def thread_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int = THREADS,
    start: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """An ordered `map` on threads that holds only a few results at a time. `start` begins each thread."""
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


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
