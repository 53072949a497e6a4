"""Trains imaging's Lightning modules in a stock Trainer, and saves the result as a MODEL."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn

import imaging
from imaging_example.components import SmallClassifier, SmallSegmenter


def train_classifier(table: str | Path, out: str | Path, size: int = 96, epochs: int = 30) -> Path:
    """Train on a table of labels, and return the MODEL's folder."""
    seed_everything(0)
    data = imaging.DataModule(table, imaging.configure("task=flat", f"model.size={size}"), fold=0)
    network = SmallClassifier(len(data.classes), width=8)
    module = imaging.ClassificationModule(network, data.classes, loss=nn.CrossEntropyLoss(), lr=3e-3)
    _fit(module, data, Path(out), epochs)
    return imaging.save_model(module, data, Path(out, "saved"), network={"width": 8})


def train_segmenter(table: str | Path, out: str | Path, size: int = 96, epochs: int = 30) -> Path:
    """Train on a table of masks, and return the MODEL's folder."""
    seed_everything(0)
    data = imaging.DataModule(table, imaging.configure("task=cumulus", f"model.size={size}"), fold=0)
    module = imaging.SegmentationModule(SmallSegmenter(1, width=8), lr=1e-2)
    _fit(module, data, Path(out), epochs)
    return imaging.save_model(module, data, Path(out, "saved"), network={"width": 8})


def _fit(module: LightningModule, data: Any, out: Path, epochs: int) -> None:
    trainer = Trainer(
        max_epochs=epochs,
        devices=1,
        callbacks=[
            EarlyStopping("val/loss", patience=8),
            ModelCheckpoint(out / "checkpoints", "best", monitor="val/loss"),
        ],
        logger=CSVLogger(out, name="logs"),
        log_every_n_steps=1,
    )
    trainer.fit(module, data)
    trainer.test(module, data, ckpt_path="best")  # this also puts the best epoch's weights into the module
