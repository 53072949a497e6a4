"""The complexes and zonas of one image, from a mask file or from a model."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from imaging.data.annotations import ANNOTATION_SUFFIXES
from imaging.data.images import image_info
from imaging.data.instances import Instance, Instances, union
from imaging.data.masks import fill_holes, read_instances, read_mask
from imaging.data.rois import ROI_SUFFIXES
from imaging.data.tables import column_key
from imaging.errors import UserError, some
from imaging.evaluation.pictures import Window
from imaging.studies.expansion.measures import mask_flags
from imaging.tasks.segmentation.decode import CUT, TOO_MANY, Segmentation, SegmentedObject
from imaging.tasks.structures.decode import ZONA_NAMES, StructureSegmentation
from imaging.tasks.structures.geometry import hull

OUTLINE_SUFFIXES = {*ROI_SUFFIXES, *ANNOTATION_SUFFIXES}
# As shares of the largest piece's area. A bare oocyte has about 4% of an expanded complex's.
SPECK, SECOND_COMPLEX = 0.02, 0.25
MAX_REGIONS = 1000
INSIDE = 0.5  # of a region's area: with so much in another's convex hull, it is a part of that
LOOKS_LIKE_MASK, NO_ZONA = "image looks like a mask", "no zona found"


@dataclass
class Outlines:
    """What is outlined in one image."""

    mask: np.ndarray  # boolean; what is measured unless the image is a group photograph
    flags: list[str]  # about `mask`
    zona: np.ndarray | None = None  # boolean and filled, of all complexes
    objects: list[SegmentedObject] | None = None  # None for a plain mask, which does not tell them apart

    @cached_property
    def complexes(self) -> list[SegmentedObject]:
        """Each complex, largest first. In a plain mask, they are its pieces without the specks."""
        found = self.objects
        if found is None:
            found = _objects(_without_specks(pieces(Instance.of("", self.mask))), self.mask.shape)
        return sorted((each for each in found if each.instance.area), key=lambda each: -each.instance.area)

    @property
    def several(self) -> bool:
        """Whether there is a second complex, rather than a clump that came off the first."""
        if self.objects is None and "mask in several pieces" not in self.flags:
            return False
        areas = [each.instance.area for each in self.complexes]
        return len(areas) > 1 and areas[1] >= SECOND_COMPLEX * areas[0]

    @property
    def frame_flags(self) -> list[str]:
        """The flags that are not about one complex."""
        return [flag for flag in self.flags if flag in (TOO_MANY, LOOKS_LIKE_MASK)]


def is_group(before: Outlines, after: Outlines) -> bool:
    """Return whether two images show a group of complexes. Pieces of a plain mask must say so in both."""
    both = before, after
    return (
        all(each.several for each in both)
        or all(len(each.objects or []) > 2 for each in both)
        or any(each.objects and each.several for each in both)
    )


def from_model(result: Segmentation | StructureSegmentation, image: np.ndarray) -> Outlines:
    """Return the outlines of a model's result for this image."""
    # A model outlines something in a mask too, but not the mask.
    sample = image[::8, ::8]
    is_mask = np.mean(sample == 0) > 0.5 and np.mean((sample == 0) | (sample == sample.max())) > 0.98
    flags = result.flags + [LOOKS_LIKE_MASK] * bool(is_mask)
    if isinstance(result, Segmentation):
        return Outlines(result.mask, flags, objects=result.objects)
    mask, zona = result.mask, result.zona()
    missed = zona is None and mask.any() and set(result.names) & set(ZONA_NAMES)
    return Outlines(mask, flags + [NO_ZONA] * bool(missed), zona)


def read_outlines(
    path: Path, image: Path | None, shape: tuple[int, ...] | None, shared: bool, zona: str | None = None
) -> Outlines:
    """Return the outlines in a mask file: one complex, several, or named structures with a zona.

    Args:
        path: The mask file.
        image: Its image's file, and `shape` its upright shape. Both are None if there is only the mask.
        shared: Whether other images name this file too.
        zona: The zona's name or value in the file, if it is not a usual name.
    """
    name, refusal = image.stem if image else "", None
    try:
        mask = read_mask(path, shape, name, shared, image=image)
    except UserError as error:
        refusal = error
    if refusal or path.suffix.lower() in OUTLINE_SUFFIXES:
        found = None
        with suppress(UserError):  # `refusal` says the same
            found = read_instances(path, shape or image_info(path).shape, name, shared, image=image)
        if found and len(found.objects) > 1 and not found.ignored:
            zonas = {column_key(zona)} if zona else ZONA_NAMES
            outlines = _from_structures(found, zonas, path) or _from_objects(found, path, refusal)
            if outlines:
                return outlines
    if refusal:
        raise refusal
    return Outlines(mask, mask_flags(mask))


