"""The Lightning module that trains a classifier, a classifier's head or a segmenter."""

import math
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.networks.losses import Objective

LBFGS_ITERATIONS = 6  # an epoch
WARM_UP = 0.05  # of all steps


class TrainingModule(LightningModule):
    def __init__(
        self, network: nn.Module, objective: Objective, settings: Settings, images: int, steps: int
    ) -> None:
        """`images` is the size of the training set, and `steps` the batches in an epoch."""
        super().__init__()
        self.network, self.objective, self.settings, self.steps = network, objective, settings, steps
        # A prior, so its pull fades as the data grows.
        self.l2 = settings.loss.l2 / images
        self.totals: dict[str, Tensor] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def on_train_epoch_start(self) -> None:
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()  # or a frozen layer's statistics would drift

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        loss = self._step("train", *batch)
        if self.l2:
            loss = loss + self.l2 / 2 * sum(
                p.square().sum() for p in self._parameters_of("head") if p.ndim > 1
            )
        return loss

    def validation_step(self, batch: list[Tensor], index: int) -> None:
        self._step("val", *batch)

    def _step(self, side: str, inputs: Tensor, targets: Tensor) -> Tensor:
        logits = self(inputs)
        loss = self.objective(logits, targets)
        # Summed on the device: reading a value here would make the GPU wait at every step.
        values = torch.stack(
            [torch.ones_like(loss), loss.detach(), self.objective.score(logits.detach(), targets)]
        )
        earlier = 0 if side == "train" and self.settings.optim.name == "lbfgs" else self.totals.get(side, 0)
        self.totals[side] = earlier + len(inputs) * values
        return loss

    def take_means(self) -> dict[str, float]:
        """The losses and scores since the last call."""
        means: dict[str, float] = {}
        for side, (count, loss, score) in self.totals.items():
            means |= {f"{side}_loss": float(loss / count), f"{side}_score": float(score / count)}
        self.totals = {}
        return means

    def _parameters_of(self, part: str) -> list[nn.Parameter]:
        backbone = set(getattr(self.network, "backbone", nn.Module()).parameters())
        return [p for p in self.network.parameters() if (p in backbone) == (part == "backbone")]

    def configure_optimizers(self) -> Any:
        optim = self.settings.optim
        if optim.name == "lbfgs":
            return torch.optim.LBFGS(
                self.network.parameters(), optim.lr, LBFGS_ITERATIONS, line_search_fn="strong_wolfe"
            )
        groups = [
            {"params": parameters, "lr": optim.lr * factor, "weight_decay": optim.weight_decay}
            for part, factor in (("head", 1), ("backbone", optim.backbone_lr_factor))
            if (parameters := self._parameters_of(part))
        ]
        optimizer: torch.optim.Optimizer
        if optim.name == "sgd":
            optimizer = torch.optim.SGD(groups, momentum=optim.momentum, nesterov=optim.momentum > 0)
        else:
            optimizer = (torch.optim.AdamW if optim.name == "adamw" else torch.optim.Adam)(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self._rate(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _rate(self, step: int) -> float:
        optim, total = self.settings.optim, self.steps * self.settings.trainer.epochs
        if optim.schedule == "cosine":
            return min(1, (step + 1) / (WARM_UP * total)) * (1 + math.cos(math.pi * step / total)) / 2
        return (
            optim.step_factor ** (step // (self.steps * optim.step_epochs)) if optim.schedule == "step" else 1
        )
