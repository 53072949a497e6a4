"""Readers of outlines in JSON: LabelMe, COCO and QuPath's GeoJSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from imaging.errors import UserError

from .coco import Coco
from .geojson import GeoJson
from .labelme import LabelMe

__all__ = ["ANNOTATION_SUFFIXES", "Coco", "GeoJson", "LabelMe", "open_annotations", "reading"]

ANNOTATION_SUFFIXES = {".json", ".geojson"}
MAX_BYTES = 200 * 2**20


def open_annotations(path: Path) -> Coco | GeoJson | LabelMe | None:
    """Return the parsed file, or None if it is JSON of another kind. The last few are remembered."""
    with reading(path):
        status = path.stat()
        if status.st_size > MAX_BYTES:
            raise UserError(f"{path} holds more than {MAX_BYTES >> 20} MB, the limit. Export it in parts.")
        return _parse(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)  # every image of a COCO file asks for it
def _parse(path: Path, version: tuple[int, ...]) -> Coco | GeoJson | LabelMe | None:
    content = json.loads(path.read_bytes())
    return next((kind(path, content) for kind in (Coco, LabelMe, GeoJson) if kind.fits(content)), None)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a missing or malformed file raises into a UserError."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check its name and folder.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, as JSON must be. Save it as UTF-8.") from None
    except KeyError as error:
        raise UserError(f"{path} lacks the entry {error}. Export it again.") from None
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError(f"{path} is not a readable file of outlines ({error}). Export it again.") from None
