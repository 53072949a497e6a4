"""From a classifier's logits to calibrated probabilities at both levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.calibration import calibrate, logit_offsets
from imaging.tasks.classification.decode import Classification
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.image_level.pipeline import ImageLevelPipeline


class Probabilities(nn.Module):
    """Maps one target's (batch, fine) logits and its calibration to named outputs.

    `fine` and `coarse` are probabilities, shape (batch, classes), in which an unseen class has 0. There is no
    `coarse` if the training images were all of one coarse class. A decision rule adds (batch, fine) `priors`
    or a (batch,) `threshold`. These are outputs so that an ensemble averages them and an export holds them.
    """

    membership: Tensor
    offsets: Tensor

    def __init__(self, classes: Hierarchy) -> None:
        super().__init__()
        self.classes = classes
        self.register_buffer("membership", torch.from_numpy(classes.membership).float())
        self.register_buffer("offsets", torch.from_numpy(logit_offsets(classes)).float())

    def forward(self, logits: Tensor, calibration: Mapping[str, float]) -> dict[str, Tensor]:
        fine = (logits / calibration["temperature"] + self.offsets).softmax(1)
        outputs, ones = {"fine": fine}, torch.ones_like(fine[:, 0])
        if self.classes.predicted_coarse:
            outputs["coarse"] = fine @ self.membership
        if self.classes.balance:
            priors = [ones * calibration[f"prior_{k}"] for k in range(len(self.classes))]
            outputs["priors"] = torch.stack(priors, 1)
        if self.classes.wanted:
            outputs["threshold"] = ones * calibration["threshold"]
        return outputs

    def log_odds(
        self, logits: list[Tensor], calibrations: Sequence[Mapping[str, float]], name: str
    ) -> Tensor:
        """Return the (batch,) log odds of a class, from the logits and calibration of each member."""
        scaled = [
            each / calibration["temperature"] + self.offsets
            for each, calibration in zip(logits, calibrations, strict=True)
        ]
        log_p = torch.stack(scaled).log_softmax(2).logsumexp(0)
        inside = torch.from_numpy(self.classes.allowed([name])[0]).float().to(log_p.device)
        return (log_p + inside.log()).logsumexp(1) - (log_p + (1 - inside).log()).logsumexp(1)


class ClassificationPipeline(ImageLevelPipeline):
    """Gives the outputs of `Probabilities`."""

    def __init__(self, members: Sequence[tuple[ModelSpec, Any]]) -> None:
        super().__init__(members)
        self.probabilities = Probabilities(self.specs[0].output)

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return len(spec.output)

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        return self.probabilities(logits, spec.calibration)

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        labels = np.eye(len(spec.output.labels))
        return calibrate(spec.output, logits, labels[targets] if targets.ndim == 1 else targets)

    def evidence(self, logits: list[Tensor], result: Classification) -> Tensor:
        """Return the log odds of the predicted coarse class, or of the fine class if there is none."""
        calibrations = [spec.calibration for spec in self.specs]
        return self.probabilities.log_odds(logits, calibrations, str(result.coarse or result.fine))
