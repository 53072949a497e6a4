"""From a segmenter's outputs for one image to its mask, area and flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.images import write_png
from imaging.data.rois import write_roi
from imaging.data.tables import parse_number
from imaging.tasks.protocols import Decoder, Outputs, Row
from imaging.tasks.segmentation.metrics import dice

RIVAL_SHARE = 0.2
UNSURE_SHARE = 0.15


@dataclass(frozen=True)
class Outline:
    """What a segmenter draws."""

    fill_holes: bool = True


@dataclass
class Segmentation:
    """The prediction for one image."""

    mask: np.ndarray  # boolean, at the image's own size
    area_px: int | None  # None where no complex was found
    flags: list[str]


@dataclass
class SavedSegmentation:
    """A prediction whose mask is on disk. Paths are relative to the output folder."""

    mask: str
    area_px: int | None
    area_um2: float | None
    flags: list[str]
    roi: str | None = None  # blank where one was asked for, but no complex was found


class SegmentationDecoder(Decoder):
    """Gives the columns `mask`, `area_px`, `area_um2` and, if asked, `roi`."""

    difference_name = "1 − Dice"
    file_columns = ("mask",)
    draws_outlines = True
    flag_meanings: ClassVar = {
        "no complex found": "No area is given, and the mask is empty.",
        "more than one complex": "Another has over a fifth of the area. The largest is measured.",
        "cut by the frame's edge": "Part of it lies outside the image, so the area is too small.",
        "uncertain outline": "The model is unsure of many pixels. Check the outline.",
    }

    def decode(self, outputs: Outputs) -> Segmentation:
        mask = outputs["mask"]
        if not (area := int(np.count_nonzero(mask))):
            return Segmentation(mask, None, ["no complex found"])
        flags = {
            "more than one complex": outputs["rival"] > RIVAL_SHARE,
            "cut by the frame's edge": mask[[0, -1]].any() or mask[:, [0, -1]].any(),
            "uncertain outline": outputs["unsure"] > UNSURE_SHARE,
        }
        return Segmentation(mask, area, [flag for flag, raised in flags.items() if raised])

    def save(
        self, result: Segmentation, sample: Sample, name: str, folder: Path, rois: bool
    ) -> SavedSegmentation:
        area_um2 = result.area_px and sample.um_per_px and result.area_px * sample.um_per_px**2
        saved = SavedSegmentation(
            f"masks/{name}.png", result.area_px, area_um2, result.flags, "" if rois else None
        )
        write_png(folder / saved.mask, result.mask.view(np.uint8) * 255)
        if rois and result.area_px:
            saved.roi = f"rois/{name}.roi"
            write_roi(folder / saved.roi, result.mask, sample.path)
        return saved

    def columns(self, result: SavedSegmentation | None) -> Row:
        row = {key: result and getattr(result, key) for key in ("mask", "area_px", "area_um2")}
        return row | ({"roi": result.roi} if result and result.roi is not None else {})

    def parse(self, cells: dict[str, str], flags: list[str]) -> SavedSegmentation:
        area_px = int(cells["area_px"] or 0) or None
        return SavedSegmentation(cells["mask"], area_px, parse_number(cells["area_um2"]), flags)

    def difference(self, first: Segmentation, second: Segmentation) -> float:
        return 1 - dice(first.mask, second.mask)
