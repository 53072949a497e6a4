"""From the outputs of a model of structures to a label image, measures and flags."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from imaging.data.dataset import Sample
from imaging.data.images import read_stored, write_png
from imaging.data.masks import fill_holes
from imaging.data.rois import write_roi_set
from imaging.data.synthetic import complex_frame, embryo_frame
from imaging.data.tables import parse_number
from imaging.evaluation.pictures import Window
from imaging.evaluation.shapes import Shape, measure_shape, shape_columns
from imaging.tasks.protocols import Decoder, Outputs, Row
from imaging.tasks.segmentation.decode import CUT, RIVAL_SHARE
from imaging.tasks.structures.geometry import elongation, hull, pieces

IGNORED = 255  # in a reference's label image
PIECE_KEY = "small_piece_"  # and a name, in `calibration`: a small piece's share of the crop, in training
SHOWN_KEY = "shown_"  # and a name: the share of the training objects that had it
# As shares of a small piece: less than the first is a speck, and less than the second in all is no structure.
SPECK, TRACE = 0.05, 0.25
WHOLE = "whole object"  # no structure has this name, since theirs have no spaces
ZONA_NAMES = ("zona", "zona_pellucida", "zp")
NO_OBJECT, SEVERAL, LONG = "no object found", "more than one object", "unusually long"
LACKING = "lacks a usual structure"
FLAG_MEANINGS = {
    NO_OBJECT: "The model found no structure, so the areas are blank.",
    SEVERAL: "Only the largest object was outlined.",
    LONG: "The object is longer for its width than any in training. It may be two that touch.",
    LACKING: "A structure that every training object had was not found. The outline may be of only a part.",
    CUT: "Part of the object may lie outside the image, so its measures may be too small.",
}


@dataclass
class StructureSegmentation:
    """The prediction for one image."""

    labels: np.ndarray  # uint8, at the image's own size: 0 for the background, n for `names[n - 1]`
    names: list[str]
    crop_px: float  # the side of the crop that was outlined, in the image's pixels
    network_px: int  # and in the network's
    flags: list[str]

    @property
    def structures(self) -> dict[str, np.ndarray]:
        """Each structure's boolean mask, which is empty where the image lacks it."""
        return {name: self.labels == number for number, name in enumerate(self.names, 1)}

    @property
    def mask(self) -> np.ndarray:
        """The boolean mask of the whole object: its structures, and all that they enclose."""
        return fill_holes(self.labels > 0)

    @property
    def area_px(self) -> int | None:
        """The area of `mask`, or None where nothing was found."""
        return int(np.count_nonzero(self.mask)) or None

    def zona(self) -> np.ndarray | None:
        """Return the boolean mask of all within the zona's outer edge, or None if there is no zona."""
        ring = np.isin(
            self.labels, [number for number, name in enumerate(self.names, 1) if name in ZONA_NAMES]
        )
        if not ring.any():
            return None
        filled, closed = fill_holes(ring), hull(ring)
        return filled if np.count_nonzero(filled) > 0.9 * np.count_nonzero(closed) else closed


@dataclass
class MeasuredStructure:
    """A row of objects.csv: one structure or, with the name `WHOLE`, the object."""

    name: str
    box: Window
    shape: Shape | None
    flags: list[str]


def measure_structures(labels: np.ndarray, names: list[str], flags: list[str]) -> list[MeasuredStructure]:
    """Return the measures of the whole object and of each structure in a label image."""
    masks = [
        (WHOLE, fill_holes(labels > 0)),
        *((name, labels == number) for number, name in enumerate(names, 1)),
    ]
    return [
        MeasuredStructure(name, Window.of(mask), measure_shape(mask), flags)
        for name, mask in masks
        if mask.any()
    ]


@dataclass
class SavedStructures:
    """A prediction whose label image is on disk. Paths are relative to the output folder."""

    mask: str
    areas: dict[str, int | None]  # in pixels, by the start of their column: "" for the object, or "zona_"
    um_per_px: float | None
    crop_px: float
    network_px: int
    flags: list[str]
    objects: list[MeasuredStructure] = field(default_factory=list)
    roi: str | None = None  # blank where one was asked for, but nothing was found

    def labels(self, folder: Path) -> np.ndarray:
        """Return the label image, given the output folder."""
        return np.asarray(read_stored(folder / self.mask).values[0])


