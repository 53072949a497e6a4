"""Turns the training side of a split into a finished network."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from imaging.config.settings import Settings
from imaging.data.splits import Partition
from imaging.errors import UserError
from imaging.inference.spec import ModelSpec, find_model
from imaging.inference.store import Network, build_network, read_weights
from imaging.networks.backbones import RANDOM, Start
from imaging.networks.device import Device
from imaging.training.callbacks import History
from imaging.training.fit import Lesson, fit


@dataclass
class FoldResult:
    spec: ModelSpec
    network: Network
    history: list[dict[str, Any]]
    rounds: list[tuple[Network, np.ndarray]]  # each with the validation images that it did not train on


class Learner(ABC):
    def __init__(self, settings: Settings, spec: ModelSpec) -> None:
        self.settings, self.spec = settings, spec
        self.device = Device.choose(settings.trainer.device, settings.trainer.precision)
        torch.manual_seed(settings.seed)
        if settings.init_from:
            self.initial = build_network(spec, RANDOM)
            self._copy_weights(find_model(Path(settings.init_from)))
        else:
            self.initial = build_network(spec, Start(settings.model.pretrained, settings.model.weights))
        layers = [layer for layer in self.initial.backbone.modules() if list(layer.parameters(recurse=False))]
        for layer in layers[: -settings.model.train_last]:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad = False

    @abstractmethod
    def lesson(self, train: np.ndarray, val: np.ndarray) -> Lesson:
        """A fresh network, with the images of these indices."""

    @abstractmethod
    def assemble(self, trained: nn.Module) -> Network:
        """The whole network around the part that a lesson trained."""

    @abstractmethod
    def results(self, spec: ModelSpec, network: Network, indices: np.ndarray) -> Iterator[Any]:
        """What the stored model would predict for these images."""

    def finish(
        self, network: Network, train: np.ndarray, rounds: list[tuple[Network, np.ndarray]]
    ) -> ModelSpec:
        """The model's description, with what is measured on the training side."""
        return self.spec

    def learn(self, partition: Partition, run: Path, watch: Callable[[History], None]) -> FoldResult:
        """Validation rounds choose the epoch and the calibration. The test images play no part.

        `watch` sees the epochs of the first round.
        """
        history, rounds, kept_epochs = [], [], []

        def teach(name: int | str, val: np.ndarray, epochs: int) -> Network:
            lesson = self.lesson(np.setdiff1d(partition.train, val), val)
            trained = fit(
                lesson,
                self.settings,
                epochs,
                run,
                f"{partition.slug}-{name}",
                watch if name == 1 else lambda _: None,
            )
            kept_epochs.append(trained.kept_epoch)
            for row in trained.history:
                history.append(
                    {
                        "model": partition.name,
                        "round": name,
                        **row,
                        "kept": int(row["epoch"] == trained.kept_epoch),
                    }
                )
            return self.assemble(trained.network)

        for number, val in enumerate(partition.validations, 1):
            rounds.append((teach(number, val, self.settings.trainer.epochs), val))
        network = rounds[0][0]
        if self.settings.trainer.refit:
            network = teach("refit", partition.train[:0], statistics.median_high(kept_epochs))
        return FoldResult(self.finish(network, partition.train, rounds), network, history, rounds)

    def _copy_weights(self, folder: Path) -> None:
        if ModelSpec.read(folder).members:
            raise UserError(f"init_from: {folder} is an ensemble. Name one of its members.")
        source, weights = ModelSpec.read(folder), read_weights(folder)
        if source.classes and self.spec.classes and source.classes.fine != self.spec.classes.fine:
            weights = {name: value for name, value in weights.items() if not name.startswith("head.")}
            weights |= {
                name: value for name, value in self.initial.state_dict().items() if name.startswith("head.")
            }
        try:
            self.initial.load_state_dict(weights)
        except RuntimeError:
            raise UserError(
                f"init_from: {folder} holds another network ({source.task}, {source.architecture.backbone}). "
                "Use the task and model settings in that run's config.yaml."
            ) from None
