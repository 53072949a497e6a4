"""The flags of `task=objects`, for which several objects in an image are the rule."""

from typing import ClassVar

from imaging.tasks.segmentation.decode import SegmentationDecoder


class ObjectsDecoder(SegmentationDecoder):
    """Gives a segmenter's columns. `mask` and the areas are those of the largest object."""

    none_flag, several_flag = "no object found", "more than one object"
    flag_meanings: ClassVar = SegmentationDecoder.flag_meanings | {
        none_flag: "No area is given, and the masks are empty.",
        several_flag: "The area and the other flags are those of the largest. objects.csv has all.",
    }
