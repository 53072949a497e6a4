"""The typed schema of a run. `conf/` fills it in, and docs/configuration.md explains each key."""

import re
from dataclasses import dataclass, field
from typing import Any

from imaging.config.schema import Schema, between, one_of
from imaging.data.options import Columns, DataOptions
from imaging.errors import UserError
from imaging.tasks.registry import get_task

PLAIN = "plain"  # in place of a timm name: the task's network from its paper, without pretraining
STARTER_PREFIX = "starter:"

COMPONENTS = ("network", "loss_fn", "optimizer", "scheduler", "transform")
RESERVED = {
    "max_epochs": "Use trainer.epochs.",
    "accelerator": "Use trainer.device.",
    "devices": "Use trainer.device.",
    "callbacks": "Use +callbacks.NAME._target_.",
    "logger": "Use +loggers.NAME.",
    **dict.fromkeys(
        ["strategy", "num_nodes", "plugins"], "For several processes, use a Trainer of your own."
    ),
}


def is_starter(model: object) -> bool:
    """Return whether a MODEL is the name of a starter, such as starter:cumulus, and so not a path."""
    return str(model).casefold().startswith(STARTER_PREFIX)


@dataclass
class TaskSettings:
    """`task.*`: what is predicted."""

    name: str = "flat"
    kind: str = "classification"  # a key of the task registry
    hierarchy: dict[str, list[str]] = field(default_factory=dict)  # empty: the labels that the data has
    grades: dict[str, str] = field(default_factory=dict)  # class to the pattern of its clinic grades
    meanings: dict[str, str] = field(
        default_factory=dict
    )  # for reports, where a class's name does not say it
    positive: str | None = None
    critical: str | None = None
    ordinal: bool = False
    balance: bool = False  # predict the class whose probability is highest for its prior
    sensitivity: float | None = None  # wanted for the positive class; sets the threshold
    specificity: float | None = None
    aliases: dict[str, str] = field(default_factory=dict)  # a lab's own spellings of Gardner grades
    use_size: bool = True  # whether a regression model is told the size of the crop
    not_missing: list[float] = field(default_factory=list)  # true values that look like codes for unknown
    structures: Any = None  # the names of the mask values 1, 2…, or each name with its values or classes
    ignore: Any = None  # the mask values or classes that are neither trained on nor scored
    max_size: int = between(512, 32, 1024)  # the most that thin structures may raise model.size to
    separate: bool = False  # a segmenter finds every object, not only the largest
    options: dict[str, Any] = field(default_factory=dict)  # of a task from another package


@dataclass
class ModelSettings:
    """`model.*`: the network, and how an image becomes its input."""

    backbone: str = "resnet18.a1_in1k"
    pooling: str = one_of("native", "centre", "flatten")
    stage: int = -1
    span: int = between(1, 1, 48)  # stages up to that one, whose features are averaged
    hidden: list[int] = field(default_factory=list)
    dropout: float = between(0.0, 0, 0.95)
    decoder: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)  # these four shape a plain classifier's blocks
    kernels: list[int] = field(default_factory=list)
    depth: int = between(1, 1, 50)
    batch_norm: bool = True
    test_views: int = between(2, 1, 8)
    size: int = between(224, 32, 2048)
    colour: bool = False
    locate: bool = True
    normalise: str = one_of("contrast", "detail", "weights")
    kind: str = one_of("classification", "segmentation")
    pretrained: bool = True
    weights: str | None = None
    frozen: bool = False
    train_last: int = between(0, 0)  # layers of the backbone; 0 is all


@dataclass
class AugmentSettings:
    """`augment.*`: random changes to the training images."""

    views: int = between(1, 1, 256)
    flips: bool = True
    rotate: float = between(0.0, 0, 180)
    scale: float = between(0.0, 0, 0.5)
    shift: float = between(0.0, 0, 0.5)
    gamma: float = between(0.0, 0, 0.9)
    contrast: float = between(0.0, 0, 0.9)
    blur: float = between(0.0, 0, 1)
    noise: float = between(0.0, 0, 1)
    bubbles: float = between(0.0, 0, 1)
    neighbours: float = between(0.0, 0, 1)
    oocytes: float = between(0.0, 0, 1)
    sharpen: float = between(0.0, 0, 1)


