"""Progress bars, and quietening other loggers."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


def progress(description: str, items: Iterable | None = None, total: int | None = None) -> tqdm:
    """Return a bar with the time left. It follows the logger, and in a log file it updates seldom."""
    from tqdm import tqdm

    pause, line = (0.2, None) if sys.stderr.isatty() else (20, 0)
    silent = not logging.getLogger("imaging").isEnabledFor(logging.INFO)
    return tqdm(
        items,
        description,
        total,
        leave=False,
        mininterval=pause,
        maxinterval=60,
        delay=pause,
        position=line,
        disable=silent,
    )


@contextmanager
def log_level(level: int, *names: str) -> Iterator[None]:
    """Set these loggers to `level`, and back afterwards."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield
