"""The one mask reader, and checks on the masks that it returns."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from imaging.data.annotations import ANNOTATION_SUFFIXES, Coco, LabelMe, open_annotations, reading
from imaging.data.annotations.shapes import collect
from imaging.data.images import image_info, read_image, to_grey, upright
from imaging.data.instances import Instance, Instances, union
from imaging.data.labels import FEW_VALUES, MAX_LABELS, Labels, read_label_image
from imaging.data.rois import ROI_SUFFIXES, class_name, fill_rois, read_roi_mask, read_rois
from imaging.errors import UserError, some

HAIRLINE = 1.7  # mean width in pixels of a line drawn one pixel wide, with its corners
MIN_HOLE_SHARE = 0.01  # of the filled area
MIN_HOLE_PIXELS = 10
MIN_OBSERVER_DICE = 0.5


def read_labels(
    path: Path,
    shape: tuple[int, ...] | None = None,
    image_name: str = "",
    shared: bool = False,
    *,
    image: Path | None = None,
) -> Labels:
    """Return the label image and the label names of a picture or a file of outlines.

    Each outline is a label under its own name; where two overlap, the smaller lies on top.

    Args:
        shape: That of the upright image. A file of outlines needs it.
        image_name: The image's name without extension, which selects from a set of ROIs.
        shared: Whether other images name this file too.
        image: The image's file, whose orientation tag may apply to the mask.
    """
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        instances = _read_annotations(path, shape, image_name, image)
        return Labels(instances.label_image(), instances.names)
    if path.suffix.lower() not in ROI_SUFFIXES:
        labels = read_label_image(path)
        if image and image_info(image).orientation != 1 and image_info(path).orientation == 1:
            labels = labels._replace(image=upright(labels.image, _turn(labels.image, path, image)))
        if shape and labels.image.shape != shape[:2]:
            height, width = labels.image.shape
            raise UserError(
                f"{path} is {width}×{height}, but its image is {shape[1]}×{shape[0]}. "
                "Save the mask at the image's size."
            )
        return labels
    if shape is None:
        raise UserError(f"{path} is an ImageJ outline, which needs its image to give it a size.")
    rois = read_rois(path, image_name, shared)
    numbers = np.zeros(shape[:2], np.min_scalar_type(len(rois)))
    areas = np.full(len(rois) + 1, np.inf)
    for number, filled in enumerate(fill_rois(path, rois, shape, image), 1):
        under = numbers[filled]
        areas[number] = len(under)
        numbers[filled] = np.where(areas[under] > len(under), number, under)
    if hidden := [name for name, area in zip(rois, _areas(numbers, len(rois)), strict=True) if not area]:
        raise UserError(f"{path} has outlines that others cover completely ({some(hidden)}). Remove them.")
    return Labels(numbers, list(rois))


def read_instances(
    path: Path,
    shape: tuple[int, ...],
    image_name: str = "",
    shared: bool = False,
    *,
    image: Path | None = None,
) -> Instances:
    """Return each object or structure that a file marks in an image, with its class name.

    The arguments are those of `read_labels`. In a picture, each value is one instance and is its name. If
    there is only one value, each separate piece is an instance.
    """
    from scipy.ndimage import find_objects

    size = shape[0], shape[1]
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        return _read_annotations(path, size, image_name, image)
    if path.suffix.lower() in ROI_SUFFIXES:
        rois = read_rois(path, image_name, shared)
        filled = zip(rois.items(), fill_rois(path, rois, shape, image), strict=True)
        return collect(path, size, [Instance.of(class_name(*roi, image_name), mask) for roi, mask in filled])
    numbers, names = read_labels(path, shape, image=image)
    if len(names) == 1:
        count, numbers = cv2.connectedComponents((numbers > 0).view(np.uint8))
        if count > MAX_LABELS:
            raise UserError(f"{path} has over {MAX_LABELS:,} separate pieces, so it is not a mask.")
        names = names * (count - 1)
    boxes = enumerate(find_objects(numbers))
    found = [Instance(names[n], box[0].start, box[1].start, numbers[box] == n + 1) for n, box in boxes if box]
    return Instances(size, found, [])


def _read_annotations(
    path: Path, shape: tuple[int, ...] | None, image_name: str, image: Path | None
) -> Instances:
    parsed = open_annotations(path)
    if parsed is None:
        raise UserError(f"{path} is not a LabelMe, COCO or GeoJSON file. Export the outlines as one of them.")
    if shape is None:
        raise UserError(f"{path} holds outlines, which need their image to give them a size.")
    size, orientation = (shape[0], shape[1]), image_info(image).orientation if image else 1
    stored = size[::-1] if orientation > 4 else size
    with reading(path):
        if isinstance(parsed, LabelMe):
            return parsed.instances(size)
        if not isinstance(parsed, Coco):
            return parsed.instances(stored).turned(orientation)
        entry = parsed.entry(image or Path(f"{image_name}.png"))
        if entry.shape not in (size, stored):
            raise UserError(
                f"{path} has outlines for a {entry.shape[1]}×{entry.shape[0]} image, but {entry.name} is "
                f"{size[1]}×{size[0]}. Give the image that they were drawn on."
            )
        found = parsed.instances(entry)
    return found.turned(_turn(found.label_image(), path, image)) if image and orientation != 1 else found


def _one_object(found: Instances, path: Path) -> np.ndarray:
    """Return the mask of a file of outlines that holds at most one object."""
    if len(found.objects) > 1:
        raise UserError(
            f"{path} has {len(found.objects)} objects ({some(sorted(set(found.names)))}) in one image, "
            "where one is expected. Keep one, join its pieces, or use task=objects or task=structures."
        )
    if found.ignored:
        raise UserError(f"{path} has regions to ignore, which a mask of one object cannot have. Remove them.")
    return union(found.objects, found.shape)


def read_mask(
    path: Path,
    shape: tuple[int, ...] | None = None,
    image_name: str = "",
    shared: bool = False,
    *,
    image: Path | None = None,
    filled: bool = False,
) -> np.ndarray:
    """Return the boolean (height, width) mask of a file with one label; several labels are refused.

    The arguments are those of `read_labels`. Holes are kept, unless `filled` asks for all that the outer
    edge encloses.
    """
    if shape and path.suffix.lower() in ROI_SUFFIXES:
        mask = read_roi_mask(path, shape, image_name, shared, image)
        return fill_holes(mask) if filled else mask
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        mask = _one_object(_read_annotations(path, shape, image_name, image), path)
        return fill_holes(mask) if filled else mask
    numbers, names = read_labels(path, shape, image=image)
    if len(names) > 1:
        sizes = zip(names, _areas(numbers, len(names)), strict=True)
        listed = some(f"{name} ({area:,} px)" for name, area in sizes)
        raise UserError(
            f"{path} has {len(names):,} labels{' or is not a mask' * (len(names) > FEW_VALUES)}: {listed}. "
            "Save the object alone, or give all its parts one value."
        )
    return _fill_outlines(fill_holes(numbers > 0) if filled else numbers > 0, path)


def _areas(numbers: np.ndarray, count: int) -> list[int]:
    return list(np.bincount(numbers[numbers > 0], minlength=count + 1)[1:].tolist())


def _turn(numbers: np.ndarray, path: Path, image: Path) -> int:
    """Return the orientation that lays a label image on its upright image: the image's tag, or 1.

    Some programs apply an image's orientation tag before a mask is drawn and some do not, and the mask
    does not say which. Its shape tells, or else which of the two placements follows the image's edges.
    """
    info = image_info(image)
    turned = upright(numbers, info.orientation)
    if turned.shape != info.shape or np.array_equal(turned, numbers):
        return 1
    if numbers.shape != info.shape:
        return info.orientation
    grey = to_grey(read_image(image))
    as_drawn, as_turned = (_edge_contrast(grey, each > 0) for each in (numbers, turned))
    if max(as_drawn, as_turned) <= 1.5 * min(as_drawn, as_turned) and _dice(numbers > 0, turned > 0) < 0.9:
        raise UserError(
            f"{image} has an orientation tag, and {path} fits it equally well turned and unturned. "
            "Save the image without the tag, the way up that the mask was drawn."
        )
    return info.orientation if as_turned > as_drawn else 1


def _edge_contrast(grey: np.ndarray, mask: np.ndarray) -> float:
    """Return the difference in brightness between thin bands inside and outside the mask's edge."""
    kernel = np.ones((2 * max(2, round(0.05 * np.count_nonzero(mask) ** 0.5)) + 1,) * 2, np.uint8)
    band = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, kernel).view(bool)
    return float(abs(grey[band & mask].mean() - grey[band & ~mask].mean()))


