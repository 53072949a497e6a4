"""One training run of one network."""

import gc
import inspect
import io
import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch import loggers as lightning_loggers
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import nn

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import atomically
from imaging.networks.device import Device
from imaging.networks.losses import Objective
from imaging.progress import progress
from imaging.training.callbacks import Advance, Epochs, History, SaveProgress
from imaging.training.data import DataModule, Examples
from imaging.training.module import TrainingModule

WORTH_COLLECTING = 20 * 2**20
PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}


@dataclass
class Lesson:
    """A network, and what it is to learn from."""

    network: nn.Module
    objective: Objective
    train: Examples
    val: Examples
    images: int
    device: Device


@dataclass
class Trained:
    network: nn.Module
    history: History
    kept_epoch: int


def fit(
    lesson: Lesson, settings: Settings, epochs: int, run: Path, name: str, watch: Callable[[History], None]
) -> Trained:
    """Trains for `epochs`, which may stop short of the schedule's `trainer.epochs`.

    Continues from what an earlier call of this `name` left in the `run` folder. `watch` sees each epoch.
    """
    network, done = lesson.network, run / "checkpoints" / f"{name}.pt"
    if done.exists():
        result = torch.load(done, "cpu", weights_only=True)
        network.load_state_dict(result["weights"])
        lesson.device.place(network)
        watch(result["history"])
        return Trained(network.eval(), result["history"], result["kept_epoch"])
    record, checkpoint = Epochs(settings, watch), done.with_suffix(".ckpt")
    _train(lesson, settings, epochs, record, checkpoint, _loggers(settings, run / "logs", name))
    if sum(parameter.nbytes for parameter in network.parameters()) > WORTH_COLLECTING:
        gc.collect()  # the trainer and the optimiser's state hold on to each other
    if record.best_weights:
        network.load_state_dict(record.best_weights)
    network.zero_grad()
    content = io.BytesIO()  # torch would hide a full disk behind a RuntimeError
    torch.save(
        {"weights": network.state_dict(), "history": record.history, "kept_epoch": record.kept_epoch}, content
    )
    with atomically(done) as scratch:
        scratch.write_bytes(content.getbuffer())
    checkpoint.unlink(missing_ok=True)
    return Trained(network.eval(), record.history, record.kept_epoch)


def _train(
    lesson: Lesson, settings: Settings, epochs: int, record: Epochs, checkpoint: Path, loggers: list[Logger]
) -> None:
    device, options, whole = lesson.device, settings.trainer, settings.optim.name == "lbfgs"
    batch_size = max(2, len(lesson.train.keys)) if whole else options.batch_size
    data = DataModule(
        lesson.train, lesson.val, batch_size, settings.seed, options.workers, device.kind == "cuda"
    )
    steps = len(data.train_requests)
    device.place(lesson.network.train())
    module = TrainingModule(lesson.network, lesson.objective, settings, lesson.images, steps)
    with progress(checkpoint.stem, total=steps * epochs) as bar, _quiet_lightning(), _honest_exits():
        Trainer(
            accelerator=device.kind,
            devices=1,
            precision=PRECISIONS[device.dtype],
            plugins=[LightningEnvironment()],  # one process, even inside a Slurm or MPI job
            max_epochs=epochs,
            limit_val_batches=None if len(lesson.val.keys) else 0,
            num_sanity_val_steps=0,
            # L-BFGS is done sooner than its state is saved.
            callbacks=[Advance(bar), record, *([] if whole else [SaveProgress(checkpoint)])],
            logger=loggers or False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            benchmark=device.kind == "cuda",
        ).fit(module, data, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)


def _loggers(settings: Settings, folder: Path, name: str) -> list[Logger]:
    loggers = []
    for kind, options in settings.loggers.items():
        if kind not in lightning_loggers.__all__:
            raise UserError(
                f"loggers: Lightning has no {kind}. It has {', '.join(lightning_loggers.__all__)}."
            )
        make = getattr(lightning_loggers, kind)
        known = inspect.signature(make).parameters
        place = {
            key: value
            for key, value in {"save_dir": str(folder), "name": name, "run_name": name}.items()
            if key in known
        }
        try:
            loggers.append(make(**place | options))
        except (ImportError, TypeError) as error:
            raise UserError(f"loggers: {kind} cannot start. {error}") from None
    return loggers


@contextmanager
def _honest_exits() -> Iterator[None]:
    """Lightning ends with status 0 on SIGTERM. On Ctrl-C it exits, and ignores the key from then on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hides its banners, and advice on choices that are deliberate here."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*(LeafSpec|GPU available but not used).*")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
