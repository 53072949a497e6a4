"""LabelMe's JSON, one file for each image. Its coordinates are those of the upright image."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from imaging.data.annotations.shapes import as_name, collect, fill
from imaging.data.instances import Instance, Instances, union
from imaging.errors import UserError

BACKGROUND = "_background_"  # cuts a hole in the shapes drawn before it
CIRCLE = np.exp(2j * np.pi * np.arange(720) / 720)


class LabelMe:
    """A parsed LabelMe file."""

    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self.path, self._shapes = path, content["shapes"]
        self._size = content.get("imageHeight"), content.get("imageWidth")

    @staticmethod
    def fits(content: Any) -> bool:
        """Return whether parsed JSON is of this format."""
        return isinstance(content, dict) and isinstance(content.get("shapes"), list)

    def instances(self, shape: tuple[int, int]) -> Instances:
        """Return the shapes, filled. Those that share a label and a group id are one object."""
        height, width = self._size
        if height and width and (int(height), int(width)) != shape:
            raise UserError(
                f"{self.path} was drawn on a {width}×{height} image, but its image is {shape[1]}×{shape[0]}. "
                "Give the image that it was drawn on."
            )
        found: dict[object, Instance] = {}
        for number, entry in enumerate(self._shapes, 1):
            new, group = self._fill(entry, number, shape), entry.get("group_id")
            if new.name == BACKGROUND:
                kept = ~union([new], shape)
                found = {
                    key: Instance.of(each.name, each.mask & kept[each.window], each.top, each.left)
                    for key, each in found.items()
                }
            else:
                key = number if group is None else (new.name, group)
                found[key] = Instance.of(new.name, union([found[key], new], shape)) if key in found else new
        return collect(self.path, shape, list(found.values()))

    def _fill(self, entry: dict[str, Any], number: int, shape: tuple[int, int]) -> Instance:
        name, kind = as_name(entry["label"]), as_name(entry.get("shape_type")).lower() or "polygon"
        points, where = np.asarray(entry["points"], float), f"{self.path}: shape {number} ('{name}')"
        if kind == "mask":
            return _pasted(name, entry["mask"], points.min(0).astype(int).tolist(), shape)
        if kind == "rectangle":
            (left, top), (right, bottom) = points.min(0), points.max(0)
            points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        elif kind == "circle":
            offsets = np.c_[CIRCLE.real, CIRCLE.imag] * np.linalg.norm(points[1] - points[0])
            points = (points[0] + offsets).clip(0, shape[::-1])
        elif kind not in ("polygon", "oriented_rectangle", "rotation"):
            raise UserError(f"{where} is a {kind}, which has no area. Remove it, or draw a polygon.")
        return fill(name, [[points]], shape, where)


def _pasted(name: str, encoded: str, corner: list[int], shape: tuple[int, int]) -> Instance:
    """Return a shape of the type `mask`: a PNG in base 64, placed at the corner of its box."""
    stored = np.frombuffer(base64.b64decode(encoded), np.uint8)
    pixels = cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE) if stored.size else None
    if pixels is None:
        raise ValueError(f"the mask of '{name}' is damaged")
    left, top = corner
    inside = pixels[max(0, -top) : max(0, shape[0] - top), max(0, -left) : max(0, shape[1] - left)]
    return Instance.of(name, inside > 0, max(0, top), max(0, left))
