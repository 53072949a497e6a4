"""Training one U-Net both to find an object in a frame and to outline it in a crop."""

from dataclasses import replace
from typing import Any

import numpy as np

from imaging.errors import UserError
from imaging.inference.spec import ModelSpec
from imaging.memo import Memo
from imaging.training.data import TrainingSet
from imaging.training.learner import Learner, Validation

HOLED_SHARE = 0.1  # fewer training masks with a hole count as slips of the brush


class SegmentationLearner(Learner):
    """Also decides, from the training masks, whether the model fills holes."""

    def __init__(self, data: TrainingSet, memo: Memo) -> None:
        if not any(frame.has_object for frame in data.prepared):
            raise UserError("Every mask is empty. Make the object white and the rest black.")
        super().__init__(data, memo)

    def finish(self, network: Any, train: np.ndarray, validations: list[Validation]) -> ModelSpec:
        holed = [frame.has_holes for frame in map(self.data.prepared.__getitem__, train) if frame.has_object]
        return replace(
            self.spec, output=replace(self.spec.output, fill_holes=sum(holed) <= HOLED_SHARE * len(holed))
        )
