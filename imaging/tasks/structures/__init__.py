"""Segmentation of the named parts of one object in each image."""

from imaging.config.settings import Settings
from imaging.tasks.registry import Task, lazy
from imaging.tasks.segmentation import SegmentationTask


class StructuresTask(Task):
    """The outline and measures of each structure, such as zona, trophectoderm and inner cell mass."""

    output = lazy(f"{__name__}.names:Structures")
    targets = lazy(f"{__name__}.targets:StructureMasks")
    decoder = lazy(f"{__name__}.decode:StructureDecoder")
    report = lazy(f"{__name__}.report:StructureReport")
    draw = lazy(f"{__name__}.decode:trial_frame")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:StructurePipeline")
    module = lazy(f"{__name__}.module:StructureModule")
    training_set = lazy(f"{__name__}.dataset:StructureViews")
    learner = lazy(f"{__name__}.learner:StructureLearner")
    model, model_kind = "structures_unet", "segmentation"
    calibration = ("size", "elongation_limit")
    settings = (
        "loss.cross_entropy",
        "loss.dice",
        "columns.mask",
        "task.structures",
        "task.ignore",
        "task.max_size",
    )

    @staticmethod
    def rules(settings: Settings) -> dict[str, object]:
        task = settings.task
        return SegmentationTask.rules(settings) | {
            "task.structures must be a list of names, as [zona,icm], or give each name its label, as "
            "{zona:64,icm:128}.": not isinstance(task.structures, list | dict | None),
            "task.max_size must be at least model.size.": task.max_size < settings.model.size,
        }
