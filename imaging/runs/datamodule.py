"""Our data checks, splits and preprocessing, for a Lightning Trainer of your own."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from imaging.config.settings import Settings
from imaging.data.dataset import read_dataset
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.memo import Memo
from imaging.runs.check import check_for_training


class DataModule(LightningDataModule):
    """Checks a data set as `imaging cv` does, and serves one of its folds.

    A batch is (batch, 3, size, size) normalised floats and their targets: (batch,) class indices, or
    (batch, 1, size, size) float masks. Groups and duplicates stay on one side of every split.

    Args:
        data: A table or a folder.
        settings: From `imaging.configure`; by default, its defaults. The task, `split.*`, `columns.*`,
            `augment.*`, `model.size` and its neighbours, and `trainer.batch_size` apply.
        fold: Which fold is the test set, counting from 0. None takes the single split of `imaging train`.

    Attributes:
        classes: What is predicted. For a classifier, the sequence of class names in the order of the logits.
        indices: The rows of the data set for `train`, `val` and `test`.
    """

    def __init__(self, data: PathLike, settings: Settings | None = None, fold: int | None = 0) -> None:
        super().__init__()
        if settings is None:
            from imaging.config.compose import configure

            settings = configure()
        if settings.model.frozen and "augment.views" in (settings.inherited or {}):
            # A frozen recipe's views are drawn once in all. Here an epoch draws anew.
            settings = copy(settings)
            settings.augment = replace(settings.augment, views=1)
        if settings.task.kind == "segmentation" and "task.separate" in (settings.inherited or {}):
            # A network of one's own is expected to give a mask, and no centre map.
            settings = copy(settings)
            settings.task = replace(settings.task, separate=False)
        if settings.separates:
            raise UserError("imaging.DataModule serves single masks. To separate objects, use train or cv.")
        self.settings, dataset = settings, read_dataset(Path(data), settings.data_options)
        self.checked = check_for_training(dataset, settings, fold is not None, Memo(), keep=True)
        if fold is not None and not 0 <= fold < (folds := len(self.checked.partitions) - 1):
            raise UserError(f"fold is {fold}, but the data has the folds 0 to {folds - 1}.")
        self.partition = partition = self.checked.partitions[fold or 0]
        val = partition.validations[0]
        self.indices = {"train": np.setdiff1d(partition.train, val), "val": val, "test": partition.test}
        self.examples = self.checked.training_set(settings)
        self.classes: Any = self.checked.targets.spec.output

    def train_dataloader(self) -> DataLoader:
        """Return shuffled batches of the training images, augmented anew in each epoch."""
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        """Return batches of the validation images, in order."""
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        """Return batches of the test images, in order."""
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader:
        """Return the same batches as `test_dataloader`."""
        return self._loader("test")

    def _loader(self, side: str) -> DataLoader:
        if self.trainer and self.trainer.world_size > 1:
            raise UserError("imaging.DataModule serves one device. Give the Trainer devices=1.")
        dataset = self.examples.dataset(self.indices[side], augmented=side == "train")
        if side != "train":  # a stock loader, since Trainer.predict builds it anew
            return DataLoader(dataset, batch_size=self.settings.trainer.batch_size)
        device = self.trainer.strategy.root_device.type if self.trainer else "cpu"
        return self.examples.loader(dataset, shuffle=True, device=device)
