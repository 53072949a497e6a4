"""Losses, each with the score that learning curves show beside it. All work in float32."""

import torch
from torch import Tensor, nn

from imaging.config.settings import LossSettings


class Objective(nn.Module):
    """Called with outputs and targets, gives their mean loss."""

    def __init__(self, settings: LossSettings) -> None:
        super().__init__()
        self.settings = settings

    def score(self, logits: Tensor, targets: Tensor) -> Tensor:
        raise NotImplementedError


class HierarchicalLoss(Objective):
    """Cross-entropy on the summed probability of the fine classes that a label allows.

    Logits and targets are (batch, fine). A coarse label allows several, so it teaches only that level.
    """

    siblings: Tensor

    def __init__(self, settings: LossSettings, membership: Tensor) -> None:
        super().__init__(settings)
        self.register_buffer("siblings", (membership @ membership.T).float(), persistent=False)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_p = logits.float().log_softmax(1)
        smoothing = self.settings.label_smoothing
        fine = (1 - smoothing) * _surprise(log_p, targets) - smoothing * log_p.mean()
        return self.settings.cross_entropy * fine + self.settings.coarse * _surprise(
            log_p, targets @ self.siblings
        )

    def score(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Accuracy."""
        return targets.gather(1, logits.argmax(1, keepdim=True)).mean()


def _surprise(log_p: Tensor, allowed: Tensor) -> Tensor:
    return -log_p.masked_fill(allowed == 0, -torch.inf).logsumexp(1).mean()


class DiceLoss(Objective):
    """Soft Dice for each image, plus cross-entropy. Logits and targets are (batch, height, width).

    Unlike a Dice pooled over the batch, it weighs small and large objects alike, and it punishes
    anything found in an empty frame.
    """

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        cross_entropy = nn.functional.binary_cross_entropy_with_logits(logits, targets)
        smoothing = 0.01 * targets[0].numel()  # or a speck in an empty view would outweigh every outline
        return (
            self.settings.dice * (1 - _dice(logits.sigmoid(), targets, smoothing))
            + self.settings.cross_entropy * cross_entropy
        )

    def score(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Dice."""
        return _dice((logits > 0).float(), (targets > 0.49).float())


def _dice(found: Tensor, true: Tensor, smoothing: float = 1) -> Tensor:
    return ((2 * (found * true).sum((1, 2)) + smoothing) / ((found + true).sum((1, 2)) + smoothing)).mean()
