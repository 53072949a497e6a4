"""Plain PyTorch and Lightning classes, for `_target_` settings. None of them imports imaging."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn


def _block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class SmallClassifier(nn.Sequential):
    """Maps (batch, 3, size, size) images to (batch, num_classes) logits."""

    def __init__(self, num_classes: int, width: int = 16) -> None:
        super().__init__(
            _block(3, width, stride=2),
            _block(width, 2 * width, stride=2),
            _block(2 * width, 4 * width, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(4 * width, num_classes),
        )


class SmallSegmenter(nn.Sequential):
    """Maps (batch, 3, size, size) images of any size to (batch, num_classes, size, size) logits."""

    def __init__(self, num_classes: int, width: int = 16, dilation: int = 4) -> None:
        super().__init__(
            _block(3, width), _block(width, width, dilation=dilation), nn.Conv2d(width, num_classes, 1)
        )


class FocalLoss(nn.Module):
    """Cross-entropy that weighs easy examples less.

    It takes (batch, classes) logits with (batch,) class indices, or logits with float targets of their shape.
    """

    def __init__(self, gamma: float = 2) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        if targets.is_floating_point():
            losses = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        else:
            losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        return ((1 - torch.exp(-losses)) ** self.gamma * losses).mean()


class SignSGD(torch.optim.Optimizer):
    """Moves each weight by `lr`, against the sign of its gradient."""

    def __init__(self, params: Iterable, lr: float) -> None:
        super().__init__(params, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    if weight.grad is not None:
                        weight -= group["lr"] * weight.grad.sign()
        return loss


class InverseTimeDecay(torch.optim.lr_scheduler.LambdaLR):
    """Divides the learning rate by `1 + rate * epoch`."""

    def __init__(self, optimizer: torch.optim.Optimizer, rate: float = 0.1) -> None:
        super().__init__(optimizer, lambda epoch: 1 / (1 + rate * epoch))


class Vignette:
    """Darkens the corners of an 8-bit image by a random share, up to `strength`."""

    def __init__(self, strength: float = 0.3) -> None:
        self.strength = strength

    def __call__(self, image: np.ndarray, mask: np.ndarray | None = None) -> dict[str, Any]:
        axis = np.linspace(-1, 1, len(image))
        light = 1 - np.random.uniform(0, self.strength) * (axis**2 + axis[:, None] ** 2) / 2
        return {"image": (image.T * light).T.astype(np.uint8), "mask": mask}


class LogLearningRate(Callback):
    """Logs the learning rate of each epoch as `lr`."""

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        module.log("lr", trainer.optimizers[0].param_groups[0]["lr"])
