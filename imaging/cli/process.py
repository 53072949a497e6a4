"""The command's own process. A Python caller's is left as it is."""

import ctypes
import gc
import logging
import os
import platform
import sys

from imaging.cli.main import main

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    # Or a quarter of importing torch and Lightning goes to looking for garbage.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # each core has an image of its own
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Or each layer's output is returned to the system, and faulted in again page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
        libc.mallopt(M_ARENA_MAX, 1)  # so that threads reuse what training has freed


def run() -> None:
    tune()
    logging.raiseExceptions = False  # a closed pipe, as under `| head`, is no fault
    status = main()
    gc.freeze()  # spares the last collection
    sys.exit(status)
