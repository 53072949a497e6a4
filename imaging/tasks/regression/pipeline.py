"""From a regression network's logits to values in the target's unit, with their intervals."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from imaging.errors import UserError
from imaging.inference.spec import ModelSpec
from imaging.tasks.image_level.pipeline import ImageLevelPipeline
from imaging.tasks.regression.conformal import conformal_margin, fit_gain
from imaging.tasks.regression.decode import COLUMNS, Regression, crop_side
from imaging.tasks.regression.line import SLOPE_SHARE, at_size, trend


class RegressionPipeline(ImageLevelPipeline):
    """Gives `prediction`, `prediction_low` and `prediction_high`, each (batch,), at the training's scale.

    For another pixel size there is `line`, (batch, 3): an intercept less the calibration's `centre`, a slope
    on the crop's size, and the interval's half-width.
    """

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return 2

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        stored = spec.calibration
        level, slope = (logits * (stored["gain"] * stored["spread"])).unbind(1)
        slope = (SLOPE_SHARE * slope + stored["trend"] * stored["spread"]) * stored["size_gain"]
        margin = torch.ones_like(level) * stored["margin"]
        return {"line": torch.stack([level - slope * stored["size_centre"], slope, margin], 1)}

    def from_features(
        self, features: list[Tensor], texture: Tensor, boxes: Tensor, specs: Sequence[ModelSpec] = ()
    ) -> dict[str, Tensor]:
        outputs = super().from_features(features, texture, boxes, specs)
        first, *_ = stored = [spec.calibration for spec in specs or self.specs]
        intercept, slope, margin = outputs["line"].unbind(1)
        intercept = intercept + sum(each["centre"] - first["centre"] for each in stored) / len(stored)
        size = crop_side(boxes) * first["um_per_px"]
        size = size - (size - first["largest"]).relu() + (first["smallest"] - size).relu()
        value = first["centre"] + intercept + slope * size
        values = dict(zip(COLUMNS, (value, value - margin, value + margin), strict=True))
        return values | outputs | {"line": torch.stack([intercept, slope, margin], 1)}

    @staticmethod
    def calibrate(
        spec: ModelSpec, logits: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> dict[str, float]:
        if "spread" not in spec.calibration:
            raise UserError("A regression model cannot come from a Trainer of your own. Use train or cv.")
        truth, sizes = targets.astype(float).T
        own = at_size(logits, sizes)
        gain = fit_gain(*(each - sizes * trend(each, sizes) for each in (own, truth)))
        correction = float(trend(truth - gain * own, sizes))
        margin = max(conformal_margin(gain * own + correction * sizes - truth, groups), 1e-3)
        return {
            "gain": gain,
            "trend": spec.calibration["trend"] + correction,
            "margin": margin * spec.calibration["spread"],
            "groups": len(set(groups)),
        }

    def evidence(self, logits: list[Tensor], result: Regression) -> Tensor:
        """Return the standardised prediction for an embryo of typical size."""
        return torch.stack(logits)[..., 0].mean(0)
