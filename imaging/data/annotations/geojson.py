"""QuPath's GeoJSON, one file for each image. Its coordinates are those of the stored pixels."""

from pathlib import Path
from typing import Any

from imaging.data.annotations.shapes import IGNORE, as_name, collect, fill
from imaging.data.instances import Instance, Instances, union
from imaging.errors import UserError

REGION = "region*"  # QuPath's class for the part of an image that was annotated


class GeoJson:
    """A parsed feature, feature collection or list of features."""

    def __init__(self, path: Path, content: Any) -> None:
        self.path = path
        self._features = content if isinstance(content, list) else content.get("features", [content])

    @staticmethod
    def fits(content: Any) -> bool:
        """Return whether parsed JSON is of this format."""
        entries = content[:1] if isinstance(content, list) else [content]
        return all(
            isinstance(entry, dict) and entry.get("type") in ("Feature", "FeatureCollection")
            for entry in entries
        )

    def instances(self, shape: tuple[int, int]) -> Instances:
        """Return the features, filled. If the file marks regions, all that lies outside them is ignored."""
        planes = [feature["geometry"].get("plane", {}) for feature in self._features]
        if len({(plane.get("z", 0), plane.get("t", 0)) for plane in planes}) > 1:
            raise UserError(f"{self.path} has outlines on several planes or times. Export those of one.")
        described = [feature.get("properties") or {} for feature in self._features]
        kinds = [each.get("objectType") or each.get("object_type") for each in described]
        detected = "detection" in kinds or "cell" in kinds
        found: list[Instance] = []
        regions: list[Instance] = []
        for number, (feature, properties, kind) in enumerate(
            zip(self._features, described, kinds, strict=True), 1
        ):
            name = _class_name(properties)
            where = f"{self.path}: outline {number}" + (f" ('{name}')" if name else "")
            instance = fill(name, _parts(feature["geometry"], where), shape, where)
            # QuPath detects objects within an annotation, and exports that too.
            is_region = name.casefold() == REGION or (detected and kind == "annotation" and not name)
            (regions if is_region else found).append(instance)
        if regions and (outside := Instance.of(IGNORE, ~union(regions, shape))).area:
            found.append(outside)
        return collect(self.path, shape, found)


def _class_name(properties: dict[str, Any]) -> str:
    """Return the feature's classification, or else its name."""
    given = properties.get("classification") or properties.get("name") or ""
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", []))
    return as_name(given)


def _parts(geometry: dict[str, Any], where: str) -> list[list[Any]]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return [part for each in geometry["geometries"] for part in _parts(each, where)]
    if kind not in ("Polygon", "MultiPolygon"):
        raise UserError(f"{where} is a {kind}, which has no area. Remove it, or draw a polygon.")
    return [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
