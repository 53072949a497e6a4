"""The objects or structures that are marked in one image, whatever file they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from imaging.data.images import upright


@dataclass(frozen=True, eq=False)
class Instance:
    """One marked region. Only its bounding box is kept, so that hundreds fit in memory."""

    name: str  # its class, or "" if it has none
    top: int
    left: int
    mask: np.ndarray  # boolean, of the bounding box

    @classmethod
    def of(cls, name: str, mask: np.ndarray, top: int = 0, left: int = 0) -> Instance:
        """Return the instance of a boolean mask whose first pixel lies at `top`, `left` in the image."""
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8)) if mask.size else (0, 0, 0, 0)
        return cls(name, top + y, left + x, mask[y : y + height, x : x + width].copy())

    @property
    def window(self) -> tuple[slice, slice]:
        """The bounding box, as an index into the image."""
        return np.s_[self.top : self.top + self.mask.shape[0], self.left : self.left + self.mask.shape[1]]

    @cached_property
    def area(self) -> int:
        """The number of pixels."""
        return int(np.count_nonzero(self.mask))


def union(instances: Iterable[Instance], shape: tuple[int, ...]) -> np.ndarray:
    """Return the boolean (height, width) mask of all the instances together."""
    mask = np.zeros(shape[:2], bool)
    for instance in instances:
        mask[instance.window] |= instance.mask
    return mask


@dataclass(frozen=True, eq=False)
class Instances:
    """All that a mask file marks in one upright image. Instances may overlap."""

    shape: tuple[int, int]
    objects: list[Instance]
    ignored: list[Instance]  # regions that are neither object nor background, such as a COCO crowd

    @property
    def names(self) -> list[str]:
        """The class of each object."""
        return [instance.name for instance in self.objects]

    def label_image(self) -> np.ndarray:
        """Return uint16 (height, width): 0 for the background, n for `objects[n - 1]`.

        Where objects overlap the smaller lies on top, so one may be hidden completely.
        """
        numbers = np.zeros(self.shape, np.uint16)
        for number, instance in sorted(enumerate(self.objects, 1), key=lambda item: -item[1].area):
            numbers[instance.window][instance.mask] = number
        return numbers

    def ignore_mask(self) -> np.ndarray:
        """Return the boolean (height, width) mask of the pixels to leave out of losses and scores."""
        return union(self.ignored, self.shape)

    def turned(self, orientation: int) -> Instances:
        """Return the instances after applying an orientation tag, 1 to 8."""
        if orientation == 1:
            return self
        objects, ignored = (
            [Instance.of(each.name, upright(union([each], self.shape), orientation)) for each in instances]
            for instances in (self.objects, self.ignored)
        )
        shape = self.shape[::-1] if orientation > 4 else self.shape
        return replace(self, shape=shape, objects=objects, ignored=ignored)
