"""Parts of images, for reports."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from imaging.data.images import to_rgb

Colour = tuple[int, int, int]
Outlines = Sequence[Sequence[np.ndarray]]  # for each object, its (points, 2) polygons of x and y


class Window(NamedTuple):
    """A rectangle in whole pixels. It may reach outside the image."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def square(cls, x: float, y: float, side: float) -> Window:
        """Return a square around this centre, at least 8 pixels wide."""
        whole = max(8, round(side))
        return cls(round(x - whole / 2), round(y - whole / 2), whole, whole)

    @classmethod
    def frame(cls, shape: tuple[int, ...]) -> Window:
        """Return the smallest square that holds the whole image."""
        return cls.square(shape[1] / 2, shape[0] / 2, max(shape[:2]))

    @classmethod
    def of(cls, mask: np.ndarray) -> Window:
        """Return the bounding box of a mask."""
        return cls(*cv2.boundingRect(mask.astype(np.uint8, copy=False)))

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    def around(self, margin: float) -> Window:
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


def numbered_picture(pixels: np.ndarray, layers: Sequence[tuple[Outlines, Colour]], side: int) -> np.ndarray:
    """Return the image in RGB, `side` pixels long, with outlines. The last layer's are numbered from 1."""
    scale = side / max(pixels.shape)
    shape = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    picture = to_rgb(
        cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    )
    for outlines, colour in layers:
        # In sixteenths of a pixel.
        lines = [
            (16 * ((points + 0.5) * scale - 0.5)).astype(np.int32) for each in outlines for points in each
        ]
        cv2.polylines(picture, lines, True, colour, 1, cv2.LINE_AA, shift=4)
    for number, polygons in enumerate(layers[-1][0], 1):
        points, font = np.concatenate(polygons) * scale, (cv2.FONT_HERSHEY_SIMPLEX, 0.42)
        (x, y), (width, height) = (
            (points.min(0) + points.max(0)) / 2,
            cv2.getTextSize(str(number), *font, 1)[0],
        )
        # Above an object that it would hide.
        y = y if np.ptp(points, axis=0).max() > 2 * height else points[:, 1].min() - height
        left, top = np.clip(
            [x - width / 2, y - height / 2], 1, np.subtract(shape, [width, height]) - 1
        ).astype(int)
        cv2.rectangle(picture, (left - 1, top - 1), (left + width, top + height + 1), (0, 0, 0), cv2.FILLED)
        cv2.putText(picture, str(number), (left, top + height), *font, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
