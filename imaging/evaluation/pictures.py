"""Parts of images, for reports."""

from typing import NamedTuple

import cv2
import numpy as np


class Window(NamedTuple):
    """A rectangle in whole pixels. It may reach outside the image."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def square(cls, x: float, y: float, side: float) -> "Window":
        """Return a square around this centre, at least 8 pixels wide."""
        whole = max(8, round(side))
        return cls(round(x - whole / 2), round(y - whole / 2), whole, whole)

    @classmethod
    def frame(cls, shape: tuple[int, ...]) -> "Window":
        """Return the smallest square that holds the whole image."""
        return cls.square(shape[1] / 2, shape[0] / 2, max(shape[:2]))

    @classmethod
    def of(cls, mask: np.ndarray) -> "Window":
        """Return the bounding box of a mask."""
        return cls(*cv2.boundingRect(mask.astype(np.uint8, copy=False)))

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    def around(self, margin: float) -> "Window":
        """Return a square with the same centre, `margin` times the longer side."""
        return self.square(*self.centre, max(self.width, self.height) * margin)

    def overlap(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Return the part that is inside an image, as slices of the image and as slices of the window."""
        top, left = min(max(self.top, 0), shape[0] - 1), min(max(self.left, 0), shape[1] - 1)
        bottom, right = min(self.top + self.height, shape[0]), min(self.left + self.width, shape[1])
        return np.s_[top:bottom, left:right], np.s_[
            top - self.top : bottom - self.top, left - self.left : right - self.left
        ]


def crop_resize(pixels: np.ndarray, window: Window, size: int) -> np.ndarray:
    """Return the window's content at size × size. Outside the image, its edge pixels repeat."""
    inside, (rows, columns) = window.overlap(pixels.shape)
    part = pixels[inside]
    if window.width > size:  # before padding, since the square around a long, thin image is huge
        rows, columns = _scaled(rows, window.height, size), _scaled(columns, window.width, size)
        shape = columns.stop - columns.start, rows.stop - rows.start
        part, window = cv2.resize(part, shape, interpolation=cv2.INTER_AREA), Window(0, 0, size, size)
    margins = rows.start, window.height - rows.stop, columns.start, window.width - columns.stop
    padded = cv2.copyMakeBorder(part, *margins, cv2.BORDER_REPLICATE)
    return cv2.resize(padded, (size, size), interpolation=cv2.INTER_CUBIC)


def _scaled(span: slice, length: int, size: int) -> slice:
    start = min(round(span.start * size / length), size - 1)
    return slice(start, max(round(span.stop * size / length), start + 1))
