"""What differs between the tasks. Every workflow reaches it through `TASKS`."""

from imaging.tasks.base import Task
from imaging.tasks.classification.task import ClassificationTask
from imaging.tasks.segmentation.task import SegmentationTask

TASKS: dict[str, type[Task]] = {"classification": ClassificationTask, "segmentation": SegmentationTask}
