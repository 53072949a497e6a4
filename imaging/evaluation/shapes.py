"""Size and shape of an object or structure, measured in its mask."""

import math
from dataclasses import dataclass, fields

import cv2
import numpy as np

from imaging.data.masks import fill_holes

SMOOTHING = 2.0  # in outline points, each about 0.8 px: removes the pixels' staircase
HOLE_SHARE = 0.05  # of the filled area; a smaller hole does not make a ring
OPEN_RING_SHARE = 0.75  # of the directions from its centre that a broken ring must cover
RING_MEASURES = ("mean_thickness", "min_thickness")
RATIOS = ("circularity", "solidity")


@dataclass(frozen=True)
class Shape:
    """The measures of one mask, in pixels.

    The area leaves holes out. Diameters, perimeter, circularity and solidity describe the outer outline, so
    a ring has those of the disc that it bounds. A ring with a gap is closed by its convex hull.
    """

    area: int
    equivalent_diameter: float  # of the circle with the outline's area
    major_axis: float  # of the ellipse with the same second moments
    minor_axis: float
    max_feret: float  # the greatest and least caliper widths
    min_feret: float
    perimeter: float
    circularity: float  # 4π × area / perimeter²; 1 for a circle
    solidity: float  # area / area of the convex hull
    mean_thickness: float | None = None  # None unless the mask is a ring
    min_thickness: float | None = None  # 0 for a ring with a gap


def measure_shape(mask: np.ndarray) -> Shape | None:
    """Return the measures of a boolean mask of shape (height, width), or None if it is empty.

    Only the mask's bounding box is worked on. Several pieces are measured as one shape.
    """
    mask = np.ascontiguousarray(mask, bool)
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return None
    crop = np.pad(mask[top : top + height, left : left + width], 1)
    area, filled = int(np.count_nonzero(crop)), fill_holes(crop)
    hole = _hole(crop, filled)
    broken = hole is None and _is_open_ring(crop)
    if broken:
        from skimage.morphology import convex_hull_image

        filled = convex_hull_image(crop, offset_coordinates=False)
    outlines = _outlines(filled)
    hull = cv2.convexHull(np.concatenate(outlines))[:, 0]
    inside, perimeter = sum(map(cv2.contourArea, outlines)), sum(map(_length, outlines))
    angles = np.radians(np.arange(0, 180, 0.5))
    widths = np.ptp(hull @ np.stack([np.cos(angles), np.sin(angles)]), axis=0)
    moments = cv2.moments(filled.view(np.uint8), binaryImage=True)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(spread / moments["m00"]) + 1 / 12)  # a pixel's own variance
    mean = least = None
    if hole is not None:
        inner = np.concatenate(_outlines(hole))
        # Area over the midline's length. Hulls keep a ragged edge from lengthening it.
        mean = 2 * area / (_length(hull) + _length(cv2.convexHull(inner)))
        least = min(mean, _least_distance(inner, np.concatenate(outlines)))
    elif broken:
        # Steiner's formula for a band inside a convex outline: area = length × t − π t².
        radius = _length(hull) / math.tau
        mean, least = radius - math.sqrt(max(radius**2 - area / math.pi, 0)), 0.0
    return Shape(
        area=area,
        equivalent_diameter=2 * math.sqrt(moments["m00"] / math.pi),
        major_axis=float(major),
        minor_axis=float(minor),
        max_feret=float(widths.max()),
        min_feret=float(widths.min()),
        perimeter=perimeter,
        circularity=4 * math.pi * inside / perimeter**2,
        solidity=min(inside / cv2.contourArea(hull), 1.0),
        mean_thickness=mean,
        min_thickness=least,
    )


def shape_columns(
    shape: Shape | None, um_per_px: float | None = None, *, with_um: bool = False, ring: bool = False
) -> dict[str, float | None]:
    """Return a table's cells: `area_px`, `perimeter_px`, `circularity` and so on. Unknown ones are None.

    Args:
        shape: The measures, or None for an empty mask.
        um_per_px: The pixel size, which adds `area_um2`, `perimeter_um` and so on.
        with_um: Have those columns even without a pixel size, so that all rows have the same.
        ring: Include the thicknesses.
    """
    names = [field.name for field in fields(Shape) if ring or field.name not in RING_MEASURES]
    values = {name: getattr(shape, name, None) for name in names}
    cells = {name if name in RATIOS else f"{name}_px": value for name, value in values.items()}
    if with_um or um_per_px:
        for name, value in values.items():
            if name not in RATIOS:
                unit, power = ("um2", 2) if name == "area" else ("um", 1)
                cells[f"{name}_{unit}"] = (
                    value * um_per_px**power if um_per_px and value is not None else None
                )
    return cells


def _outlines(filled: np.ndarray) -> list[np.ndarray]:
    """Return each piece's outline to a fraction of a pixel, as float32 of shape (points, 2)."""
    from skimage.measure import find_contours

    outlines = []
    for contour in find_contours(filled, 0.5, fully_connected="high"):
        points = contour[:-1]
        sigma = min(SMOOTHING, len(points) / 16)
        once = _smooth(points, sigma)
        # Smoothing shrinks a curve. Adding the smoothed residual back undoes that.
        outlines.append((once + _smooth(points - once, sigma)).astype(np.float32))
    return outlines


def _smooth(loop: np.ndarray, sigma: float) -> np.ndarray:
    """Return a closed sequence of shape (points, columns) under a Gaussian filter."""
    reach = math.ceil(3 * sigma)
    weights = cv2.getGaussianKernel(2 * reach + 1, sigma)[:, 0]
    wrapped = np.pad(loop, [(reach, reach), (0, 0)], mode="wrap")
    return np.column_stack([np.convolve(column, weights, "valid") for column in wrapped.T])


def _length(outline: np.ndarray) -> float:
    return cv2.arcLength(outline, closed=True)


def _hole(mask: np.ndarray, filled: np.ndarray) -> np.ndarray | None:
    """Return the largest hole, filled, if it is large enough to make a ring."""
    holes, least = filled & ~mask, HOLE_SHARE * np.count_nonzero(filled)
    if np.count_nonzero(holes) < least:
        return None
    _, labels, stats, _ = cv2.connectedComponentsWithStats(holes.view(np.uint8), connectivity=4)
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    return fill_holes(labels == largest) if stats[largest, cv2.CC_STAT_AREA] >= least else None


def _is_open_ring(mask: np.ndarray) -> bool:
    """Return whether the mask leaves the middle of its box free and lies around most of it."""
    height, width = mask.shape
    rows, columns = (slice(round(0.4 * side), round(0.6 * side) + 1) for side in mask.shape)
    if mask[rows, columns].any():
        return False
    y, x = np.nonzero(mask)
    directions = np.histogram(np.arctan2(y - height / 2, x - width / 2), 36, (-np.pi, np.pi))[0]
    return bool(np.mean(directions > 0) >= OPEN_RING_SHARE)


def _least_distance(inner: np.ndarray, outer: np.ndarray) -> float:
    from scipy.spatial import KDTree

    # Averaged along the edge, or the least of many pixel errors would be taken for a thin place.
    distances = KDTree(outer).query(inner)[0]
    return float(_smooth(distances[:, None], 2 * SMOOTHING).min())
