"""The Lightning module that every task's module builds on."""

from collections.abc import Callable
from typing import Any, Self

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import Metric, MetricCollection

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec


class BaseModule(LightningModule):
    """Trains a network on `(images, targets)` batches, and logs `train/loss`, `val/loss` and `test/loss`.

    Args:
        network: Maps (batch, 3, size, size) normalised images to logits.
        loss: Called with logits and targets, gives a scalar.
        lr: The learning rate of the default optimiser, AdamW.
        optimizer: Called with this module, gives what Lightning's `configure_optimizers` may return.
        metrics: Further torchmetrics by name, updated with logits and targets in validation and testing.
    """

    monitor = "val/loss"
    score = "score"  # the entry of `scores` that learning curves show and sweeps prune by

    def __init__(
        self,
        network: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor],
        lr: float = 1e-3,
        optimizer: Callable[[Any], Any] | None = None,
        metrics: dict[str, Metric] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.loss, self.lr, self.optimizer = network, loss, lr, optimizer
        self.penalty: Callable[[], Tensor | float] | None = None  # added to the training loss, not logged
        collection = MetricCollection(dict(metrics or {}), compute_groups=False)
        self.metrics = nn.ModuleDict({side: collection.clone(f"{side}/") for side in ("val", "test")})

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        """Return the module that `train` and `cv` use. They set its optimiser."""
        raise NotImplementedError

    def replace_loss(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        """Train with the user's `loss_fn`."""
        del self.loss  # a module's place cannot take a plain function
        self.loss = loss

    def compute_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the scalar to minimise."""
        return self.loss(logits, targets)

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Return scalars to log, each a mean over the batch, without reading a value from the device.

        `train` and `cv` need the one that `score` names. It is better when higher, and at most 1.
        """
        return {}

    def forward(self, images: Tensor) -> Tensor:
        """Return the network's logits."""
        return self.network(images)

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        """Log the loss and scores of `(images, targets)`, and return the scalar loss with any `penalty`."""
        loss = self._step("train", *batch)
        return loss + self.penalty() if self.penalty else loss

    def validation_step(self, batch: list[Tensor], index: int) -> None:
        """Log the loss, scores and metrics under `val/`."""
        self._step("val", *batch)

    def test_step(self, batch: list[Tensor], index: int) -> None:
        """Log the loss, scores and metrics under `test/`."""
        self._step("test", *batch)

    def predict_step(self, batch: list[Tensor], index: int) -> Tensor:
        """Return the logits of `batch[0]`, without calibration or averaging over flips."""
        return self(batch[0])

    def _step(self, side: str, images: Tensor, targets: Tensor) -> Tensor:
        logits = self(images).float()
        loss = self.compute_loss(logits, targets)
        # By epoch only: a value logged at each step would make the host wait for the GPU.
        for name, value in {"loss": loss, **self.scores(logits.detach(), targets)}.items():
            self.log(
                f"{side}/{name}", value, name == "loss", on_step=False, on_epoch=True, batch_size=len(images)
            )
        metrics: Any = side != "train" and self.metrics[side]
        if metrics:
            metrics.update(logits, targets)
            self.log_dict(metrics, batch_size=len(images))
        return loss

    def configure_optimizers(self) -> Any:
        """Return what `optimizer` gives, or else AdamW at `lr`."""
        return self.optimizer(self) if self.optimizer else torch.optim.AdamW(self.parameters(), self.lr)
