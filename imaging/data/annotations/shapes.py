"""What the readers of JSON outlines share."""

import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.instances import Instance, Instances
from imaging.data.rois import MAX_OVERSHOOT, fill_polygons
from imaging.errors import UserError

IGNORE = "ignore"


def fill(name: str, parts: list[list[Any]], shape: tuple[int, int], where: str) -> Instance:
    """Return the union of parts, each an outline and its holes as (points, 2) of x, y at pixel corners."""
    height, width = shape
    rings = [[np.asarray(ring, float)[:, :2] for ring in part] for part in parts]
    points = np.concatenate([ring for part in rings for ring in part])
    if not np.isfinite(points).all():
        raise UserError(f"{where} has a point that is not a number. Draw it again.")
    if not (np.abs(points / [width, height] - 0.5) < 0.5 + MAX_OVERSHOOT).all():
        raise UserError(
            f"{where} reaches outside its {width}×{height} image. Draw it at the image's own size."
        )
    low, high = (
        corner.clip(0, [width, height]).astype(int)
        for corner in (np.floor(points.min(0)), np.ceil(points.max(0)))
    )
    box = tuple((high - low)[::-1].tolist())
    mask = np.logical_or.reduce([fill_polygons([ring - low for ring in part], box) for part in rings])
    return Instance.of(name, mask, int(low[1]), int(low[0]))


def collect(path: Path, shape: tuple[int, int], instances: list[Instance]) -> Instances:
    """Return the instances, those named as `ignore`, `__ignore__` or `Ignore*` apart from the objects.

    An outline that encloses no pixel is a slip of the mouse, and is dropped unless it is all there is.
    """
    found = Instances(shape, [], [])
    for instance in instances:
        if instance.area:
            (found.ignored if is_ignore(instance.name) else found.objects).append(instance)
    if instances and not (found.objects or found.ignored):
        raise UserError(f"{path} has outlines that enclose no pixel. Export them in pixels.")
    return found


def as_name(value: object) -> str:
    """Return a class's name as text, with its accents in one form. Null is no name."""
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()


def is_ignore(name: str) -> bool:
    """Return whether a class's name marks regions to ignore."""
    return name.strip("_* ").casefold() == IGNORE
