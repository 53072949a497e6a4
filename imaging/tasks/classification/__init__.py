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
    several_targets = "multi_target"
    calibration = (*Task.calibration, "temperature")
    settings = (
        *("task.hierarchy", "task.meanings", "task.grades", "task.positive", "task.critical", "task.ordinal"),
        *("task.balance", "task.sensitivity", "task.specificity"),
        *("loss.cross_entropy", "loss.coarse", "loss.label_smoothing", "columns.label"),
    )

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        loss, task = settings.loss, settings.task
        wanted = [each for each in (task.sensitivity, task.specificity) if each is not None]
        return {
            "The loss has no term left. Give loss.cross_entropy a weight.": not (
                loss.cross_entropy or loss.coarse
            ),
            "One threshold cannot fix both task.sensitivity and task.specificity. Give one.": len(wanted) > 1,
            "task.sensitivity and task.specificity are shares, such as 0.9: above 0 and under 1.": not all(
                0 < each < 1 for each in wanted
            ),
            "A sensitivity or specificity is of one class. Name it with task.positive=CLASS.": wanted
            and not task.positive,
        }