def pieces(region: Instance) -> list[Instance]:
    """Return the connected pieces of a region."""
    if not region.area:
        return []
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(region.mask.astype(np.uint8))
    return [
        Instance(
            region.name, region.top + y, region.left + x, labels[y : y + height, x : x + width] == number
        )
        for number, (x, y, width, height, _) in enumerate(boxes.tolist()[1:], 1)
    ]


def share_inside(region: Instance, other: Instance) -> float:
    """Return the share of a region's area that lies in the other."""
    box = Window(other.left - region.left, other.top - region.top, *other.mask.shape[::-1])
    if not (-box.width < box.left < region.mask.shape[1] and -box.height < box.top < region.mask.shape[0]):
        return 0
    own, others = box.overlap(region.mask.shape)
    return np.count_nonzero(region.mask[own] & other.mask[others]) / region.area


def joined(regions: Sequence[Instance]) -> Instance:
    """Return the union of regions, with all that it encloses."""
    top, left = min(each.top for each in regions), min(each.left for each in regions)
    moved = [replace(each, top=each.top - top, left=each.left - left) for each in regions]
    shape = [max(each.window[axis].stop for each in moved) for axis in (0, 1)]
    return Instance(regions[0].name, top, left, fill_holes(union(moved, tuple(shape))))


def _without_specks(regions: list[Instance]) -> list[Instance]:
    least = SPECK * max((each.area for each in regions), default=0)
    return [each for each in regions if each.area >= least]


def _objects(regions: list[Instance], shape: tuple[int, ...]) -> list[SegmentedObject]:
    def is_cut(region: Instance) -> bool:
        return any(
            part.start == 0 or part.stop == side for part, side in zip(region.window, shape, strict=True)
        )

    return [SegmentedObject(each, [CUT] * is_cut(each)) for each in regions]


def _nested(regions: list[Instance], path: Path) -> list[list[Instance]]:
    """Return the regions in groups: an outer one, then those within it."""
    if len(regions) > MAX_REGIONS:
        raise UserError(f"{path} has over {MAX_REGIONS:,} regions, the limit. Remove specks, or divide it.")
    groups: dict[Instance, list[Instance]] = {}
    hulls = {replace(each, mask=hull(each.mask)): each for each in regions}
    for outer in sorted(hulls, key=lambda each: -each.area):
        host = next((host for host in groups if share_inside(hulls[outer], host) >= INSIDE), outer)
        groups.setdefault(host, []).append(hulls[outer])
    return list(groups.values())


def _from_objects(found: Instances, path: Path, refusal: UserError | None) -> Outlines | None:
    """Return the outlines if each label or outline is a complex of its own."""
    if path.suffix.lower() in OUTLINE_SUFFIXES:
        separate = len({name.casefold() for name in found.names}) == 1
    else:  # a label in several large pieces is a class
        separate = len(set(found.names)) > 1 and not any(
            len(areas := sorted(piece.area for piece in pieces(each))) > 1
            and areas[-2] >= SECOND_COMPLEX * areas[-1]
            for each in found.objects
        )
    if not separate:
        return None
    kept = _without_specks(found.objects)  # such as a polygon from a stray click
    if inner := [each for _, *parts in _nested(kept, path) for each in parts]:
        if len(set(found.names)) > 1 and refusal:
            raise UserError(f"{refusal} If one is the zona, name it with --zona.")
        raise UserError(
            f"{path} has outlines on top of each other, as at x={inner[0].left}, y={inner[0].top}. "
            "Keep one for each complex, or name the inner one 'zona'."
        )
    mask = union(found.objects, found.shape)
    return Outlines(mask, mask_flags(mask), objects=_objects(kept, found.shape))


def _from_structures(found: Instances, zona_names: Collection[str], path: Path) -> Outlines | None:
    """Return the outlines if one of several classes is the zona. A complex is all that lies around one."""
    zonas = {name for name in found.names if column_key(name) in zona_names}
    if not zonas or zonas == set(found.names):
        return None
    regions = found.objects
    if path.suffix.lower() not in OUTLINE_SUFFIXES:  # in a picture, one value serves all complexes
        regions = [piece for each in regions for piece in pieces(each)]
    groups = _nested(regions, path)
    wholes = {joined(group): group for group in groups}
    kept = _without_specks(list(wholes))
    known = {each.name for group in groups if any(each.name in zonas for each in group) for each in group}
    if strangers := sorted({each.name for each in kept} - known):
        raise UserError(f"{path} has outlines that lie around no zona ({some(strangers)}). Remove them.")
    rings = [[each for each in wholes[whole] if each.name in zonas] for whole in kept]
    # The hull closes a zona that has gaps.
    discs = [replace(ring, mask=hull(ring.mask)) for ring in map(joined, filter(None, rings))]
    mask = union(kept, found.shape)
    return Outlines(mask, mask_flags(mask), union(discs, found.shape), _objects(kept, found.shape))
