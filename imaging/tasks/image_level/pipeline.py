"""From an image to a task's outputs: crop, features of flipped views, head, calibration."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imaging.inference.cache import Arrays
from imaging.inference.graphs import calibration_input
from imaging.inference.pipeline import Pipeline, by_image
from imaging.inference.spec import ModelSpec
from imaging.inference.tracing import weightless_graph
from imaging.tasks.image_level.encoder import Encoder, cpu_batch, view_features
from imaging.tasks.image_level.protocols import EMBRYO_TEXTURE
from imaging.tasks.protocols import Outputs
from imaging.tasks.registry import BUILT_IN
from imaging.transforms.locate import EmbryoCropper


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
        return self.from_crops(crops, boxes)

    def predict(self, batches: Iterable[Tensor]) -> list[Outputs]:
        crops, boxes = map(torch.cat, zip(*map(self.cropper, batches), strict=True))
        return by_image(self.from_crops(crops, boxes))

    def graphs(self) -> Arrays:
        spec, network = self.specs[0], self.members[0]
        # The cache could not tell when another package's code has changed.
        if spec.kind not in BUILT_IN or not (encoder := Encoder(spec, network).graph()):
            return {}

        def example() -> Arrays:
            features = network.typical.sum(0).expand(spec.test_views, -1).numpy()
            ones = np.ones(4, np.float32)
            return {
                "features": features,
                "texture": ones[0],
                "box": ones,
                "calibration": calibration_input(spec),
            }

        design = (
            spec.kind,
            spec.output,
            spec.architecture,
            spec.test_views,
            sorted(spec.calibration),
            network.typical.shape,
        )
        head = weightless_graph("head", design, _Head(self), example)
        return head and encoder | head

    def from_crops(self, crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        """Return the outputs, given what `cropper` gave."""
        return self.from_features(self.features(crops), self.cropper.cell_texture(crops), boxes)

    def features(self, crops: Tensor) -> list[Tensor]:
        """Return each member's (batch, features), averaged over its test views."""
        found = {
            source: view_features(self.members[source], crops, self.specs[source].test_views).mean(1)
            for source in sorted(set(self.sources))
        }
        return [found[source] for source in self.sources]

    def from_features(
        self, features: list[Tensor], texture: Tensor, boxes: Tensor, specs: Sequence[ModelSpec] = ()
    ) -> dict[str, Tensor]:
        """Return the outputs, given each member's (batch, features), and the crops' texture and boxes.

        `specs` may stand in for the members' own, to give other calibrations.
        """
        specs = specs or self.specs
        each = [
            self.activate(member.head(own), spec)
            | {"novelty": member.novelty(own) / spec.calibration["distance_limit"]}
            for member, spec, own in zip(self.members, specs, features, strict=True)
        ]
        means = {name: torch.stack([outputs[name] for outputs in each]).mean(0) for name in each[0]}
        novelty = means.pop("novelty")
        gain = EMBRYO_TEXTURE / min(spec.calibration["texture_limit"] for spec in specs)
        return means | {"box": boxes, "texture": gain * texture, "novelty": novelty}


class _Head(nn.Module):
    """The steps of a pipeline of one member that follow its `Encoder`."""

    def __init__(self, pipeline: ImageLevelPipeline) -> None:
        super().__init__()
        self.pipeline, self.network = pipeline, pipeline.members[0]

    def forward(
        self, features: Tensor, texture: Tensor, box: Tensor, calibration: Tensor
    ) -> dict[str, Tensor]:
        spec = self.pipeline.specs[0]
        given: Any = dict(zip(sorted(spec.calibration), calibration[0], strict=True))
        specs = [replace(spec, calibration=given)]
        return self.pipeline.from_features([features.mean(1)], texture, box.clone(), specs)


def _same_features(first: tuple[ModelSpec, Any], second: tuple[ModelSpec, Any]) -> bool:
    if first is second:
        return True
    designs = [(spec.architecture, spec.test_views) for spec, _ in (first, second)]
    weights = (network.backbone.state_dict().values() for _, network in (first, second))
    return designs[0] == designs[1] and all(map(torch.equal, *weights, strict=True))
