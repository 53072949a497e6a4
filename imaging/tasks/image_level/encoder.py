"""From an image to its features: the part of an image-level model that a frozen backbone never changes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imaging.data.dataset import Sample
from imaging.data.images import to_grey, to_rgb
from imaging.inference.architectures import CustomNetwork
from imaging.inference.cache import Arrays, code_version, digest
from imaging.inference.graphs import Graph, cached_encoder, with_cache
from imaging.inference.model import Model
from imaging.inference.pipeline import by_image
from imaging.inference.runtime import INPUT
from imaging.inference.spec import ModelSpec
from imaging.inference.store import as_model
from imaging.inference.tracing import weightless_graph, weights_of
from imaging.networks.device import Device
from imaging.parallel import thread_map
from imaging.transforms.geometry import turn
from imaging.transforms.locate import EmbryoCropper

ENCODER_PARTS = ("backbone.", "normalise.")
CACHED_PIXELS = 400_000  # a larger batch outgrows the processor's cache, and is slower
WORTH_TRACING = 2_000_000  # parameters


class Encoder(nn.Module):
    """Maps (batch, height, width, channels) pixels to (batch, views, n) `features`, `box` and `texture`."""

    def __init__(self, spec: ModelSpec, network: Any) -> None:
        super().__init__()
        options = spec.preprocessing
        self.spec, self.network, self.cpu_batch = spec, network, cpu_batch(spec)
        self.cropper = EmbryoCropper(options.size, options.colour, options.locate)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self._encode(*self.cropper(images.permute(0, 3, 1, 2)))

    def predict(self, batches: Iterable[Tensor]) -> list[Arrays]:
        """Return the outputs of each image, from (batch, 1 or 3, height, width) pixels of any sizes."""
        return by_image(self._encode(*map(torch.cat, zip(*map(self.cropper, batches), strict=True))))

    def _encode(self, crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        features = view_features(self.network, crops, self.spec.test_views)
        return {"features": features, "box": boxes, "texture": self.cropper.cell_texture(crops)}

    def design(self) -> object:
        """Return all that its outputs depend on, but for the weights and the code."""
        layout = asdict(self.spec.architecture) | {"hidden": None, "dropout": None}
        return layout, self.spec.preprocessing, self.spec.test_views

    def graph(self) -> Arrays:
        """Return its ONNX graph, or nothing where torch is as quick or the network is a user's."""
        size = sum(parameter.numel() for parameter in self.network.backbone.parameters())
        if size < WORTH_TRACING or isinstance(self.spec.architecture, CustomNetwork):
            return {}

        def example() -> Arrays:
            from imaging.data.synthetic import embryo_frame

            image = embryo_frame(np.random.default_rng(0), (240, 320))
            return {INPUT: to_rgb(image) if self.spec.preprocessing.colour else to_grey(image)[..., None]}

        return weightless_graph("encoder", self.design(), self, example, {1: "height", 2: "width"})


class _Features(Model):
    """A Model whose results are the encoder's outputs."""

    def predict_images(self, images: list[np.ndarray]) -> list[Any]:
        return self.run(images) if images else []


def encode_samples(spec: ModelSpec, network: Any, device: Device, samples: Sequence[Sample]) -> Iterator[Any]:
    """Yield each sample's `Encoder` outputs through the cache, or the UserError that reading it gave."""
    encoder, colour = Encoder(spec, network).eval(), spec.preprocessing.colour
    weights = {key: values for key, values in weights_of(network).items() if key.startswith(ENCODER_PARTS)}
    if device.kind == "cpu" and (graph := encoder.graph()):
        run = cached_encoder(Graph(graph, "encoder", weights), colour)
        return _Features(spec, run, spread=thread_map).predict_samples(samples)
    model = as_model(spec, encoder, device)
    run = model.run
    if not isinstance(spec.architecture, CustomNetwork):  # whose code the hash would not cover
        run = with_cache(
            run, digest(encoder.design(), code_version(), *weights.values(), model.device), colour
        )
    return _Features(spec, run, model.device, model.batch, model.spread).predict_samples(samples)


def cpu_batch(spec: ModelSpec) -> int:
    """Return how many images one core takes at a time."""
    return max(1, min(4, CACHED_PIXELS // (spec.test_views * spec.preprocessing.size**2)))


def view_features(network: Any, crops: Tensor, views: int) -> Tensor:
    """Return (batch, views, features) of the flipped views of (batch, 1 or 3, size, size) 8-bit crops."""
    turned = torch.stack([turn(crops, view) for view in range(views)], 1)
    return network.features(network.normalise(turned.flatten(0, 1))).unflatten(0, (-1, views))
