"""The Lightning module of a classifier."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import HierarchicalLoss
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.training.module import BaseModule

COARSE_LABELS = (
    "Some images have only a coarse label, which a loss of your own cannot take. "
    "Give them fine labels, leave them out, or use the built-in loss."
)


class ClassificationModule(BaseModule):
    """Trains a classifier. Logs `loss`, `accuracy` and, with two levels, `coarse_accuracy`, as `val/loss`.

    Args:
        network: Maps (batch, 3, size, size) normalised images to (batch, classes) logits.
        classes: `DataModule.classes`, or a list of class names.
        loss: Takes logits and (batch,) class indices, as `nn.CrossEntropyLoss` does; with several graders,
            (batch, classes) shares of their labels.
            The default is cross-entropy that also learns from images with only a coarse label.
        lr: The learning rate of AdamW.
        options: `optimizer` and `metrics`, as `BaseModule` takes them.
    """

    score = "accuracy"
    membership: Tensor
    allowed: Tensor

    def __init__(
        self,
        network: nn.Module,
        classes: Hierarchy | Sequence[str],
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        lr: float = 1e-3,
        **options: Any,
    ) -> None:
        if not isinstance(classes, Hierarchy):
            classes = Hierarchy({str(name): [str(name)] for name in classes})
        membership = torch.from_numpy(classes.membership).float()
        super().__init__(network, HierarchicalLoss(membership) if loss is None else loss, lr, **options)
        self.classes = classes
        self.register_buffer("membership", membership, persistent=False)
        allowed = torch.from_numpy(classes.allowed(classes.labels)).float()
        self.register_buffer("allowed", allowed, persistent=False)

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        weights, membership = settings.loss, torch.from_numpy(spec.output.membership)
        loss = HierarchicalLoss(membership, weights.cross_entropy, weights.coarse, weights.label_smoothing)
        return cls(network, spec.output, loss)

    def _step(self, side: str, images: Tensor, targets: Tensor) -> Tensor:
        # On a GPU, a label out of range ends in a device assertion. Reading it makes the host wait, so once.
        unchecked = side == "test" or not self.current_epoch
        if not isinstance(self.loss, HierarchicalLoss):
            fine, shares = len(self.classes), targets.ndim == 2
            if unchecked and (targets[:, fine:].any() if shares else targets.max() >= fine):
                raise UserError(COARSE_LABELS)
            targets = targets[:, :fine] if shares else targets
        return super()._step(side, images, targets)

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        allowed = targets @ self.allowed[: targets.shape[1]] if targets.ndim == 2 else self.allowed[targets]
        scores = {"accuracy": allowed.gather(1, logits.argmax(1, keepdim=True)).mean()}
        if self.classes.predicted_coarse and not self.classes.is_flat:
            coarse = (logits.softmax(1) @ self.membership).argmax(1)
            scores["coarse_accuracy"] = (coarse == (allowed @ self.membership).argmax(1)).float().mean()
        return scores
