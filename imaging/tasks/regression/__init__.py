"""Regression: one number for each image, with a prediction interval."""

from imaging.tasks.registry import Task, lazy


class RegressionTask(Task):
    """A number such as a cell count, a diameter or an hour."""

    output = lazy(f"{__name__}.decode:Quantity")
    targets = lazy(f"{__name__}.targets:Values")
    decoder = lazy(f"{__name__}.decode:RegressionDecoder")
    report = lazy(f"{__name__}.report:RegressionReport")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    pipeline = lazy(f"{__name__}.pipeline:RegressionPipeline")
    module = lazy(f"{__name__}.module:RegressionModule")
    calibration = (*Task.calibration, "spread", "margin")
    settings = ("task.use_size", "task.not_missing", "columns.label")
