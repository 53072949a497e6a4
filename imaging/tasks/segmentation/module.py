"""The Lightning module of a segmenter."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import DiceBCELoss, soft_dice
from imaging.training.module import BaseModule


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
