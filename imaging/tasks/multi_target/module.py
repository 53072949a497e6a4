"""The Lightning module for several targets."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from imaging.config.settings import LossSettings, Settings
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import HierarchicalLoss
from imaging.tasks.multi_target.classes import ClassesByTarget
from imaging.training.module import BaseModule


class MultiTargetLoss(nn.Module):
    """The sum of the targets' `HierarchicalLoss`es, on (batch, logits) and (batch, shares) of them all.

    A blank adds 0 to a mean over the whole batch. So a linear head has the optimum that it would have alone.
    """

    def __init__(self, classes: ClassesByTarget, weights: LossSettings) -> None:
        super().__init__()
        self.columns = list(zip(classes.logits.values(), classes.shares.values(), strict=True))
        self.parts: Any = nn.ModuleList(
            HierarchicalLoss(
                torch.from_numpy(each.membership),
                weights.cross_entropy,
                weights.coarse,
                weights.label_smoothing,
            )
            for each in classes.targets.values()
        )

    def split(self, logits: Tensor, shares: Tensor) -> list[tuple[HierarchicalLoss, Tensor, Tensor]]:
        """Return each target's loss, logits and shares."""
        return [
            (part, logits[:, a], shares[:, b]) for part, (a, b) in zip(self.parts, self.columns, strict=True)
        ]

    def forward(self, logits: Tensor, shares: Tensor) -> Tensor:
        """Return the scalar loss."""
        return torch.stack([loss(*pair) for loss, *pair in self.split(logits, shares)]).sum()


class MultiTargetModule(BaseModule):
    """Logs `loss`, and `accuracy` over all labels that are not blank."""

    score = "accuracy"
    loss: MultiTargetLoss

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        return cls(network, MultiTargetLoss(spec.output, settings.loss))

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        right = [
            (shares @ loss.allowed.float()).gather(1, own.argmax(1, keepdim=True)).sum()
            for loss, own, shares in self.loss.split(logits, targets)
        ]
        return {"accuracy": torch.stack(right).sum() / targets.sum().clamp(min=1)}
