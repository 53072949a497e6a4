"""From a classifier's logits to calibrated probabilities at both levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.decode import Classification
from imaging.tasks.image_level.pipeline import ImageLevelPipeline


class ClassificationPipeline(ImageLevelPipeline):
    """Gives `fine` and `coarse` probabilities, each of shape (batch, classes)."""

    membership: Tensor

    def __init__(self, members: Sequence[tuple[ModelSpec, Any]]) -> None:
        super().__init__(members)
        self.register_buffer("membership", torch.from_numpy(self.specs[0].output.membership).float())

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return len(spec.output)

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        fine = (logits / spec.calibration["temperature"]).softmax(1)
        return {"fine": fine, "coarse": fine @ self.membership}

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        from imaging.tasks.classification.calibration import fit_temperature  # SciPy is slow to import

        classes = spec.output
        return {
            "temperature": fit_temperature(logits, classes.allowed(classes.fine + classes.coarse)[targets])
        }

    def evidence(self, logits: list[Tensor], result: Classification) -> Tensor:
        """Return the log odds of the predicted coarse class."""
        scaled = [
            each / spec.calibration["temperature"] for each, spec in zip(logits, self.specs, strict=True)
        ]
        log_p = torch.stack(scaled).log_softmax(2).logsumexp(0)
        inside = self.membership[:, self.specs[0].output.coarse.index(result.coarse)]
        return (log_p + inside.log()).logsumexp(1) - (log_p + (1 - inside).log()).logsumexp(1)