@dataclass
class LossSettings:
    """`loss.*`: the weights of the built-in losses' terms."""

    cross_entropy: float = between(1.0, 0)
    dice: float = between(1.0, 0)
    coarse: float = between(0.0, 0)
    label_smoothing: float = between(0.0, 0, 0.9)
    l2: float = between(0.0, 0)


@dataclass
class OptimSettings:
    """`optim.*`: the built-in optimiser and learning-rate schedule."""

    name: str = one_of("adamw", "adam", "sgd", "lbfgs")
    lr: float = between(1e-3, 1e-12)
    backbone_lr_factor: float = between(1.0, 0)
    weight_decay: float = between(0.0, 0)
    momentum: float = between(0.9, 0, 0.999)
    schedule: str = one_of("cosine", "constant", "step")
    step_epochs: int = between(10, 1)
    step_factor: float = between(0.5, 0, 1)


@dataclass
class TrainerSettings:
    """`trainer.*`: how long and where to train, and which epoch to keep."""

    epochs: int = between(20, 1)
    batch_size: int = between(16, 2)
    min_batches: int = between(0, 0, 10_000)  # in an epoch; a small training set gives more views
    keep: str = one_of("best", "last")
    patience: int = between(0, 0)
    val_rounds: int = between(1, 1)
    refit: bool = False
    head_first: bool = False
    device: str = "auto"
    precision: str = one_of("auto", "full")
    workers: int | None = None


@dataclass
class SplitSettings:
    """`split.*`: the training, validation and test sets."""

    seed: int = between(0, 0, 2**32 - 1)
    folds: int | None = None
    test_fraction: float = between(0.2, 0.01, 0.5)
    val_fraction: float = between(0.2, 0, 0.5)


@dataclass
class SweepSettings:
    """`sweep.*`: the trials of a sweep."""

    cases: list[str] = field(default_factory=list)  # each is key=value words; crossed with `over`
    over: list[str] = field(default_factory=list)  # words such as seed=0,1,2
    trials: int = between(0, 0, 10_000)  # above 0: an adaptive search of so many
    pick: bool = True


