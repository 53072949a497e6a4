"""Segmentation that learns from masks of one object in each image."""

from typing import Any, ClassVar

from imaging.config.settings import Settings
from imaging.tasks.registry import Task, lazy


class SegmentationTask(Task):
    """The outline and area of the largest object."""

    output = lazy(f"{__name__}.decode:Outline")
    targets = lazy(f"{__name__}.targets:Masks")
    decoder = lazy(f"{__name__}.decode:SegmentationDecoder")
    report = lazy(f"{__name__}.assessment:SegmentationReport")
    draw = lazy("imaging.data.synthetic:complex_frame")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:SegmentationPipeline")
    module = lazy(f"{__name__}.module:SegmentationModule")
    training_set = lazy(f"{__name__}.dataset:Frames")
    learner = lazy(f"{__name__}.learner:SegmentationLearner")
    model, model_kind = "unet", "segmentation"
    calibration: ClassVar[tuple[str, ...]] = ()
    settings = ("task.separate", "loss.cross_entropy", "loss.dice", "columns.mask")

    @classmethod
    def variant(cls, output: Any) -> type[Task]:
        return SeparatingTask if cls is SegmentationTask and output.separate else cls

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        loss = settings.loss
        return {"The loss has no term left. Give loss.dice a weight.": not (loss.cross_entropy or loss.dice)}


class SeparatingTask(SegmentationTask):
    """The outline of every object, touching ones apart. The largest is scored."""

    draw = lazy("imaging.data.synthetic:complexes_frame")
    pipeline = lazy(f"{__name__}.separate:SeparatingPipeline")
    module = lazy(f"{__name__}.module:SeparatingModule")
    training_set = lazy(f"{__name__}.scenes:Scenes")
