"""Process-wide settings for the `imaging` command. A Python caller's process is left as it is."""

import ctypes
import gc
import io
import logging
import os
import platform
import sys
from pathlib import Path

from imaging.cli.main import main
from imaging.parallel import cpu_quotas, usable_cores

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Set up garbage collection, thread counts and the allocator. Call it before importing torch."""
    gc.set_threshold(100_000)  # collections take a quarter of the time to import torch and Lightning
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # each core has an image of its own
    if (cores := usable_cores()) in cpu_quotas():
        # OpenMP follows the affinity, but not a container's quota.
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults take a quarter of a training step
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Keep each layer's output in the heap, so that it is not faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
        libc.mallopt(M_ARENA_MAX, 1)  # so that threads reuse what training has freed


def lossless_output() -> None:
    """Make stdout and stderr able to take any text. Windows redirects them as cp1252, which lacks ≥ and κ."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=stream.encoding if chosen else "utf-8", errors="backslashreplace")


def run() -> None:
    """Run the command line, and exit with its status."""
    tune()
    lossless_output()
    logging.raiseExceptions = False  # a closed pipe, as under `| head`, is not an error
    status = main()
    if "triton" not in sys.modules:  # which would print each of its objects as a leak
        gc.freeze()  # skips the last collection
    sys.exit(status)