def _fill_outlines(mask: np.ndarray, path: Path) -> np.ndarray:
    """Fill closed hairlines in place. Refuse open lines, and pen strokes that might be thin rings."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return mask
    crop = mask[top : top + height, left : left + width]
    area = np.count_nonzero(crop)
    for contour in cv2.findContours(crop.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        hull = cv2.contourArea(cv2.convexHull(contour))
        if hull < max(100, 0.05 * area):
            continue
        x, y, columns, rows = cv2.boundingRect(contour)
        part, enclosed = crop[y : y + rows, x : x + columns], np.zeros((rows, columns), np.uint8)
        cv2.drawContours(enclosed, [contour], -1, 1, cv2.FILLED, offset=(-x, -y))
        ink = enclosed & part
        # Small holes are left out, or a thresholded texture would count as lines.
        holes = cv2.findContours(enclosed ^ ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        edges = [contour, *(hole for hole in holes if cv2.contourArea(hole) > 0.05 * hull)]
        stroke = 2 * np.count_nonzero(ink) / sum(cv2.arcLength(edge, True) for edge in edges)
        radius, inside = (hull / np.pi) ** 0.5, np.count_nonzero(enclosed)
        if stroke <= HAIRLINE and inside > 0.5 * hull and inside > 2 * np.count_nonzero(ink):
            part |= enclosed.view(bool)
        elif stroke < max(min(3.8, 0.3 * radius), min(5.5, 0.15 * radius), 0.03 * radius):
            raise UserError(
                f"{path} looks like an unfilled outline: a line about {stroke:.0f} px wide. "
                "Close and fill it. If it is a thin ring, give it as an ImageJ ROI."
            )
    if area > 10 and not cv2.erode(crop.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).any():
        raise UserError(f"{path} looks like an unfilled outline with gaps. Close and fill it.")
    return mask


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Return a copy of a boolean mask with all that it encloses."""
    filled = mask.astype(np.uint8)
    contours, _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(filled, contours, -1, 1, cv2.FILLED)
    return filled.view(bool)


