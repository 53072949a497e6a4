"""The optimiser, learning-rate schedule and L2 penalty that the settings describe."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from imaging.config.instantiate import instantiate
from imaging.config.settings import OptimSettings, Settings
from imaging.training.module import BaseModule

LBFGS_ITERATIONS = 6  # an epoch
WARM_UP = 0.05  # of all steps


def split_parameters(module: BaseModule) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
    """Return the parameters outside the backbone, and those in it."""
    backbone = set(getattr(module.network, "backbone", nn.Module()).parameters())
    every = list(module.parameters())
    return [each for each in every if each not in backbone], [each for each in every if each in backbone]


def l2_penalty(module: BaseModule, weight: float) -> Tensor | float:
    """Return `weight` times half of the squared weights outside the backbone."""
    return weight / 2 * sum(each.square().sum() for each in split_parameters(module)[0] if each.ndim > 1)


def configure_optimizers(settings: Settings, module: BaseModule) -> Any:
    """Return the module's optimiser and scheduler, in the form that Lightning takes."""
    optim = settings.optim
    if settings.full_batch:
        return torch.optim.LBFGS(
            module.parameters(), optim.lr, LBFGS_ITERATIONS, line_search_fn="strong_wolfe"
        )
    # A recipe's factor must not slow a user's network, all of which counts as the backbone.
    factors = 1, 1 if settings.network else optim.backbone_lr_factor
    parts = zip(split_parameters(module), factors, strict=True)
    groups = [{"params": parameters, "lr_factor": factor} for parameters, factor in parts if parameters]
    optimizer: torch.optim.Optimizer
    if settings.optimizer:
        optimizer = instantiate({"lr": optim.lr} | settings.optimizer, "optimizer", groups)
    elif optim.name == "sgd":
        optimizer = torch.optim.SGD(
            groups, optim.lr, optim.momentum, weight_decay=optim.weight_decay, nesterov=optim.momentum > 0
        )
    else:
        kind = torch.optim.AdamW if optim.name == "adamw" else torch.optim.Adam
        fused = not module.trainer.gradient_clip_val  # Lightning cannot clip for a fused optimiser
        optimizer = kind(groups, optim.lr, weight_decay=optim.weight_decay, fused=fused)
    for group in optimizer.param_groups:
        group["lr"] *= group.get("lr_factor", 1)
    if settings.scheduler:
        config = dict(settings.scheduler)
        interval = config.pop("interval", "epoch")
        scheduler = instantiate(config, "scheduler", optimizer)
        schedule = {"scheduler": scheduler, "interval": interval, "monitor": module.monitor, "strict": False}
    else:
        steps = int(module.trainer.estimated_stepping_batches) // (module.trainer.max_epochs or 1)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: _lr_factor(optim, step, max(1, steps), settings.trainer.epochs)
        )
        schedule = {"scheduler": scheduler, "interval": "step"}
    return {"optimizer": optimizer, "lr_scheduler": schedule}


def _lr_factor(optim: OptimSettings, step: int, steps_per_epoch: int, epochs: int) -> float:
    total = steps_per_epoch * epochs
    if optim.schedule == "cosine":
        return min(1, (step + 1) / (WARM_UP * total)) * (1 + math.cos(math.pi * step / total)) / 2
    if optim.schedule == "step":
        return optim.step_factor ** (step // (steps_per_epoch * optim.step_epochs))
    return 1
