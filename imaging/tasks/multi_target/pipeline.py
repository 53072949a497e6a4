"""From one row of logits to the calibrated probabilities of each target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.calibration import calibrate
from imaging.tasks.classification.pipeline import Probabilities
from imaging.tasks.image_level.pipeline import ImageLevelPipeline
from imaging.tasks.multi_target.classes import own, owned
from imaging.tasks.multi_target.decode import Classifications


class MultiTargetPipeline(ImageLevelPipeline):
    """Gives each target's outputs of `Probabilities`, under names such as `stage.fine`."""

    def __init__(self, members: Sequence[tuple[ModelSpec, Any]]) -> None:
        super().__init__(members)
        self.parts: Any = nn.ModuleList(map(Probabilities, self.specs[0].output.targets.values()))

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return sum(map(len, spec.output.targets.values()))

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = {}
        for (name, columns), part in zip(spec.output.logits.items(), self.parts, strict=True):
            outputs |= owned(name, part(logits[:, columns], own(name, spec.calibration)))
        return outputs

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        output = spec.output
        found: dict[str, float] = {}
        for name, classes in output.targets.items():
            found |= owned(
                name, calibrate(classes, logits[:, output.logits[name]], targets[:, output.shares[name]])
            )
        return found

    def evidence(self, logits: list[Tensor], result: Classifications) -> Tensor:
        """Return the sum of the log odds of the predicted classes."""
        total = 0 * logits[0][:, 0]
        for (name, columns), part in zip(self.specs[0].output.logits.items(), self.parts, strict=True):
            if (called := result.targets[name].coarse or result.targets[name].fine) and len(
                part.classes.seen
            ) > 1:
                calibrations = [own(name, spec.calibration) for spec in self.specs]
                total = total + part.log_odds([each[:, columns] for each in logits], calibrations, called)
        return total
