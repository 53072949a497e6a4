"""Times whole commands."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

GPU = bool(shutil.which("nvidia-smi"))


@dataclass
class Timed:
    seconds: float
    cpu_seconds: float  # user and system, of all its threads and children
    peak_mb: float  # of its largest process
    figures: dict[str, float] = field(default_factory=dict)


def timed(*command: object, status: int = 0, cache: Path | None = None) -> Timed:
    """Run a command, by default with an empty feature cache. A last line of JSON becomes the figures."""
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.TemporaryDirectory() as empty,
    ):
        variables = os.environ | {"IMAGING_CACHE": str(cache or empty)}
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=variables)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(ended)
        output.seek(0), errors.seek(0)
        if process.returncode != status:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        last = output.read().strip().rpartition("\n")[2]
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timed(
        seconds, usage.ru_utime + usage.ru_stime, peak, json.loads(last) if last.startswith("{") else {}
    )


def ours(
    *words: object, status: int = 0, cache: Path | None = None, python: object = sys.executable
) -> Timed:
    """The command, from the imaging that is installed for `python`."""
    return timed(python, "-P", "-m", "imaging", *words, status=status, cache=cache)


def called(function: str, *words: object, out: Path) -> Timed:
    """The Python function, in a new interpreter."""
    code = f"import imaging, sys; imaging.{function}(*sys.argv[2:], out=sys.argv[1])"
    return timed(sys.executable, "-c", code, out, *words)


def alternative(script: str, *words: object) -> Timed:
    return timed(sys.executable, Path(__file__).parent / "alternatives" / f"{script}.py", *words)


def with_gpu_load(run: Callable[[], Timed]) -> Timed:
    """Adds the first GPU's median load, from when it starts to work."""
    if not GPU:
        return run()
    query = ["--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=250"]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            result = run()
        finally:
            watcher.terminate()
        loads = [int(word) for word in watcher.communicate()[0].split() if word.isdigit()]
    result.figures["GPU busy %"] = statistics.median([*dropwhile(lambda load: not load, loads)] or [0])
    return result


def show(name: str, result: Timed, against: Timed | None = None) -> None:
    ratios = (
        f"{against.seconds / result.seconds:.2f}×, {against.cpu_seconds / result.cpu_seconds:.2f}×"
        if against
        else ""
    )
    figures = ", ".join(f"{key} {value:.4g}" for key, value in result.figures.items())
    times = f"{result.seconds:.2f}, {result.cpu_seconds:.2f}"
    print(f"| {name} | {times} | {ratios} | {result.peak_mb:.0f} | {figures} |", flush=True)
