"""The base of every task's pipeline: all steps from pixels to outputs, as one module that can be exported."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from imaging.inference.spec import ModelSpec
from imaging.tasks.protocols import Outputs


class Pipeline(nn.Module):
    """Maps (batch, 1 or 3, height, width) pixels of any size to named tensors, each with the batch first.

    Args:
        members: One trained network and its description, or those of an ensemble.
    """

    members: Any
    cpu_batch = 1  # images for one core at a time

    def __init__(self, members: Sequence[tuple[ModelSpec, nn.Module]]) -> None:
        super().__init__()
        self.specs = [spec for spec, _ in members]
        self.members = nn.ModuleList(network for _, network in members)
        self.preprocessing = self.specs[0].preprocessing

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        """Return how many logits the network gives for an image, or for a pixel."""
        return 1

    def graphs(self) -> dict[str, np.ndarray]:
        """Return the ONNX graphs to store beside the weights, if this kind of pipeline has any."""
        return {}

    def predict(self, batches: Iterable[Tensor]) -> list[Outputs]:
        """Return the outputs of each image. The batches may differ in their image size."""
        return [outputs for batch in batches for outputs in by_image(self(batch))]


def by_image(outputs: dict[str, Tensor]) -> list[Outputs]:
    """Return a dict of NumPy arrays for each image, from named tensors with the batch first."""
    arrays = (values.cpu().numpy() for values in outputs.values())
    return [dict(zip(outputs, row, strict=True)) for row in zip(*arrays, strict=True)]
