"""Finds the settings that would have no effect, so that a sweep never runs identical trials."""

from collections.abc import Iterator

from imaging.config.settings import PLAIN, Settings
from imaging.tasks.registry import get_task

NO_EFFECT = "has no effect"
HEAD = "model.hidden model.dropout"
POOLING = "model.pooling model.stage model.span"
PLAIN_CNN = "model.widths model.kernels model.depth model.batch_norm"
SCHEDULE = "optim.schedule optim.step_epochs optim.step_factor"
AUGMENTATION = (
    "transform augment.rotate augment.scale augment.shift augment.gamma augment.contrast "
    "augment.blur augment.noise augment.bubbles"
)
TASK_SPECIFIC = ("task.", "loss.", "columns.label", "columns.mask")
# The value that says "none of this", where that is not the field's default.
NEUTRAL = {"model.pretrained": False, "optim.momentum": 0, "optim.schedule": "constant", "loss.dice": 0}


def unused_problems(settings: Settings, method: str | None) -> list[str]:
    """Return a message for each setting that has no effect, is not neutral, and is the user's own change."""
    if settings.inherited is None:
        return []  # not composed, so a change cannot be told from a recipe's leftover
    values, neutral = settings.flat(), Settings().flat() | NEUTRAL
    reasons: dict[str, str] = {}
    for applies, keys, reason in _unused(settings, method):
        reasons = dict.fromkeys(keys.split() if applies else [], reason) | reasons
    return [
        f"{key} {NO_EFFECT} {reason}."
        for key, reason in reasons.items()
        if values[key] not in (neutral[key], settings.inherited.get(key, neutral[key]))
    ]


def _unused(settings: Settings, method: str | None) -> Iterator[tuple[object, str, str]]:
    """Yield a condition, the keys that do nothing under it, and why."""
    model, optim, task = settings.model, settings.optim, get_task(settings.task.kind)
    segmenter, plain, lbfgs = model.kind == "segmentation", model.backbone == PLAIN, settings.full_batch
    specific = {key for key in settings.flat() if key.startswith(TASK_SPECIFIC)} - {
        "task.name",
        "task.kind",
        "loss.l2",
    }
    layout = f"{HEAD} {POOLING} {PLAIN_CNN} model.decoder model.backbone model.pretrained model.weights"
    weights = " ".join(key for key in task.settings if key.startswith("loss."))
    yield True, " ".join(sorted(specific - set(task.settings))), f"on task={settings.task.name}"
    yield (
        settings.network,
        f"{layout} optim.backbone_lr_factor loss.l2",
        "on a network of your own. Give it arguments as +network.KEY=VALUE",
    )
    yield settings.loss_fn, weights, "on a loss of your own. Give it arguments as +loss_fn.KEY=VALUE"
    own = "on an optimiser of your own. Give it arguments as +optimizer.KEY=VALUE"
    yield settings.optimizer, "optim.name optim.weight_decay optim.momentum", own
    yield "lr" in settings.optimizer, "optim.lr", "beside optimizer.lr"
    yield settings.scheduler, SCHEDULE, "on a scheduler of your own"
    yield settings.init_from, "model.weights", "beside init_from"
    yield segmenter, f"{HEAD} {POOLING} {PLAIN_CNN}", "on a segmenter"
    yield (
        segmenter or model.frozen or settings.network,
        "trainer.head_first",
        "unless a timm classifier is fine-tuned",
    )
    yield not model.locate, "task.separate", "with model.locate=false"
    yield (
        not settings.separates,
        "augment.neighbours augment.oocytes augment.sharpen",
        "without task.separate",
    )
    yield not segmenter, "model.decoder", "on a classifier"
    yield not plain, PLAIN_CNN, "unless model.backbone=plain"
    yield model.pooling != "centre", "model.stage model.span", "unless model.pooling=centre"
    yield (
        model.frozen,
        "model.train_last optim.backbone_lr_factor",
        "on a frozen backbone. Add experiment=finetune",
    )
    yield (
        lbfgs,
        f"optim.weight_decay optim.momentum {SCHEDULE} scheduler",
        "with optim=lbfgs. Use loss.l2, or optim=adamw",
    )
    yield model.frozen, "trainer.min_batches", "on a frozen backbone. Raise augment.views"
    yield optim.name != "sgd", "optim.momentum", "unless optim=sgd"
    yield optim.schedule != "step", "optim.step_epochs optim.step_factor", "unless optim.schedule=step"
    yield not settings.init_from, "other_patients", "without init_from"
    if method:
        yield lbfgs, "trainer.batch_size", "with optim=lbfgs, which takes all images as one batch"
        yield (
            settings.features_only,
            AUGMENTATION,
            f"on a frozen backbone, unless augment.views is above {model.test_views}",
        )
        yield method == "cross-validation", "split.test_fraction", "in cv, which tests every image"
        yield method != "cross-validation", "split.folds keep_folds", "in train. Use cv"
