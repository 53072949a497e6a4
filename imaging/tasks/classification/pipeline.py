"""From a classifier's logits to calibrated probabilities at both levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.decode import Classification
from imaging.tasks.image_level.pipeline import ImageLevelPipeline

UNSEEN_LOGIT = -1e4  # gives a probability of exactly 0, and unlike infinity a gradient


class ClassificationPipeline(ImageLevelPipeline):
    """Gives `fine` and `coarse` probabilities, each of shape (batch, classes). An unseen class has 0.

    There is no `coarse` if the training images were all of one coarse class.
    """

    membership: Tensor
    offsets: Tensor

    def __init__(self, members: Sequence[tuple[ModelSpec, Any]]) -> None:
        super().__init__(members)
        self.register_buffer("membership", torch.from_numpy(self.specs[0].output.membership).float())
        self.register_buffer("offsets", torch.from_numpy(_offsets(self.specs[0])).float())

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return len(spec.output)

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        fine = (logits / spec.calibration["temperature"] + self.offsets).softmax(1)
        return {"fine": fine} | ({"coarse": fine @ self.membership} if spec.output.predicted_coarse else {})

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        from imaging.tasks.classification.calibration import fit_temperature  # SciPy is slow to import

        classes = spec.output
        allowed = classes.allowed(classes.fine + classes.coarse)[targets]
        return {"temperature": fit_temperature(logits + _offsets(spec), allowed)}

    def evidence(self, logits: list[Tensor], result: Classification) -> Tensor:
        """Return the log odds of the predicted coarse class, or of the fine class if there is none."""
        scaled = [
            each / spec.calibration["temperature"] + self.offsets
            for each, spec in zip(logits, self.specs, strict=True)
        ]
        log_p = torch.stack(scaled).log_softmax(2).logsumexp(0)
        classes = self.specs[0].output
        inside = torch.from_numpy(classes.allowed([result.coarse or result.fine])[0]).float().to(log_p.device)
        return (log_p + inside.log()).logsumexp(1) - (log_p + (1 - inside).log()).logsumexp(1)


def _offsets(spec: ModelSpec) -> np.ndarray:
    return UNSEEN_LOGIT * np.isin(spec.output.fine, spec.output.unseen)
