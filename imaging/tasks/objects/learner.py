"""Training a U-Net on masks of several objects."""

from dataclasses import replace
from typing import Any

import numpy as np

from imaging.inference.spec import ModelSpec
from imaging.tasks.segmentation.learner import SegmentationLearner
from imaging.training.learner import Validation

MOST_DEBRIS_SHARE = 0.25  # even if the training objects are all of one size


class ObjectsLearner(SegmentationLearner):
    """Also measures, in the training masks, how small an object can be beside the largest of its image."""

    def finish(self, network: Any, train: np.ndarray, validations: list[Validation]) -> ModelSpec:
        shares = [share for index in train for share in self.data.prepared[index].area_shares]
        least = float(np.clip(0.8 * np.percentile(shares or [0], 2), 1e-6, MOST_DEBRIS_SHARE))
        return replace(super().finish(network, train, validations), calibration={"debris_share": least})
