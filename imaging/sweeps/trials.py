"""One trial of a sweep: running it whatever goes wrong, and reading what it left."""

import gc
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from imaging.config.multirun import Overrides
from imaging.config.settings import Settings
from imaging.data.tables import read_table
from imaging.errors import UserError
from imaging.files import write_json
from imaging.runs.outputs import is_finished
from imaging.runs.train import Method, Source, run
from imaging.sweeps.search import History, Pruned, TrialPruner

STOPPED = "stopped.json"


@dataclass
class Trial:
    """One combination of a sweep's settings. Its state is in its folder, so that a sweep can be continued."""

    number: int
    words: Overrides
    folder: Path
    settings: Settings | None  # None where they are not valid

    @property
    def status(self) -> str:
        """One of waiting, done, failed and pruned."""
        return "done" if is_finished(self.folder) else self._stopped.get("status", "waiting")

    @property
    def cause(self) -> str:
        """Why it failed, or ""."""
        return self._stopped.get("cause", "")

    @property
    def _stopped(self) -> dict[str, str]:
        return json.loads((self.folder / STOPPED).read_bytes()) if (self.folder / STOPPED).exists() else {}

    @property
    def recipe(self) -> str:
        """The same for trials that differ only in their seed."""
        return " ".join(word for word in self.words if not word.startswith("seed="))

    def stop(self, status: str, cause: str = "") -> None:
        """Record that it failed or was pruned, and delete its checkpoints."""
        write_json(self.folder / STOPPED, {"status": status, "cause": " ".join(cause.split())[:500]})
        shutil.rmtree(self.folder / "checkpoints", ignore_errors=True)

    def curve(self) -> History:
        """Return each epoch's `val_score` on the first validation split, or nothing if it is not done."""
        rows = read_table(self.folder / "history.csv", ["round"]).rows if self.status == "done" else []
        return [
            {"val_score": float(row["val_score"])}
            for row in rows
            if (row["model"], row["round"]) == (rows[0]["model"], "1")
        ]

    def losses(self) -> dict[str, dict[str, float]]:
        """Return the loss on each validation image, by the model's name and then the image's."""
        losses: dict[str, dict[str, float]] = {}
        for row in read_table(self.folder / "validation.csv", ["loss"]).rows:
            losses.setdefault(row["model"], {})[row["image"]] = float(row["loss"])
        return losses

    def run(self, source: Source, method: Method, pruner: TrialPruner | None = None) -> None:
        """Fill the trial's folder. Any failure but an OSError is recorded there, not raised."""
        settings = self.settings
        assert settings
        try:
            with _quietly(), _memory_cap(settings):
                run(
                    source,
                    settings,
                    self.folder,
                    method,
                    lambda history: pruner(history, settings.trainer.epochs) if pruner else None,
                )
        except Pruned:
            self.stop("pruned")
        except OSError:
            raise  # a full disk is no fault of these settings, and the sweep can be continued
        except Exception as error:  # torch reports a lack of memory as a plain RuntimeError
            self.stop("failed", str(error) if isinstance(error, UserError) else repr(error))
        gc.collect()


@contextmanager
def _quietly() -> Iterator[None]:
    """A trial's figures are not for reporting, so they stay off the terminal."""
    loggers = [logging.getLogger(f"imaging.runs.{name}") for name in ("train", "evaluate")]
    try:
        for logger in loggers:
            logger.disabled = True
        yield
    finally:
        for logger in loggers:
            logger.disabled = False


@contextmanager
def _memory_cap(settings: Settings) -> Iterator[None]:
    """Linux would kill the whole sweep for one greedy trial. Under a cap, its allocation fails instead."""
    from imaging.networks.device import Device

    if sys.platform != "linux" or Device.choose(settings.trainer.device).kind != "cpu":
        yield  # CUDA reserves far more address space than it uses
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    cap = min(limit for limit in (int(0.9 * min(limits)), *before) if limit > 0)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
