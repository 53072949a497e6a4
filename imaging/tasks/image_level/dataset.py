"""Training examples for a task with one target for each image."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from imaging.inference.spec import ModelSpec
from imaging.training.data import TrainingSet
from imaging.transforms.geometry import as_images, as_pixels
from imaging.transforms.locate import EmbryoCropper


class Crop(NamedTuple):
    """What training keeps of an image."""

    pixels: np.ndarray
    box: np.ndarray
    texture: float


class Crops(TrainingSet):
    """Keeps each image's crop. The targets must be `ImageTargets`."""

    targets: Any

    @staticmethod
    def preparer(spec: ModelSpec) -> Callable[[np.ndarray, Any], Crop]:
        options = spec.preprocessing
        cropper = EmbryoCropper(options.size, options.colour, options.locate)

        def prepare(pixels: np.ndarray, target: Any) -> Crop:
            crops, boxes = cropper(as_images([pixels]))
            return Crop(as_pixels(crops[0]), boxes[0].numpy(), float(cropper.cell_texture(crops)))

        return prepare

    @cached_property
    def encoded(self) -> np.ndarray:
        """(images, …): what the loss takes."""
        return self.targets.encode()

    def example(self, index: int, view: int, rng: np.random.Generator | None) -> tuple[np.ndarray, Any]:
        pixels = self.prepared[index].pixels
        return self.augment(rng, pixels)[0] if rng else pixels, self.encoded[index]
