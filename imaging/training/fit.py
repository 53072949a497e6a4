"""One training run of one Lightning module."""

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
from lightning import Callback, Trainer
from lightning.pytorch import loggers as lightning_loggers
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from imaging.config.instantiate import TARGET, instantiate
from imaging.config.settings import Settings
from imaging.errors import RetryError, UserError, is_out_of_memory
from imaging.files import record_written, write_bytes
from imaging.networks.device import Device
from imaging.progress import log_level, progress
from imaging.training.callbacks import AdvanceBar, History, RecordHistory, SaveProgress
from imaging.training.data import ThreadedLoader
from imaging.training.module import BaseModule

WORTH_COLLECTING = 20 * 2**20
PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}


@dataclass
class Fit:
    """A module, and what it is to learn from. `val` may be empty."""

    module: BaseModule
    train: ThreadedLoader
    val: ThreadedLoader
    device: Device
    settings: Settings

    def run(
        self, epochs: int, folder: Path, name: str, watch: Callable[[History], None]
    ) -> tuple[History, int]:
        """Train the module's network in place, and return its history and the epoch that was kept.

        Args:
            epochs: May stop short of the schedule's `trainer.epochs`.
            folder: The run's. Training continues from what an earlier call of this `name` left there.
            name: Of this fit's checkpoints and logs.
            watch: Sees the history after each epoch.
        """
        network, done = self.module.network, folder / "checkpoints" / f"{name}.pt"
        if done.exists():
            result = torch.load(done, "cpu", weights_only=True)
            watch(result["history"])
        else:
            record, checkpoint = RecordHistory(self.settings, watch), done.with_suffix(".ckpt")
            try:
                if self._needs_trainer():
                    self._train(epochs, record, checkpoint, folder / "logs")
                else:
                    self.solve(epochs, record.add)
            finally:
                record_written(folder / "logs")
            network.zero_grad()
            if sum(parameter.nbytes for parameter in network.parameters()) > WORTH_COLLECTING:
                self.module.trainer = None  # type: ignore[assignment]
                gc.collect()  # the trainer and the optimiser's state hold on to each other
            weights, kept = (
                record.best_weights or network.state_dict(),
                record.best_epoch or len(record.history),
            )
            result = {"weights": weights, "history": record.history, "kept_epoch": kept}
            torch.save(result, content := io.BytesIO())  # torch would hide a full disk behind a RuntimeError
            write_bytes(done, content.getvalue())
            checkpoint.unlink(missing_ok=True)
        network.load_state_dict(result["weights"])
        network.eval()
        return result["history"], result["kept_epoch"]

    def _needs_trainer(self) -> bool:
        settings = self.settings
        hooks = (
            settings.callbacks,
            settings.loggers,
            settings.lightning,
            settings.loss_fn,
            settings.trainer.patience,
        )
        return (
            any(hooks) or not settings.full_batch or not type(self.module).__module__.startswith("imaging.")
        )

    def solve(self, epochs: int, record: Callable[[dict[str, float], Any], None] | None = None) -> None:
        """Take the Trainer's L-BFGS steps without a Trainer, which would cost more than so small a fit."""
        module, optimizer = self.module, self.module.configure_optimizers()
        sides = {
            side: batch for side, loader in (("train", self.train), ("val", self.val)) for batch in loader
        }

        def closure() -> torch.Tensor:
            optimizer.zero_grad()
            inputs, targets = sides["train"]
            loss = module.loss(module(inputs), targets) + (module.penalty() if module.penalty else 0)
            loss.backward()
            return loss

        for _ in range(epochs):
            with torch.enable_grad(), self.device.autocast():
                optimizer.step(closure)
            if record:
                row = {}
                for side, (inputs, targets) in sides.items():
                    logits = module(inputs).detach()
                    row[f"{side}_loss"] = float(module.loss(logits, targets))
                    row[f"{side}_score"] = float(module.scores(logits, targets)[module.score])
                record(row, module.network)

    def _train(self, epochs: int, record: RecordHistory, checkpoint: Path, logs: Path) -> None:
        settings, device, name = self.settings, self.device, checkpoint.stem
        callbacks = self._callbacks()
        # Last, to save the others' state. L-BFGS is done sooner than its state is saved.
        saving = [] if settings.full_batch else [SaveProgress(checkpoint)]
        device.place(self.module.network)
        with (
            progress(name, total=len(self.train) * epochs) as bar,
            device.training(),
            _quiet_lightning(),
            _honest_exits(),
        ):
            options: dict[str, Any] = {
                "precision": PRECISIONS[device.dtype],
                "num_sanity_val_steps": 0,
                "default_root_dir": logs / name,
                "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
                "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
                "enable_model_summary": any(isinstance(each, ModelSummary) for each in callbacks),
                **instantiate(settings.lightning, "lightning"),
                **({} if len(self.val) else {"limit_val_batches": 0}),
            }
            if unknown := options.keys() - inspect.signature(Trainer).parameters.keys():
                raise UserError(f"lightning.{min(unknown)}: Lightning's Trainer has no such argument.")
            Trainer(
                accelerator=device.kind,
                devices=1 if device.index is None else [device.index],
                plugins=[LightningEnvironment()],  # one process, even inside a Slurm or MPI job
                max_epochs=epochs,
                callbacks=[AdvanceBar(bar), record, *callbacks, *saving],
                logger=_loggers(settings, logs, name) or False,
                **options,
            ).fit(
                self.module,
                self.train,
                self.val,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )

    def _callbacks(self) -> list[Callback]:
        settings = self.settings
        callbacks = [instantiate(config, f"callbacks.{key}") for key, config in settings.callbacks.items()]
        if settings.trainer.patience:
            callbacks.append(
                EarlyStopping(
                    self.module.monitor, patience=settings.trainer.patience, check_on_train_epoch_end=True
                )
            )
        # A refit has no validation images to monitor.
        return [
            each
            for each in callbacks
            if len(self.val) or not str(getattr(each, "monitor", "")).startswith("val/")
        ]


def _loggers(settings: Settings, folder: Path, name: str) -> list[Logger]:
    loggers = []
    for kind, options in settings.loggers.items():
        if TARGET in options:
            loggers.append(instantiate(options, f"loggers.{kind}"))
            continue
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
def clear_errors(settings: Settings, device: Device) -> Iterator[None]:
    """Turn Lightning's refusals and a lack of memory into a UserError with advice."""
    try:
        yield
    except MisconfigurationException as error:
        raise UserError(f"Lightning refuses these settings: {error}") from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise _out_of_memory(settings, device) from None


def _out_of_memory(settings: Settings, device: Device) -> UserError:
    """Return the advice for a run that ran out of memory. The advised command may use the same folder."""
    batch = settings.trainer.batch_size
    if batch > 2 and not settings.model.frozen:
        advice = f"trainer.batch_size={max(2, batch // 2)}"
    else:
        advice = "a smaller model.size or network" + (
            ", or trainer.device=cpu" if device.kind != "cpu" else ""
        )
    return RetryError(
        f"Training ran out of memory on {device}. Close other programs that use it, or repeat the command, "
        f"with the same --out if you like, and add {advice}",
        may_change=["trainer.", "model.", "lightning", "network", "augment.views"],
    )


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
    """Hide its banners, and advice on choices that are deliberate here."""
    with log_level(logging.WARNING, "lightning.pytorch", "lightning.fabric"), warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*(LeafSpec|GPU available but not used).*")
        yield