class StructureDecoder(Decoder):
    """Gives the columns `mask`, the area of the object and of each structure, and, if asked, `roi`."""

    difference_name = "the share of the object's pixels with another label"
    file_columns = ("mask",)
    draws_outlines = lists_objects = True
    flag_meanings: ClassVar = FLAG_MEANINGS

    @property
    def _prefixes(self) -> list[str]:
        return ["", *(f"{name}_" for name in self.spec.output.names)]

    def decode(self, outputs: Outputs) -> StructureSegmentation:
        labels, side, calibration = outputs["labels"].copy(), float(outputs["side"]), self.spec.calibration
        names = self.spec.output.names
        if (box := Window.of(labels)).width:
            inside = labels[box.around(1.1).overlap(labels.shape)[0]]
            for number, name in enumerate(names, 1):
                _remove_specks(inside, number, calibration.get(PIECE_KEY + name, 0) * side**2)
        flags: dict[str, Any] = {NO_OBJECT: True}
        if labels.any():
            flags = {
                SEVERAL: outputs["rival"] > RIVAL_SHARE,
                LONG: elongation(inside > 0) > calibration["elongation_limit"],
                LACKING: any(
                    calibration.get(SHOWN_KEY + name) == 1 and number not in inside
                    for number, name in enumerate(names, 1)
                ),
                CUT: labels[[0, -1]].any() or labels[:, [0, -1]].any(),
            }
        raised = [flag for flag, holds in flags.items() if holds]
        return StructureSegmentation(labels, names, side, int(outputs["size"]), raised)

    def save(
        self, result: StructureSegmentation, sample: Sample, name: str, folder: Path, rois: bool
    ) -> SavedStructures:
        masks, area = result.structures, result.area_px
        areas = [area, *(area and int(np.count_nonzero(mask)) for mask in masks.values())]
        saved = SavedStructures(
            f"masks/{name}.png",
            dict(zip(self._prefixes, areas, strict=True)),
            sample.um_per_px,
            round(result.crop_px, 1),
            result.network_px,
            result.flags,
            measure_structures(result.labels, result.names, result.flags),
            "" if rois else None,
        )
        write_png(folder / saved.mask, result.labels)
        if rois and area:
            saved.roi = f"rois/{name}.zip"
            write_roi_set(folder / saved.roi, [item for item in masks.items() if item[1].any()], sample.path)
        return saved

    def columns(self, result: SavedStructures | None) -> Row:
        row: Row = {"mask": result and result.mask}
        for prefix in self._prefixes:
            area, scale = (result.areas[prefix], result.um_per_px) if result else (None, None)
            row[f"{prefix}area_px"] = area
            row[f"{prefix}area_um2"] = area * scale**2 if scale and area is not None else None
        counted = result and not {SEVERAL, LONG} & set(result.flags)  # only one object is outlined
        row["objects"] = int(bool(result.areas[""])) if result and counted else None
        row |= {key: result and getattr(result, key) for key in ("crop_px", "network_px")}
        return row | ({"roi": result.roi} if result and result.roi is not None else {})

    def object_columns(self, each: MeasuredStructure | None, um_per_px: float | None) -> Row:
        measures = shape_columns(each.shape if each else None, um_per_px, with_um=True, ring=True)
        return {"object": each and 1, "structure": each and each.name, **measures}

    def parse_objects(
        self, result: SavedStructures, rows: list[dict[str, str]], folder: Path
    ) -> list[MeasuredStructure]:
        return measure_structures(result.labels(folder), self.spec.output.names, result.flags)

    def parse(self, cells: dict[str, str], flags: list[str]) -> SavedStructures:
        areas = {key: int(cell) if (cell := cells[f"{key}area_px"]) else None for key in self._prefixes}
        area, area_um2 = areas[""], parse_number(cells["area_um2"])
        scale = (area_um2 / area) ** 0.5 if area and area_um2 else None
        return SavedStructures(
            cells["mask"], areas, scale, float(cells["crop_px"]), int(cells["network_px"]), flags
        )

    def difference(self, first: StructureSegmentation, second: StructureSegmentation) -> float:
        either = int(np.count_nonzero(first.labels | second.labels))
        return np.count_nonzero(first.labels != second.labels) / max(either, 1)

    def describe(self) -> dict[str, Any]:
        return {"structures": self.spec.output.names}


def _remove_specks(labels: np.ndarray, number: int, small_piece: float) -> None:
    """Give pieces that are far smaller than those in training the label around them, in place."""
    numbers, areas = pieces(labels == number)
    specks = (areas < SPECK * small_piece) | (areas.sum() < TRACE * small_piece)
    if specks.any():
        removed = np.r_[False, specks][numbers]
        # Each pixel that stays is a zero, and is numbered in reading order.
        _, nearest = cv2.distanceTransformWithLabels(
            removed.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        labels[removed] = np.r_[0, labels[~removed]][nearest[removed]]


def trial_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return a drawn frame to check an export on: an embryo or a complex, as a model may know either."""
    return (embryo_frame if rng.random() < 0.6 else complex_frame)(rng, shape)
