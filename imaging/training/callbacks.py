"""The callbacks of `train` and `cv`."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from tqdm import tqdm

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import atomically
from imaging.networks.device import seed_generators

History = list[dict[str, float]]
SAVING_SHARE = 0.02  # of the time, at most


class RecordHistory(Callback):
    """Seeds each epoch, records what the module logged in it, and holds the best epoch's weights."""

    def __init__(self, settings: Settings, watch: Callable[[History], None]) -> None:
        self.settings, self.watch = settings, watch
        self.history: History = []
        self.best_weights: dict[str, torch.Tensor] = {}

    @property
    def best_epoch(self) -> int | None:
        """The epoch with the lowest validation loss, counting from 1, if that is the one to keep."""
        rows = [row for row in self.history if "val_loss" in row and self.settings.trainer.keep == "best"]
        return int(min(rows, key=lambda row: row["val_loss"])["epoch"]) if rows else None

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.started, self.sides = time.monotonic(), ["train"]
        # Dropout then draws the same in a continued run as in an unbroken one.
        seed_generators(self.settings.seed * 1_000_003 + trainer.current_epoch, module.device.type)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self.sides = ["train"] if trainer.sanity_checking else ["val", "train"]

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        logged = trainer.callback_metrics
        row = {
            f"{side}_{column}": float(logged[f"{side}/{name}"])
            for side in sorted(self.sides)
            for column, name in (("loss", "loss"), ("score", module.score))
        }
        if trainer.loggers:
            module.log("seconds", time.monotonic() - self.started)
        self.add(row, module.network)

    def add(self, row: dict[str, float], network: torch.nn.Module) -> None:
        """Record the next epoch's losses and scores."""
        epoch = len(self.history) + 1
        if not all(map(math.isfinite, row.values())):
            raise UserError(
                f"The loss stopped being a number in epoch {epoch}: training diverged. "
                f"Lower optim.lr (now {self.settings.optim.lr:g}), or set trainer.precision=full."
            )
        self.history.append({"epoch": epoch, **row})
        if self.best_epoch == epoch:
            weights = network.state_dict()
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        self.watch(self.history)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best_weights = state["history"], state["best_weights"]


class SaveProgress(Callback):
    """Saves all that continuing needs after each epoch, or after several where saving is slow beside them.

    ModelCheckpoint's time interval would save within an epoch, from where a run cannot repeat exactly.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        started = time.monotonic()
        if (
            started >= self.due
            and not trainer.should_stop
            and trainer.current_epoch + 1 != trainer.max_epochs
        ):
            with atomically(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
            self.due = started + (time.monotonic() - started) / SAVING_SHARE


class AdvanceBar(Callback):
    """Counts batches on a progress bar."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.bar.n = self.bar.last_print_n = self.bar.initial = trainer.global_step

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()
