"""Finds and outlines every object, whatever its size beside the others."""

from imaging.tasks.segmentation.separate import SeparatingPipeline


class ObjectsPipeline(SeparatingPipeline):
    """Keeps small objects beside large ones, since the masks have taught the network what debris is."""

    debris_share, least_side = 0.0, 5
