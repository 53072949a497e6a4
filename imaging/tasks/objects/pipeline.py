"""Finds and outlines every object, with limits that suit objects of any kind."""

from collections.abc import Sequence

from torch import Tensor, nn

from imaging.inference.spec import ModelSpec
from imaging.tasks.segmentation.separate import Found, SeparatingPipeline


class ObjectsPipeline(SeparatingPipeline):
    """Takes the size of debris from the training masks."""

    least_side = 5
    loose_margin = 2.1  # a long object has several peaks, each with only a part of its length

    def __init__(self, members: Sequence[tuple[ModelSpec, nn.Module]]) -> None:
        super().__init__(members)
        self.debris_share = min(spec.calibration["debris_share"] for spec in self.specs)

    def is_clear(self, found: Found, unsure: Tensor) -> Tensor:
        # What still runs out of its crop is a piece of a long object.
        return super().is_clear(found, unsure) & ~found.overflows
