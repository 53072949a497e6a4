"""Instance segmentation that learns from masks of several objects in each image."""

from imaging.config.settings import Settings
from imaging.tasks.registry import lazy
from imaging.tasks.segmentation import SeparatingTask


class ObjectsTask(SeparatingTask):
    """The outline of every object, touching ones apart. All are scored."""

    targets = lazy(f"{__name__}.targets:ObjectMasks")
    decoder = lazy(f"{__name__}.decode:ObjectsDecoder")
    report = lazy(f"{__name__}.report:ObjectsReport")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:ObjectsPipeline")
    learner = lazy(f"{__name__}.learner:ObjectsLearner")
    calibration = ("debris_share",)

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        return SeparatingTask.rules(settings) | {
            "task=objects needs task.separate=true and model.locate=true.": not settings.separates
        }
