"""Turns the training side of a split into a finished network."""

import statistics
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from imaging.config.instantiate import instantiate
from imaging.data.splits import Partition
from imaging.errors import UserError
from imaging.inference.architectures import network_name
from imaging.inference.spec import ModelSpec, find_model
from imaging.inference.starters import locate
from imaging.inference.store import as_model, build_network, read_weights
from imaging.memo import Memo
from imaging.networks.backbones import RANDOM, InitialWeights
from imaging.networks.device import Device
from imaging.training.callbacks import History
from imaging.training.data import BatchDataset, TrainingSet
from imaging.training.fit import Fit, clear_errors
from imaging.training.optimizers import configure_optimizers, l2_penalty

Validation = tuple[Any, np.ndarray]  # a network, and the validation images that it did not train on


@dataclass
class FoldResult:
    """The model of one partition, and how it came about."""

    spec: ModelSpec
    network: Any
    history: list[dict[str, Any]]  # the rows of history.csv
    validations: list[Validation]


class Learner:
    """Trains every layer of a network. Subclasses add calibration, or train only a part.

    Args:
        data: The images, their targets and the run's settings.
        memo: What other trials of a sweep have computed already.
    """

    def __init__(self, data: TrainingSet, memo: Memo) -> None:
        self.data, self.memo, self.settings, self.spec = data, memo, data.settings, data.targets.spec
        self.device = Device.choose(self.settings.trainer.device, self.settings.trainer.precision)

    @cached_property
    def initial(self) -> Any:
        """The network before training, which every fit copies."""
        settings, model = self.settings, self.settings.model
        torch.default_generator.manual_seed(settings.seed)
        weights = RANDOM if settings.init_from else InitialWeights(model.pretrained, model.weights)
        network = build_network(self.spec, weights)
        if settings.init_from:
            _copy_weights(settings.init_from, network, self.spec, settings.trainer.device)
        layers = [layer for layer in network.backbone.modules() if list(layer.parameters(recurse=False))]
        for layer in layers[: -model.train_last]:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad = False
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()  # a frozen layer's statistics must not drift
        return network

    def begin(self, train: np.ndarray) -> None:
        """Measure what all fits of a partition share, on its training images."""

    def prepare_fit(self, train: np.ndarray, val: np.ndarray) -> tuple[Any, Fit]:
        """Return a new network, and the fit that trains it on the images of these indices."""
        network = deepcopy(self.initial)
        datasets = self.data.dataset(train, augmented=True), self.data.dataset(val, augmented=False)
        return network, self.new_fit(network, *datasets, len(train), self.device)

    def new_fit(
        self, network: nn.Module, train: BatchDataset, val: BatchDataset, images: int, device: Device
    ) -> Fit:
        """Return a fit of `network` by the settings. `images` counts the distinct training images."""
        settings = self.settings
        module = self.spec.parts.module.from_settings(network, self.spec, settings)
        module.optimizer = partial(configure_optimizers, settings)
        if settings.loss_fn:
            module.replace_loss(instantiate(settings.loss_fn, "loss_fn"))
        if settings.loss.l2:  # a prior, so its pull fades as the data grows
            module.penalty = partial(l2_penalty, module, settings.loss.l2 / images)
        loader = partial(self.data.loader, device=device.kind, whole=settings.full_batch)
        return Fit(module, loader(train, shuffle=True), loader(val, shuffle=False), device, settings)

    def finish(self, network: Any, train: np.ndarray, validations: list[Validation]) -> ModelSpec:
        """Return the model's description, with all that is measured on the training side."""
        return self.spec

    def predict(self, spec: ModelSpec, network: Any, indices: np.ndarray) -> Iterator[Any]:
        """Yield what the stored model would predict for these images."""
        model = as_model(spec, spec.parts.pipeline([(spec, network)]), self.device)
        return model.predict_samples([self.data.targets.samples[index] for index in indices])

    def learn(self, partition: Partition, folder: Path, watch: Callable[[History], None]) -> FoldResult:
        """Train the partition's model, and return it with its history.

        Validation images choose the epoch and the calibration, and the test images play no part. `watch`
        sees the epochs of the first validation split.
        """
        rows: list[dict[str, Any]] = []
        kept_epochs: list[int] = []

        def train(name: int | str, val: np.ndarray, epochs: int) -> Any:
            network, fit = self.prepare_fit(np.setdiff1d(partition.train, val), val)
            history, kept = fit.run(
                epochs, folder, f"{partition.slug}-{name}", watch if name == 1 else lambda _: None
            )
            kept_epochs.append(kept)
            rows.extend(
                {"model": partition.name, "round": name, **row, "kept": int(row["epoch"] == kept)}
                for row in history
            )
            return network

        options = self.settings.trainer
        # Training seeds torch's generators, which must not change the caller's random numbers.
        with clear_errors(self.settings, self.device), self.device.keeping_random_state():
            self.begin(partition.train)
            validations = [
                (train(number, val, options.epochs), val)
                for number, val in enumerate(partition.validations, 1)
            ]
            network = validations[0][0]
            if options.refit:
                network = train("refit", partition.train[:0], statistics.median_high(kept_epochs))
            spec = self.finish(network, partition.train, validations)
        return FoldResult(spec, network, rows, validations)


def _copy_weights(model: str, network: nn.Module, spec: ModelSpec, device: str) -> None:
    folder = find_model(locate(model, device))
    source = ModelSpec.read(folder)
    if source.members:
        raise UserError(f"init_from: {model} is an ensemble. Name one of its members.")
    weights = read_weights(folder)
    if source.parts.decoder(source).describe() != spec.parts.decoder(spec).describe():  # a new head
        weights = {name: value for name, value in weights.items() if not name.startswith("head.")}
        weights |= {name: value for name, value in network.state_dict().items() if name.startswith("head.")}
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(
            f"init_from: {model} holds another network, {network_name(source.architecture)}. "
            "Use the task and model settings that it was trained with."
        ) from None
