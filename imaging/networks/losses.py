"""Losses. All compute in float32, whatever the precision of the logits."""

import torch
from torch import Tensor, nn


class HierarchicalLoss(nn.Module):
    """Cross-entropy at two levels of classes, on (batch, fine) logits and (batch,) labels.

    A label below `fine` is a fine class. The label `fine + k` says only that the image is of coarse class k,
    so it teaches only that level. Labels may also be (batch, fine + coarse) floats: the share of graders who
    gave each. A row of zeros teaches nothing.

    Args:
        membership: (fine, coarse), 1 where a fine class belongs to a coarse one.
        fine_weight, coarse_weight: Of the cross-entropy at each level.
        label_smoothing: The share of the fine label that is spread over all classes.
    """

    allowed: Tensor
    siblings: Tensor

    def __init__(
        self, membership: Tensor, fine_weight: float = 1, coarse_weight: float = 0, label_smoothing: float = 0
    ) -> None:
        super().__init__()
        self.fine_weight, self.coarse_weight, self.smoothing = fine_weight, coarse_weight, label_smoothing
        allowed = torch.cat([torch.eye(len(membership)), membership.T.float()])
        self.register_buffer("allowed", allowed > 0, persistent=False)
        self.register_buffer("siblings", allowed @ (membership @ membership.T).float() > 0, persistent=False)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the scalar mean loss of (batch, fine) logits and their labels."""
        log_p = logits.float().log_softmax(1)
        shares = labels if labels.ndim == 2 else torch.ones_like(log_p[:, :1])

        def cross_entropy(classes: Tensor) -> Tensor:
            admitted = classes if labels.ndim == 2 else classes[labels][:, None]
            return -(shares * torch.where(admitted, log_p[:, None], -torch.inf).logsumexp(2)).sum(1).mean()

        fine, coarse = cross_entropy(self.allowed), cross_entropy(self.siblings)
        fine = (1 - self.smoothing) * fine - self.smoothing * (log_p * shares.sum(1, keepdim=True)).mean()
        return self.fine_weight * fine + self.coarse_weight * coarse


class DiceBCELoss(nn.Module):
    """Soft Dice loss plus binary cross-entropy, on (batch, channels, height, width) logits and targets.

    Dice is taken for each image. Unlike a Dice pooled over the batch, that weighs small and large objects
    alike, and it punishes anything found in an empty frame.
    """

    def __init__(self, dice_weight: float = 1, bce_weight: float = 1) -> None:
        super().__init__()
        self.dice_weight, self.bce_weight = dice_weight, bce_weight

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the scalar mean loss of logits and targets, both (batch, channels, height, width)."""
        logits = logits.float()
        # Without smoothing, a speck in an empty view would outweigh every outline.
        dice = soft_dice(logits.sigmoid(), targets, 0.01 * targets.shape[2] * targets.shape[3])
        bce = nn.functional.binary_cross_entropy_with_logits(logits, targets)
        return self.dice_weight * (1 - dice) + self.bce_weight * bce


def heatmap_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the loss of (batch, maps, height, width) logits against smooth maps from 0 to 1.

    It is cross-entropy plus the Dice loss with squares, which unlike the plain one is least at the target.
    """
    found, smoothing = logits.float().sigmoid(), 0.003 * targets.shape[2] * targets.shape[3]
    dice_loss = (found - targets).square().sum((2, 3)) / ((found**2 + targets**2).sum((2, 3)) + smoothing)
    return dice_loss.mean() + nn.functional.binary_cross_entropy_with_logits(logits.float(), targets)


def soft_dice(found: Tensor, true: Tensor, smoothing: float = 1) -> Tensor:
    """Return the mean Dice of (batch, channels, height, width) maps from 0 to 1, image by image."""
    return ((2 * (found * true).sum((2, 3)) + smoothing) / ((found + true).sum((2, 3)) + smoothing)).mean()


class DiceCELoss(nn.Module):
    """Soft Dice loss plus cross-entropy, on (batch, classes, height, width) logits and targets.

    Class 0 is the background. A pixel's targets sum to 1, or to 0 if it is ignored. Each other Dice is
    pooled over the batch, so that thin and large classes weigh alike, and an image may lack some.
    """

    def __init__(self, dice_weight: float = 1, cross_entropy_weight: float = 1) -> None:
        super().__init__()
        self.dice_weight, self.cross_entropy_weight = dice_weight, cross_entropy_weight

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_p, known = logits.float().log_softmax(1), targets.sum(1, keepdim=True)
        dice = pooled_dice(log_p[:, 1:].exp() * known, targets[:, 1:])
        cross_entropy = -(targets * log_p).sum() / known.sum().clamp(min=1)
        return self.dice_weight * (1 - dice) + self.cross_entropy_weight * cross_entropy


def pooled_dice(found: Tensor, true: Tensor) -> Tensor:
    """Return the channels' mean Dice of (batch, channels, height, width) maps, each over the whole batch."""
    found, true = (maps.transpose(0, 1).flatten(2)[None] for maps in (found, true))
    return soft_dice(found, true)
