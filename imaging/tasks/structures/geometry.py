"""What training and prediction both measure in a label image. Needs no torch."""

import cv2
import numpy as np

MARGIN = 1.2  # the side of the crop that is outlined, in widths of the object


def hull(mask: np.ndarray) -> np.ndarray:
    """Return the convex hull of a boolean mask, which is solid however thin or scattered the mask is."""
    filled = mask.astype(np.uint8)
    if contours := cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(filled, cv2.convexHull(np.concatenate(contours)), 1)
    return filled.view(bool)


def elongation(mask: np.ndarray) -> float:
    """Return the length of a boolean mask over its width, by the least rectangle around it. 1 if empty."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    sides = np.add(cv2.minAreaRect(np.concatenate(contours))[1], 1) if contours else np.ones(2)
    return float(sides.max() / sides.min())


def thickness(mask: np.ndarray) -> float:
    """Return twice the area over the edges' length: a ring's width, or a disc's radius. NaN if empty."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    edges = sum(
        cv2.arcLength(contour, True) + 4 for contour in contours
    )  # contours run through pixel centres
    return 2 * np.count_nonzero(mask) / edges if contours else np.nan


def pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an image of the numbers of a boolean mask's pieces, from 1, and their areas."""
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return numbers, stats[1:, cv2.CC_STAT_AREA]
