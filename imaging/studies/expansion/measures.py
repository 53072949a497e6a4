"""Cumulus expansion by the area and three-distance methods of Raes et al. (2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from imaging.data.masks import fill_holes
from imaging.evaluation.pictures import Window
from imaging.studies.agreement.statistics import distribution
from imaging.studies.expansion.scale import TIMES

Row = dict[str, Any]
RAYS = 360
STRAY_SHARE = 0.05  # of a mask's area, in holes or other pieces
ZONA_INSIDE = 0.9  # not 1: where the cumulus is missing, two outlines of one edge cross
USUAL_PERCENT = (-50, 900)
MAX_GROUPS = 12
BLANK = "(blank)"
MEASURES = {
    "expansion_percent": "Area expansion (%)",
    "distance_expansion_percent": "Three-distance expansion (%)",
}


class Distances(NamedTuple):
    """From the zona to the cumulus edge, in pixels."""

    shortest: float
    median: float
    longest: float

    @property
    def mean(self) -> float:
        return sum(self) / 3


@dataclass
class Measurement:
    """What is measured in one image."""

    area: int | None  # in pixels; None where there is no complex
    um_per_px: float | None
    distances: Distances | None
    flags: list[str]


def measure(
    mask: np.ndarray, zona: np.ndarray | None, um_per_px: float | None, flags: list[str]
) -> Measurement:
    """Return the area of a boolean mask, without its holes, and its distances from the zona if given."""
    area = int(np.count_nonzero(mask)) or None
    if zona is None or not area:
        return Measurement(area, um_per_px, None, flags)
    zona = fill_holes(zona)  # it may be drawn as a ring
    if not zona.any() or _in_pieces(zona):
        problem = "zona is not one outline"
    elif np.count_nonzero(zona & fill_holes(mask)) < ZONA_INSIDE * np.count_nonzero(zona):
        problem = "zona outside the complex"
    elif (distances := three_distances(mask, zona)).mean < 1:
        return Measurement(area, um_per_px, distances, [*flags, "no cumulus around the zona"])
    else:
        return Measurement(area, um_per_px, distances, flags)
    return Measurement(area, um_per_px, None, [*flags, problem])


def mask_flags(mask: np.ndarray) -> list[str]:
    """Return the reasons to look at a given mask. It is measured as it is all the same."""
    box = Window.of(mask.view(np.uint8))
    if not box.width:
        return ["no complex found"]
    crop = mask[box.overlap(mask.shape)[0]]
    flags = {
        "mask in several pieces": _in_pieces(crop),
        "mask has holes": np.count_nonzero(fill_holes(crop)) > (1 + STRAY_SHARE) * np.count_nonzero(crop),
        "cut by the frame's edge": mask[[0, -1]].any() or mask[:, [0, -1]].any(),
    }
    return [flag for flag, raised in flags.items() if raised]


def _in_pieces(mask: np.ndarray) -> bool:
    crop = mask[Window.of(mask.view(np.uint8)).overlap(mask.shape)[0]]
    crop = crop.astype(np.uint8)
    if len(cv2.findContours(crop, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:  # much quicker
        return False
    areas = cv2.connectedComponentsWithStats(crop)[2][1:, cv2.CC_STAT_AREA]
    return bool(areas.sum() > (1 + STRAY_SHARE) * areas.max())


def three_distances(mask: np.ndarray, zona: np.ndarray) -> Distances:
    """Return the distances along evenly spaced rays from the zona's centre, so ragged edges weigh no more."""
    both = fill_holes(mask | zona)  # a ring may not touch its zona
    inside = Window.of(both.view(np.uint8)).overlap(mask.shape)[0]
    both, zona = both[inside], zona[inside]
    y, x = np.argwhere(zona).mean(axis=0)
    # A detached speck must not set the longest distance.
    labels = cv2.connectedComponents(both.astype(np.uint8))[1]
    attached = labels == np.bincount(labels[zona]).argmax()
    radii = np.linspace(0, np.hypot(*both.shape), 4096)
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)[:, None]
    points = np.dstack([x + radii * np.cos(angles), y + radii * np.sin(angles)]).astype(np.float32)

    def outermost(region: np.ndarray) -> np.ndarray:
        along = cv2.remap(region.astype(np.float32), points[..., 0], points[..., 1], cv2.INTER_LINEAR)
        return ((along >= 0.5) * radii).max(axis=1)

    return Distances(*np.quantile((outermost(attached) - outermost(zona)).clip(0), [0, 0.5, 1]).tolist())


def percent_change(before: float | None, after: float | None) -> float | None:
    """Return the change in percent of `before`, or None if it is undefined."""
    return None if not before or after is None else 100 * (after - before) / before


def expansion_row(before: Measurement, after: Measurement, with_um: bool, with_zona: bool) -> Row:
    """Return a pair's columns in expansion.csv."""
    both = dict(zip(TIMES, (before, after), strict=True))
    # The length of an after pixel, in before pixels.
    scale = after.um_per_px / before.um_per_px if before.um_per_px and after.um_per_px else 1
    percent = percent_change(before.area, after.area and after.area * scale**2)
    flags = [f"{flag} ({time})" for time, each in both.items() for flag in each.flags]
    if percent is not None and not USUAL_PERCENT[0] <= percent <= USUAL_PERCENT[1]:
        flags.append("unusual change in area")
    row: Row = {f"area_{time}": each.area for time, each in both.items()}
    row |= {"expansion_percent": percent, "flag": "; ".join(flags)}
    if with_um:
        for time, each in both.items():
            row[f"area_{time}_um2"] = each.area and each.um_per_px and each.area * each.um_per_px**2
        row |= {f"um_per_px_{time}": each.um_per_px for time, each in both.items()}
    if with_zona:
        row["distance_expansion_percent"] = (
            percent_change(before.distances.mean, after.distances.mean * scale)
            if before.distances and after.distances and before.distances.mean >= 1
            else None
        )
        for time, each in both.items():
            for name in (*Distances._fields, "mean"):
                row[f"distance_{name}_{time}_px"] = getattr(each.distances, name, None)
            if with_um:
                row[f"distance_mean_{time}_um"] = (
                    each.distances and each.um_per_px and each.distances.mean * each.um_per_px
                )
    return row


def treatment_groups(
    rows: Sequence[Row], columns: Sequence[dict[str, str]]
) -> dict[str, dict[str, list[Row]]]:
    """Return the rows by value, for each carried column that has few values and repeats at least one."""
    treatments = {}
    for header in dict.fromkeys(header for cells in columns for header in cells):
        groups: dict[str, list[Row]] = {}
        for row, cells in zip(rows, columns, strict=True):
            groups.setdefault(cells.get(header) or BLANK, []).append(row)
        sizes = [len(group) for value, group in groups.items() if value != BLANK]
        if len(groups) > 1 and len(sizes) <= MAX_GROUPS and max(sizes) > 1:
            treatments[header] = groups
    return treatments


def summarise(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the counts, and each measure's distribution with and without flagged pairs."""
    summary: dict[str, Any] = {"pairs": len(rows), "flagged": sum(bool(row["flag"]) for row in rows)}
    for column in [column for column in MEASURES if column in (rows[0] if rows else ["expansion_percent"])]:
        summary[column] = {
            "all": distribution(np.array([row[column] for row in rows], float)),
            "unflagged": distribution(np.array([row[column] for row in rows if not row["flag"]], float)),
        }
    return summary
