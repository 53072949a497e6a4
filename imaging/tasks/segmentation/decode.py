"""From a segmenter's outputs for one image to its objects, areas and flags."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
from PIL import Image

from imaging.data.dataset import Sample
from imaging.data.images import write_png
from imaging.data.instances import Instance, Instances, union
from imaging.data.rois import write_roi, write_roi_set
from imaging.data.tables import parse_number
from imaging.evaluation.pictures import Window
from imaging.evaluation.shapes import Shape, measure_shape, shape_columns
from imaging.tasks.protocols import Decoder, Outputs, Row
from imaging.tasks.segmentation.metrics import dice

MAX_OBJECTS = 200
RIVAL_SHARE = 0.2
UNSURE_SHARE = 0.15
UNSURE_LOGIT = 1.0  # probabilities from 0.27 to 0.73
CUT, UNSURE, TOUCHING = "cut by the frame's edge", "uncertain outline", "touches another"
TOO_MANY = "too many objects"


@dataclass(frozen=True)
class Outline:
    """What a segmenter draws."""

    fill_holes: bool = True
    separate: bool = False  # every object, touching ones apart; otherwise only the largest


@dataclass
class SegmentedObject:
    """One object of an image. No two share a pixel."""

    instance: Instance  # its mask within its bounding box, at the image's resolution
    flags: list[str]


@dataclass
class Segmentation:
    """The prediction for one image. `mask` and `area_px` are those of the first, largest object."""

    mask: np.ndarray  # boolean, at the image's own size
    area_px: int | None  # None where no object was found
    flags: list[str]
    objects: list[SegmentedObject] = field(default_factory=list)
    unsure: float = 0.0  # pixels with probabilities from 0.27 to 0.73, as a share of the area

    def label_image(self) -> np.ndarray:
        """Return uint16 (height, width): 0 for the background, n for `objects[n - 1]`."""
        return Instances(self.mask.shape[:2], [each.instance for each in self.objects], []).label_image()


@dataclass
class MeasuredObject:
    """What stays in memory of a saved object."""

    box: Window
    shape: Shape | None
    outline: list[np.ndarray]  # (points, 2) polygons of x and y, for pictures
    flags: list[str]

    @classmethod
    def of(cls, instance: Instance, flags: list[str]) -> MeasuredObject:
        """Return the measures of an object."""
        box = Window(instance.left, instance.top, *instance.mask.shape[::-1])
        return cls(box, measure_shape(instance.mask), outline_of(instance), flags)


@dataclass
class SavedSegmentation:
    """A prediction whose masks are on disk. Paths are relative to the output folder."""

    mask: str
    area_px: int | None
    area_um2: float | None
    flags: list[str]
    object_mask: str
    count: int | None  # None where a model that outlines only the largest object saw another
    objects: list[MeasuredObject] = field(default_factory=list)
    # These two are None unless ROIs were asked for, and blank without an object, or without several.
    roi: str | None = None
    roi_set: str | None = None
    unsure: float = 0.0


class SegmentationDecoder(Decoder):
    """Gives the columns `mask`, `area_px`, `area_um2`, `objects`, `object_mask`, and if asked the ROIs."""

    difference_name = "1 − Dice"
    file_columns = ("mask", "object_mask")
    draws_outlines = lists_objects = True
    none_flag, several_flag = "no complex found", "more than one complex"
    flag_meanings: ClassVar = {
        none_flag: "No area is given, and the mask is empty.",
        several_flag: "The area is that of the largest. objects.csv has all that were outlined.",
        CUT: "Part of it lies outside the image, so the area is too small.",
        UNSURE: "The model is unsure of many pixels. Check the outline.",
        TOO_MANY: f"No more than {MAX_OBJECTS} are outlined, so the count may be too low. Divide the image.",
    }

    def decode(self, outputs: Outputs) -> Segmentation:
        mask = outputs["mask"]
        if not (largest := Instance.of("", mask)).area:
            return Segmentation(mask, None, [self.none_flag])
        found = [(largest, float(outputs["unsure"])), *_other_objects(outputs)]
        objects = [
            SegmentedObject(each, [CUT] * _is_cut(each, mask.shape) + [UNSURE] * bool(unsure > UNSURE_SHARE))
            for each, unsure in found
        ]
        several = len(objects) > 1 or outputs["rival"] > RIVAL_SHARE
        flags = [self.several_flag] * bool(several) + objects[0].flags
        result = Segmentation(mask, largest.area, flags + [TOO_MANY] * (len(objects) >= MAX_OBJECTS), objects)
        result.unsure = float(outputs["unsure"])
        if len(objects) > 1:
            _flag_touching(objects, result.label_image())
        return result

    def save(
        self, result: Segmentation, sample: Sample, name: str, folder: Path, rois: bool
    ) -> SavedSegmentation:
        count = len(result.objects)
        saved = SavedSegmentation(
            f"masks/{name}.png",
            result.area_px,
            result.area_px and sample.um_per_px and result.area_px * sample.um_per_px**2,
            result.flags,
            f"objects/{name}.png",
            None if count == 1 and self.several_flag in result.flags else count,
            [MeasuredObject.of(each.instance, each.flags) for each in result.objects],
            unsure=result.unsure,
        )
        write_png(folder / saved.mask, result.mask.view(np.uint8) * 255)
        write_png(folder / saved.object_mask, result.label_image())
        if rois:
            saved.roi = f"rois/{name}.roi" if count else ""
            saved.roi_set = f"rois/{name}_RoiSet.zip" if count > 1 else ""
        if saved.roi:
            write_roi(folder / saved.roi, result.mask, sample.path)
        if saved.roi_set:
            masks = (union([each.instance], result.mask.shape) for each in result.objects)
            named = ((str(number), mask) for number, mask in enumerate(masks, 1))
            write_roi_set(folder / saved.roi_set, named, sample.path)
        return saved

    def columns(self, result: SavedSegmentation | None) -> Row:
        row = {key: result and getattr(result, key) for key in ("mask", "area_px", "area_um2")}
        row |= {"objects": result and result.count, "object_mask": result and result.object_mask}
        asked = result and result.roi is not None
        return row | ({"roi": result.roi, "roi_set": result.roi_set} if result and asked else {})

    def object_columns(self, each: MeasuredObject | None, um_per_px: float | None) -> Row:
        return shape_columns(each.shape if each else None, um_per_px, with_um=True)

    def parse(self, cells: dict[str, str], flags: list[str]) -> SavedSegmentation:
        area_px, area_um2 = int(cells["area_px"] or 0) or None, parse_number(cells["area_um2"])
        count = int(cells["objects"]) if cells["objects"] else None
        return SavedSegmentation(cells["mask"], area_px, area_um2, flags, cells["object_mask"], count)

    def parse_objects(
        self, result: SavedSegmentation, rows: list[dict[str, str]], folder: Path
    ) -> list[MeasuredObject]:
        labels = read_object_mask(folder / result.object_mask)
        return [
            MeasuredObject.of(Instance.of("", labels == number), list(filter(None, row["flag"].split("; "))))
            for number, row in enumerate(rows, 1)
        ]

    def uncertainty(self, result: SavedSegmentation) -> float:
        """Return the unsure share of the largest object, or infinity if none was found."""
        return result.unsure if result.area_px else np.inf

    def difference(self, first: Segmentation, second: Segmentation) -> float:
        if len(first.objects) != len(second.objects):
            return 1.0
        ours, theirs = first.label_image(), second.label_image()
        agreed = np.count_nonzero((ours == theirs) & (ours > 0))
        total = np.count_nonzero(ours) + np.count_nonzero(theirs)
        return max(1 - dice(first.mask, second.mask), 1 - 2 * agreed / total if total else 0)

    def describe(self) -> dict[str, Any]:
        return {"separate": True} if self.spec.output.separate else {}


def read_object_mask(path: Path) -> np.ndarray:
    """Return the uint16 label image of an `object_mask` file."""
    with Image.open(path) as picture:
        return np.asarray(picture, np.uint16)


def outline_of(instance: Instance) -> list[np.ndarray]:
    """Return an object's outlines as (points, 2) polygons of x and y in the image."""
    contours, _ = cv2.findContours(instance.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [(contour[:, 0] + [instance.left, instance.top]).astype(np.int32) for contour in contours]


def _other_objects(outputs: Outputs) -> list[tuple[Instance, float]]:
    """Return the objects after the first, each with its unsure share. A larger one keeps a shared pixel."""
    count, others = np.count_nonzero(outputs.get("object_scores", [])), []
    taken = outputs["mask"].copy() if count > 1 else outputs["mask"]
    for number in range(1, count):
        window, logits = outputs["object_windows"][number].astype(float), outputs["object_logits"][number]
        start = np.floor(window[:2]).clip(0).astype(int)
        end = np.ceil(window[:2] + window[2:]).clip(None, taken.shape[::-1]).astype(int)
        # The same Catmull-Rom enlargement as the pipeline's `paste`, but of the window alone.
        scale = len(logits) / window[2]
        margin = int(scale) + 3
        source = margin + (np.array([start, end]) - window[:2]).ravel() * scale
        framed = Image.fromarray(np.pad(logits, margin, constant_values=-UNSURE_LOGIT))
        enlarged = framed.resize(tuple(end - start), Image.Resampling.BICUBIC, tuple(source))
        mask = (np.asarray(enlarged) > 0) & ~taken[start[1] : end[1], start[0] : end[0]]
        if (instance := Instance.of("", mask, int(start[1]), int(start[0]))).area:
            taken[instance.window] |= instance.mask
            others.append((instance, outputs["object_unsure"][number]))
    return others


def _is_cut(instance: Instance, shape: tuple[int, ...]) -> bool:
    return any(
        part.start == 0 or part.stop == side for part, side in zip(instance.window, shape, strict=True)
    )


def _flag_touching(objects: list[SegmentedObject], labels: np.ndarray) -> None:
    """Flag each object that has another within a fiftieth of its width, since they may overlap."""
    for number, each in enumerate(objects, 1):
        reach = 1 + max(each.instance.mask.shape) // 50
        rows, columns = (
            slice(max(0, part.start - reach), part.stop + reach) for part in each.instance.window
        )
        around = labels[rows, columns]
        near = cv2.dilate((around == number).view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8))
        if ((near > 0) & (around > 0) & (around != number)).any():
            each.flags.append(TOUCHING)
