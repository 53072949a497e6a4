"""Gardner's grade of a blastocyst: expansion, inner cell mass (ICM) and trophectoderm (TE)."""

from imaging.tasks.multi_target import MultiTargetTask
from imaging.tasks.registry import lazy


class GardnerTask(MultiTargetTask):
    """Three ordinal targets, of which ICM and TE are undefined for an early blastocyst."""

    output = lazy(f"{__name__}.decode:GardnerClasses")
    targets = lazy(f"{__name__}.targets:GardnerLabels")
    decoder = lazy(f"{__name__}.decode:GardnerDecoder")
    report = lazy(f"{__name__}.assessment:GardnerReport")
    scorecard = lazy(f"{__name__}.metrics:scorecard")
    settings = ("task.aliases", "task.balance", "loss.cross_entropy", "loss.label_smoothing", "columns.label")
