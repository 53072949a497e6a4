"""What happens between batches and epochs."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import atomically
from imaging.training.module import TrainingModule

History = list[dict[str, float]]
SAVING_SHARE = 0.02  # of the time, at most


class Epochs(Callback):
    """Seeds and records each epoch, keeps the best weights, and stops when patience runs out."""

    def __init__(self, settings: Settings, watch: Callable[[History], None]) -> None:
        self.settings, self.watch = settings, watch
        self.history: History = []
        self.best_weights: dict[str, torch.Tensor] = {}

    @property
    def kept_epoch(self) -> int:
        if self.settings.trainer.keep == "best" and "val_loss" in self.history[0]:
            return int(np.argmin([row["val_loss"] for row in self.history])) + 1
        return len(self.history)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = time.monotonic()
        # Dropout then draws the same in a continued run as in an unbroken one.
        torch.manual_seed(self.settings.seed * 1_000_003 + trainer.current_epoch)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, TrainingModule)
        epoch, means = trainer.current_epoch + 1, module.take_means()
        if not all(map(math.isfinite, means.values())):
            raise UserError(
                f"The loss stopped being a number in epoch {epoch}: training diverged. "
                f"Lower optim.lr (now {self.settings.optim.lr:g}), or set trainer.precision=full."
            )
        self.history.append({"epoch": epoch, **means})
        for logger in trainer.loggers:
            logger.log_metrics(means | {"seconds": time.monotonic() - self.started}, epoch)
        if self.kept_epoch == epoch and self.settings.trainer.keep == "best":
            self.best_weights = {name: value.clone() for name, value in module.network.state_dict().items()}
        trainer.should_stop = 0 < self.settings.trainer.patience <= epoch - self.kept_epoch
        self.watch(self.history)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best_weights = state["history"], state["best_weights"]


class SaveProgress(Callback):
    """Saves all that continuing needs after each epoch, or after several where saving is slow beside them."""

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        started = time.monotonic()
        if (
            started >= self.due
            and not trainer.should_stop
            and trainer.current_epoch + 1 != trainer.max_epochs
        ):
            with atomically(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
            self.due = started + (time.monotonic() - started) / SAVING_SHARE


class Advance(Callback):
    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.n = self.bar.last_print_n = self.bar.initial = trainer.global_step

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()
