"""Finds, reads and erases the text that is burnt into a frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from imaging.data.images import to_rgb

# Ranges for a frame's long side. Text that the engine misses at one size it mostly finds at another.
COARSE_SIDES = (480, 640)
FINE_SIDES = (704, 1280)
LINE_HEIGHT = 24  # to which a known line is brought
CONFIDENT = 0.8
# The engine takes cells and debris for a few large letters. These shares of the frame tell them from text.
TALLEST_LINE = 0.2
TALLEST_MARK = 0.09
MARGIN = 0.12


@dataclass(frozen=True)
class Box:
    """A rectangle in pixels, without its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, across: float, down: float) -> Box:
        """Return the box with margins that are multiples of its height."""
        x, y = round(across * self.height), round(down * self.height)
        return Box(max(0, self.left - x), max(0, self.top - y), self.right + x, self.bottom + y)

    def holds(self, other: Box) -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom

    def overlaps(self, other: Box) -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )


@dataclass(frozen=True)
class Line:
    """A line of text, with the OCR engine's confidence from 0 to 1."""

    text: str
    box: Box
    confidence: float


@cache
def _engine() -> Any:
    import rapidocr

    # Given the files in its wheel, the engine never looks for a download.
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Det.limit_type": "max",
            "Det.limit_side_len": max(FINE_SIDES),
            "Rec.rec_img_shape": [3, 48, 160],  # short lines need less padding
            "Rec.rec_batch_num": 1,
            "Global.use_cls": False,  # it would turn 6 into 9
            "Global.use_vertical_padding": False,
            "Global.text_score": 0.0,
            "Global.log_level": "error",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
    )


def read_text(pixels: np.ndarray, sides: tuple[int, int] = COARSE_SIDES) -> list[Line]:
    """Return the lines of a frame, read with its long side brought into the range `sides`."""
    side = max(pixels.shape)
    return _read(pixels, middle(pixels, 0), float(np.clip(side, *sides)) / side)


def read_all_text(pixels: np.ndarray) -> list[Line]:
    """Return the lines found at either size. Of two in one place, the longer or else the surer is kept."""
    found = read_text(pixels) + read_text(pixels, FINE_SIDES)
    lines: list[Line] = []
    for line in sorted(found, key=lambda line: (-len(line.text.replace(" ", "")), -line.confidence)):
        if not any(line.box.grown(0, -0.4).overlaps(kept.box) for kept in lines):
            lines.append(line)
    return lines


def read_near(pixels: np.ndarray, box: Box) -> list[Line]:
    """Return the lines around one that was found before, with room for more digits. Much faster."""
    return _read(pixels, box.grown(4, 0.8), LINE_HEIGHT / box.height)


def _read(pixels: np.ndarray, area: Box, scale: float) -> list[Line]:
    part = to_rgb(pixels)[area.slices]
    if min(part.shape[:2]) * scale < LINE_HEIGHT:
        return []
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    found = _engine()(cv2.resize(part, None, fx=scale, fy=scale, interpolation=method))
    if not getattr(found, "txts", None):
        return []
    words = []
    for text, corners, confidence in zip(found.txts, found.boxes, found.scores, strict=True):
        x, y, width, height = cv2.boundingRect(np.rint(corners / scale + (area.left, area.top)).astype("i4"))
        if height < TALLEST_LINE * max(pixels.shape):
            words.append(Line(text.strip(), Box(x, y, x + width, y + height), confidence))
    return [line for line in _join_words(words) if _is_text(line, pixels)]


def _is_text(line: Line, pixels: np.ndarray) -> bool:
    """Clear text anywhere, or a small mark at the edge, such as a lone number or a blurred name."""
    if line.confidence >= CONFIDENT and sum(map(str.isalnum, line.text)) > 2:
        return True
    return line.box.height < TALLEST_MARK * max(pixels.shape) and not middle(pixels, MARGIN).holds(line.box)


def middle(pixels: np.ndarray, margin: float) -> Box:
    height, width = pixels.shape[:2]
    x, y = round(margin * width), round(margin * height)
    return Box(x, y, width - x, height - y)


def _join_words(words: list[Line]) -> list[Line]:
    """The engine sometimes parts a number from its unit, or `Well` from its number."""
    lines: list[Line] = []
    for word in sorted(words, key=lambda word: word.box.left):
        reach = word.box.grown(0.6, -0.4)
        before = next((line for line in lines if reach.overlaps(line.box.grown(0, -0.2))), None)
        if before is None:
            lines.append(word)
            continue
        a, b = before.box, word.box
        box = Box(a.left, min(a.top, b.top), max(a.right, b.right), max(a.bottom, b.bottom))
        confidence = max(before.confidence, word.confidence)
        lines[lines.index(before)] = Line(f"{before.text} {word.text}", box, confidence)
    return lines


def erase(pixels: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """Return the frame with each box inpainted, with a margin for its label and compression artefacts."""
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for box in boxes:
        mask[box.grown(0.6, 0.4).slices] = 1
    blanked = pixels.copy()
    blanked[mask > 0] = 0  # so that the result cannot depend on the text
    return cv2.inpaint(blanked, mask, 3, cv2.INPAINT_NS)
