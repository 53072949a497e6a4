"""COCO's JSON, one file for many images, with polygons or run-length encoded masks."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import numpy as np

from imaging.data.annotations.shapes import IGNORE, as_name, collect, fill
from imaging.data.instances import Instance, Instances
from imaging.errors import UserError, some


@dataclass
class CocoImage:
    """An entry of `images`, with its annotations."""

    name: str
    shape: tuple[int, int]
    annotations: list[dict[str, Any]] = field(default_factory=list)


class Coco:
    """A parsed COCO file."""

    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self.path, annotations = path, content["annotations"]
        self._classes = {str(each["id"]): as_name(each["name"]) for each in content.get("categories", [])}
        by_id = {
            str(each["id"]): CocoImage(str(each["file_name"]), (int(each["height"]), int(each["width"])))
            for each in content["images"]
        }
        if len(by_id) < len(content["images"]):
            raise UserError(f"{path} gives one id to several images. Export it again.")
        if unknown := sorted({str(each["image_id"]) for each in annotations} - by_id.keys()):
            raise UserError(f"{path} has outlines for image ids that it does not list ({some(unknown)}).")
        for annotation in annotations:
            by_id[str(annotation["image_id"])].annotations.append(annotation)
        self.images = list(by_id.values())
        self._by_stem: defaultdict[str, list[CocoImage]] = defaultdict(list)
        for image in self.images:
            self._by_stem[_key(image.name).stem].append(image)
        self._only_crowds = all(map(_crowd_flag, annotations))

    @staticmethod
    def fits(content: Any) -> bool:
        """Return whether parsed JSON is of this format."""
        return isinstance(content, dict) and {"images", "annotations"} <= content.keys()

    def entry(self, image: Path) -> CocoImage:
        """Return the entry with the image's name. Folders and the extension decide between namesakes."""
        wanted = _key(image.absolute())

        def closeness(entry: CocoImage) -> list[bool]:
            parts = _key(entry.name).parts[::-1]
            same = [first == second for first, second in zip(parts, wanted.parts[::-1], strict=False)]
            return [all(same), *same]

        entries = sorted(self._by_stem.get(wanted.stem, []), key=closeness, reverse=True)
        if not entries:
            raise UserError(f"{self.path} does not list {image.name}. Give the file that has its outlines.")
        if len(entries) > 1 and closeness(entries[0]) == closeness(entries[1]):
            raise UserError(f"{self.path} lists {image.name} more than once. Keep one entry.")
        return entries[0]

    def instances(self, entry: CocoImage) -> Instances:
        """Return an entry's annotations, filled, at the size that the entry states."""
        return collect(self.path, entry.shape, [self._fill(each, entry) for each in entry.annotations])

    def _fill(self, annotation: dict[str, Any], entry: CocoImage) -> Instance:
        where = f"{self.path}: annotation {annotation.get('id', '')} of {entry.name}"
        category, outline = str(annotation.get("category_id", "")), annotation.get("segmentation")
        # Some programs set `iscrowd` on every painted mask. CVAT is one, and only it writes `attributes`.
        crowd = _crowd_flag(annotation) and not (self._only_crowds or "attributes" in annotation)
        name = IGNORE if crowd else self._classes.get(category, category)
        if not outline:
            raise UserError(f"{where} is a box without an outline. Export the data for segmentation.")
        if isinstance(outline, dict):
            return Instance.of(name, decode_runs(outline, entry.shape))
        polygons = outline if isinstance(outline[0], list) else [outline]
        return fill(name, [[np.reshape(polygon, (-1, 2))] for polygon in polygons], entry.shape, where)


def _crowd_flag(annotation: dict[str, Any]) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _key(name: str | Path) -> PurePath:
    return PureWindowsPath(unicodedata.normalize("NFC", str(name)).casefold())  # takes both kinds of slash


def decode_runs(encoded: dict[str, Any], shape: tuple[int, int]) -> np.ndarray:
    """Return the boolean mask of COCO's run-length encoding, which goes down the columns from a run of 0."""
    runs = encoded["counts"]
    lengths = np.array(_unpack(runs) if isinstance(runs, str) else runs, np.int64)
    if tuple(encoded["size"]) != shape or lengths.sum() != shape[0] * shape[1]:
        raise ValueError("a run-length mask is not the size of its image")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape, order="F")


def _unpack(text: str) -> list[int]:
    """Return compressed run lengths: signed, five bits a character, each after the third a difference."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            signed = value - (1 << shift) if code & 16 else value
            runs.append(signed + runs[-2] if len(runs) > 2 else signed)
            value = shift = 0
    return runs