def has_holes(mask: np.ndarray) -> bool:
    """Return whether a boolean mask has a hole too large for a speck that the brush missed."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    if not width:
        return False
    crop = mask[top : top + height, left : left + width]
    filled = fill_holes(crop)
    holes = cv2.connectedComponentsWithStats((filled & ~crop).view(np.uint8), connectivity=4)[2]
    largest = holes[1:, cv2.CC_STAT_AREA].max(initial=0)
    return bool(largest >= max(MIN_HOLE_PIXELS, MIN_HOLE_SHARE * np.count_nonzero(filled)))


def observer_problems(masks: Mapping[str, np.ndarray]) -> list[str]:
    """Return why the masks of one image, by observer, cannot be outlines of the same object."""
    drawn = {observer: mask for observer, mask in masks.items() if mask.any()}
    problems = []
    if drawn and (empty := [observer for observer in masks if observer not in drawn]):
        problems.append(
            f"only the mask of {some(empty)} is empty. If it was not drawn, leave its cell blank."
        )
    if apart := [
        f"{first} and {second}"
        for first, second in combinations(drawn, 2)
        if _dice(drawn[first], drawn[second]) < MIN_OBSERVER_DICE
    ]:
        problems.append(
            f"the masks of {some(apart)} barely overlap (Dice under {MIN_OBSERVER_DICE}), so they are not "
            "observers of one object. Keep the mask columns of one structure, or correct the wrong mask."
        )
    return problems


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def count_votes(masks: list[np.ndarray]) -> np.ndarray:
    """Return how many observers included each pixel."""
    return np.asarray(np.sum(masks, axis=0, dtype=np.uint16))


def majority(masks: list[np.ndarray]) -> np.ndarray:
    """Return the pixels that at least half of the observers included."""
    return 2 * count_votes(masks) >= len(masks)
