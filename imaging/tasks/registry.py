"""The one list of tasks: those built in, and those that installed packages register."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from imaging.errors import UserError

if TYPE_CHECKING:
    from collections.abc import Callable

    from imaging.config.settings import Settings
    from imaging.inference.pipeline import Pipeline
    from imaging.tasks.protocols import Decoder, Report, Targets
    from imaging.training.data import TrainingSet
    from imaging.training.learner import Learner
    from imaging.training.module import BaseModule

ENTRY_POINTS = "imaging.tasks"
BUILT_IN = {
    "classification": "imaging.tasks.classification:ClassificationTask",
    "gardner": "imaging.tasks.gardner:GardnerTask",
    "multi_target": "imaging.tasks.multi_target:MultiTargetTask",
    "regression": "imaging.tasks.regression:RegressionTask",
    "segmentation": "imaging.tasks.segmentation:SegmentationTask",
    "objects": "imaging.tasks.objects:ObjectsTask",
    "structures": "imaging.tasks.structures:StructuresTask",
}


class _Lazy:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, *_: object) -> Any:
        return resolve_name(self.name)


def lazy(name: str) -> Any:
    """Return a class attribute that imports `module:name` when it is read, so that torch can wait."""
    return _Lazy(name)


class Task:
    """Names the parts of one kind of task. The defaults suit a task that predicts from a whole image."""

    # These need no torch, so that `check` and exports start quickly.
    output: ClassVar[type]  # a dataclass of what is predicted, stored in model.json
    targets: ClassVar[type[Targets]]
    decoder: ClassVar[type[Decoder]]
    report: ClassVar[type[Report]]
    scorecard: ClassVar[Callable | None] = None  # the measures by which `compare` ranks runs
    draw: ClassVar[Callable] = lazy("imaging.data.synthetic:embryo_frame")  # images to check exports on
    predict_embryos: ClassVar[Callable] = lazy("imaging.tasks.image_level.embryos:predict_embryos")

    pipeline: ClassVar[type[Pipeline]]
    module: ClassVar[type[BaseModule]]
    training_set: ClassVar[type[TrainingSet]] = lazy("imaging.tasks.image_level.dataset:Crops")
    learner: ClassVar[Callable[..., Learner]] = lazy("imaging.tasks.image_level.learner:make_learner")

    model: ClassVar[str] = "dinov2"  # its default in conf/model
    model_kind: ClassVar[str] = "classification"  # the `model.kind` that it works with
    calibration: ClassVar[tuple[str, ...]] = ("distance_limit", "texture_limit")  # a model must store these
    settings: ClassVar[tuple[str, ...]] = ()  # the `task.*` and `loss.*` keys that it reads
    several_targets: ClassVar[str | None] = None  # the kind that takes over if `columns.label` names several

    @classmethod
    def variant(cls, output: Any) -> type[Task]:
        """Return the task whose parts serve a model with this `output`."""
        return cls

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        """Return each message about the settings, and whether they break its rule."""
        return {}


def installed_tasks() -> list[str]:
    """Return the names of the tasks that other packages register."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys())


@cache
def get_task(kind: str) -> type[Task]:
    """Return the task of that `task.kind`. Only built-in and installed code is ever loaded."""
    if kind in BUILT_IN:
        return resolve_name(BUILT_IN[kind])
    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS, name=kind):
        return point.load()
    known = ", ".join([*BUILT_IN, *installed_tasks()])
    raise UserError(f"There is no kind of task '{kind}'. Install the package that adds it, or use: {known}.")