@dataclass
class Settings(Schema):
    """The settings of `check`, `train` and `cv`. `imaging.configure` returns them."""

    GROUPS = ("task", "model", "augment", "optim", "trainer", "experiment", "sweep", "logger")
    TEXT_KEYS = (
        "model.weights",
        "init_from",
        "note",
        "images",
        "channel",
        "columns.image",
        "columns.group",
        "columns.fold",
    )
    OPEN_KEYS = tuple(
        f"{key}."
        for key in (
            "task.hierarchy",
            "task.grades",
            "task.meanings",
            "task.aliases",
            "task.options",
            "loggers",
            "callbacks",
            "lightning",
            *COMPONENTS,
        )
    )

    task: TaskSettings = field(default_factory=TaskSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    augment: AugmentSettings = field(default_factory=AugmentSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    optim: OptimSettings = field(default_factory=OptimSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    columns: Columns = field(default_factory=Columns)
    images: str | None = None
    channel: str | None = None
    um_per_px: float | None = None
    seed: int = between(0, 0, 2**32 - 1)
    init_from: str | None = None
    other_patients: bool = False
    note: str | None = None
    keep_folds: bool = False
    loggers: dict[str, dict[str, Any]] = field(default_factory=dict)
    sweep: SweepSettings = field(default_factory=SweepSettings)
    # A user's own classes, each as a `_target_` and its arguments.
    network: dict[str, Any] = field(default_factory=dict)
    loss_fn: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    scheduler: dict[str, Any] = field(default_factory=dict)
    transform: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)
    lightning: dict[str, Any] = field(default_factory=dict)  # arguments of the Trainer

    @property
    def data_options(self) -> DataOptions:
        """How the data set is to be read."""
        return DataOptions(self.columns, self.images, self.channel, self.um_per_px)

    @property
    def separates(self) -> bool:
        """Whether the segmenter tells objects apart, which takes a crop of each."""
        return self.task.separate and self.model.locate

    @property
    def full_batch(self) -> bool:
        """Whether L-BFGS trains on all images at once."""
        return self.optim.name == "lbfgs" and not self.optimizer

    @property
    def features_only(self) -> bool:
        """Whether training needs only each image's features, and no augmented pixels."""
        return self.model.frozen and self.augment.views <= self.model.test_views

    def refuse_unused(self, method: str | None = None) -> None:
        """Raise a UserError for each setting that the user changed and that would have no effect.

        `method` is that of the command. Without it, the settings that a DataModule reads all pass.
        """
        from imaging.config.unused import unused_problems

        if problems := unused_problems(self, method):
            raise UserError(*problems)

    def validate(self) -> None:
        """Raise a UserError for wrong values, and for settings that would have no effect."""
        super().validate()
        self.refuse_unused()

    def rules(self) -> dict[str, object]:
        """Return each message about a combination of settings, and whether these break its rule."""
        model, trainer, task = self.model, self.trainer, get_task(self.task.kind)
        built_in = not self.network
        segmenting, plain = model.kind == "segmentation", built_in and model.backbone == PLAIN
        components = {key: getattr(self, key) for key in COMPONENTS if getattr(self, key)}
        components |= {f"callbacks.{key}": config for key, config in self.callbacks.items()}
        return {
            **task.rules(self),
            **{
                f"{key} needs a class. Add +{key}._target_=package.Class.": not (
                    isinstance(config, dict) and isinstance(config.get("_target_"), str)
                )
                for key, config in components.items()
            },
            **{
                f"lightning.{key} is set for you. {advice}": key in self.lightning
                for key, advice in RESERVED.items()
            },
            "A network of your own cannot be frozen here. Freeze its layers in its class.": self.network
            and model.frozen,
            "trainer.device must be auto, cpu, cuda, cuda:N or mps.": not re.fullmatch(
                r"auto|cpu|mps|cuda(:[0-9]{1,2})?", trainer.device
            ),
            f"That model is for {model.kind}, but task={self.task.name} is {self.task.kind}. "
            "To change only the backbone, set model.backbone.": model.kind != task.model_kind,
            "optim=lbfgs fits only a head without dropout on a frozen backbone. "
            "Use experiment=finetune, or optim=adamw.": self.full_batch
            and (not model.frozen or model.dropout > 0),
            "A segmenter cannot be frozen. Lower optim.backbone_lr_factor instead.": segmenting
            and model.frozen,
            "A segmenter needs one to five model.decoder widths.": segmenting
            and built_in
            and not 0 < len(model.decoder) < 6,
            f"model.size must be a multiple of {2 ** len(model.decoder)} for this segmenter.": segmenting
            and built_in
            and model.size % 2 ** len(model.decoder),
            "model.normalise=detail works in grey. For colour, use contrast or weights.": model.colour
            and model.normalise == "detail",
            "Layer widths must be positive.": min(
                [1, *model.hidden, *model.decoder, *model.widths, *model.kernels]
            )
            < 1,
            "The plain networks have no pretrained weights. Set model.pretrained=false.": plain
            and (model.pretrained or model.weights),
            "A plain classifier needs as many model.kernels as widths, and no centre pooling.": plain
            and not segmenting
            and (not 0 < len(model.widths) == len(model.kernels) or model.pooling == "centre"),
            "model.pooling=flatten is for model.backbone=plain.": model.pooling == "flatten" and not plain,
            "trainer.val_rounds above 1 needs trainer.refit=true.": trainer.val_rounds > 1
            and not trainer.refit,
            "trainer.patience needs trainer.keep=best.": trainer.patience and trainer.keep != "best",
            "split.val_fraction=0 is for a segmenter with trainer.keep=last and no refit. "
            "Others need validation images.": not self.split.val_fraction
            and (not segmenting or trainer.keep != "last" or trainer.refit),
            "trainer.workers cannot be negative.": (trainer.workers or 0) < 0,
            "split.folds must be at least 2.": self.split.folds is not None and self.split.folds < 2,
        }
