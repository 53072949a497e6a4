"""Several classification targets on one backbone. Each is handled by the parts of `tasks.classification`."""

from typing import ClassVar

from imaging.config.settings import Settings
from imaging.tasks.classification import ClassificationTask
from imaging.tasks.registry import Task, lazy


class MultiTargetTask(Task):
    """A label for each image in each of several columns, any of which may be blank."""

    output = lazy(f"{__name__}.classes:ClassesByTarget")
    targets = lazy(f"{__name__}.targets:LabelsByTarget")
    decoder = lazy(f"{__name__}.decode:MultiTargetDecoder")
    report = lazy(f"{__name__}.assessment:MultiTargetReport")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:MultiTargetPipeline")
    module = lazy(f"{__name__}.module:MultiTargetModule")
    settings: ClassVar[tuple[str, ...]] = ClassificationTask.settings

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        own_loss = "loss_fn takes one target without blanks. Leave it out, or train each target alone."
        return ClassificationTask.rules(settings) | {own_loss: settings.loss_fn}
