"""The Lightning module of a segmenter."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import DiceBCELoss, heatmap_loss, soft_dice
from imaging.tasks.segmentation.regions import NOTHING
from imaging.training.module import BaseModule

CENTRE_WEIGHT = 0.6


class SegmentationModule(BaseModule):
    """Trains a segmenter. Logs `loss` and `dice`, as `val/loss` and `val/dice`.

    Args:
        network: Maps (batch, 3, size, size) normalised images to (batch, 1, size, size) logits.
        loss: Takes those logits and float masks of their shape, as `nn.BCEWithLogitsLoss` does. The default
            is Dice loss plus binary cross-entropy.
        lr: The learning rate of AdamW.
        options: `optimizer` and `metrics`, as `BaseModule` takes them.
    """

    score = "dice"

    def __init__(
        self,
        network: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        lr: float = 1e-3,
        **options: Any,
    ) -> None:
        super().__init__(network, DiceBCELoss() if loss is None else loss, lr, **options)

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        return cls(network, DiceBCELoss(settings.loss.dice, settings.loss.cross_entropy))

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(images)
        return logits if logits.ndim == 4 else logits[:, None]

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"dice": soft_dice((logits > 0).float(), (targets > 0.49).float())}


class SeparatingModule(SegmentationModule):
    """Trains a network with two maps: the mask, which `loss` sees, and the centre map.

    Targets are (batch, 3, size, size): those two, and the pixels to ignore.
    """

    def compute_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        ignored = targets[:, 2:] > 0.5
        logits, targets = torch.where(ignored, NOTHING, logits), targets[:, :2] * ~ignored
        masks = (each[:, :1].contiguous() for each in (logits, targets))
        return self.loss(*masks) + CENTRE_WEIGHT * heatmap_loss(logits[:, 1:], targets[:, 1:])

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return super().scores(logits[:, :1], targets[:, :1])
