"""The Lightning module of a regression model."""

from collections.abc import Callable
from typing import Self

from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.tasks.regression.line import at_size, trend
from imaging.training.module import BaseModule


def predicted(logits: Tensor, targets: Tensor) -> Tensor:
    """Return (batch,) standardised predictions. `targets` is (batch, 2): the standardised value and size.

    The errors' trend with size costs nothing, since calibration takes it off. So the network learns what the
    size does not tell, and is not misled by a size that tells nothing more.
    """
    values, sizes = targets.unbind(1)
    own = at_size(logits, sizes)
    return own + sizes * trend(values - own, sizes)


class LineLoss(nn.Module):
    """Applies a loss of (batch,) predictions and values to (batch, 2) logits and targets."""

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.loss(predicted(logits, targets), targets[:, 0])


class RegressionModule(BaseModule):
    """Trains with Huber's loss, which a mistyped value pulls less than a squared one. Logs `r2`."""

    score = "r2"

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        return cls(network, LineLoss(nn.HuberLoss()))

    def replace_loss(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.loss = LineLoss(loss)

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"r2": 1 - (predicted(logits, targets) - targets[:, 0]).square().mean()}
