"""The Lightning module of a model of structures."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import DiceBCELoss, DiceCELoss, pooled_dice
from imaging.training.module import BaseModule


class StructureLoss(nn.Module):
    """Dice and cross-entropy, for the structures and for the hull in the last channel."""

    def __init__(self, dice_weight: float = 1, cross_entropy_weight: float = 1) -> None:
        super().__init__()
        self.structures = DiceCELoss(dice_weight, cross_entropy_weight)
        self.hull = DiceBCELoss(dice_weight / 2, cross_entropy_weight / 2)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.structures(logits[:, :-1], targets[:, :-1]) + self.hull(logits[:, -1:], targets[:, -1:])


class StructureModule(BaseModule):
    """Trains a multi-class segmenter. Logs `loss` and `dice`, as `val/loss` and `val/dice`.

    Logits and targets are (batch, structures + 2, size, size): the background, each structure, and the convex
    hull of the object, by which it is found in a frame. Targets are shares of a pixel. Those of the
    background and the structures sum to 1, or to 0 where the pixel is ignored.

    Args:
        network: Maps (batch, 3, size, size) normalised images to logits.
        loss: Takes logits and targets. The default is `StructureLoss`.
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
        super().__init__(network, StructureLoss() if loss is None else loss, lr, **options)

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        return cls(network, StructureLoss(settings.loss.dice, settings.loss.cross_entropy))

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        found, true = (each[:, :-1] == each[:, :-1].amax(1, keepdim=True) for each in (logits, targets))
        known = targets[:, :-1].sum(1, keepdim=True) > 0.5
        return {"dice": pooled_dice((found & known)[:, 1:].float(), (true & known)[:, 1:].float())}
