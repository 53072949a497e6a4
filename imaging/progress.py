"""Progress bars."""

import logging
import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress(description: str, items: Iterable | None = None, total: int | None = None) -> tqdm:
    """A bar with the time left. It follows the logger, and in a log file it updates seldom."""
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
