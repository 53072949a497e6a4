"""Classification into fine classes that sum into coarse ones."""

from imaging.config.settings import Settings
from imaging.tasks.registry import Task, lazy


class ClassificationTask(Task):
    """One label for each image, at two levels or at one."""

    output = lazy(f"{__name__}.hierarchy:Hierarchy")
    targets = lazy(f"{__name__}.targets:Labels")
    decoder = lazy(f"{__name__}.decode:ClassificationDecoder")
    report = lazy(f"{__name__}.assessment:ClassificationReport")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:ClassificationPipeline")
    module = lazy(f"{__name__}.module:ClassificationModule")
    calibration = (*Task.calibration, "temperature")
    settings = (
        *("task.hierarchy", "task.meanings", "task.grades", "task.positive", "task.critical", "task.ordinal"),
        *("loss.cross_entropy", "loss.coarse", "loss.label_smoothing", "columns.label"),
    )

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        loss = settings.loss
        return {
            "The loss has no term left. Give loss.cross_entropy a weight.": not (
                loss.cross_entropy or loss.coarse
            )
        }
