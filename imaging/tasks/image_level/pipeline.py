"""From an image to a task's outputs: crop, features of flipped views, head, calibration."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from imaging.inference.pipeline import Pipeline, by_image
from imaging.inference.spec import ModelSpec
from imaging.tasks.image_level.protocols import EMBRYO_TEXTURE
from imaging.tasks.protocols import Outputs
from imaging.transforms.geometry import turn
from imaging.transforms.locate import EmbryoCropper

CACHED_PIXELS = 400_000  # a larger batch outgrows the processor's cache, and is slower


class ImageLevelPipeline(Pipeline):
    """Gives the outputs of `activate`, averaged over an ensemble, and `box`, `texture` and `novelty`."""

    def __init__(self, members: Sequence[tuple[ModelSpec, Any]]) -> None:
        super().__init__(members)
        options = self.preprocessing
        self.cropper = EmbryoCropper(options.size, options.colour, options.locate)
        self.cpu_batch = cpu_batch(self.specs[0])
        # Heads that were fitted on one frozen backbone need its features only once.
        self.sources = [
            next(number for number, other in enumerate(members) if _same_features(member, other))
            for member in members
        ]

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        """Return the named outputs for one member's (batch, outputs) logits."""
        raise NotImplementedError

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        """Return numbers for `spec.calibration`, from validation images' logits, targets and groups."""
        return {}

    def evidence(self, logits: list[Tensor], result: Any) -> Tensor:
        """Return the (batch,) quantity that saliency maps explain, from each member's logits."""
        return torch.stack(logits).mean((0, 2))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        crops, boxes = self.cropper(images)
        return self.from_features(self.features(crops), crops, boxes)

    def predict(self, batches: Iterable[Tensor]) -> list[Outputs]:
        crops, boxes = map(torch.cat, zip(*map(self.cropper, batches), strict=True))
        return by_image(self.from_features(self.features(crops), crops, boxes))

    def features(self, crops: Tensor) -> list[Tensor]:
        """Return each member's (batch, features), averaged over its test views."""
        found = {
            source: view_features(self.members[source], crops, self.specs[source].test_views).mean(1)
            for source in sorted(set(self.sources))
        }
        return [found[source] for source in self.sources]

    def from_features(self, features: list[Tensor], crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        """Return the outputs, given what `features` and `cropper` gave."""
        each = [
            self.activate(member.head(own), spec)
            | {"novelty": member.novelty(own) / spec.calibration["distance_limit"]}
            for member, spec, own in zip(self.members, self.specs, features, strict=True)
        ]
        means = {name: torch.stack([outputs[name] for outputs in each]).mean(0) for name in each[0]}
        novelty = means.pop("novelty")
        gain = EMBRYO_TEXTURE / min(spec.calibration["texture_limit"] for spec in self.specs)
        return means | {"box": boxes, "texture": gain * self.cropper.cell_texture(crops), "novelty": novelty}


def cpu_batch(spec: ModelSpec) -> int:
    """Return how many images one core takes at a time."""
    return max(1, min(4, CACHED_PIXELS // (spec.test_views * spec.preprocessing.size**2)))


def view_features(network: Any, crops: Tensor, views: int) -> Tensor:
    """Return (batch, views, features) of the flipped views of (batch, 1 or 3, size, size) 8-bit crops."""
    turned = torch.stack([turn(crops, view) for view in range(views)], 1)
    return network.features(network.normalise(turned.flatten(0, 1))).unflatten(0, (-1, views))


def _same_features(first: tuple[ModelSpec, Any], second: tuple[ModelSpec, Any]) -> bool:
    if first is second:
        return True
    designs = [(spec.architecture, spec.test_views) for spec, _ in (first, second)]
    weights = (network.backbone.state_dict().values() for _, network in (first, second))
    return designs[0] == designs[1] and all(map(torch.equal, *weights))
