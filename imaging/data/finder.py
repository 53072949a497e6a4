"""Finds the files that a table names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from imaging.errors import UserError, some

SEARCH_DEPTH = 3  # the table may lie in a home folder, which would take minutes to search whole
MASK_FOLDER = re.compile(r"(?<![a-z])(masks?|rois?|outlines?|segmentations?)(?![a-z])", re.IGNORECASE)
OUTPUT_MARKS = {"unfinished", "report.html", "metrics.json"}  # such a folder holds results, not data


class FileFinder:
    """Finds files under a folder in any letter case, with or without their extension.

    Args:
        folder: What names are relative to.
        suffixes: The extensions, in lower case, that a name may have left out.
        search: Whether to look in subfolders too. Masks are then sought only in folders with a name such as
            `masks`, and images only in others, since the two often share their names.
        masks: Whether the files are masks.
    """

    def __init__(self, folder: Path, suffixes: Collection[str], search: bool = False, masks: bool = False):
        self.folder, self.suffixes, self.search, self.masks = folder, suffixes, search, masks
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, name: str) -> Path:
        """Return the one file that fits, or the path as written if none does. Raise if several fit."""
        found = self.candidates(name)
        if len(found) > 1:
            raise UserError(f"{name} could be any of: {some(found)}. Give its path and extension exactly.")
        return found[0] if found else self.folder / name.replace("\\", "/")

    def candidates(self, name: str) -> list[Path]:
        """Return the files that fit a name, in the folder itself if there are any."""
        path = Path(name.replace("\\", "/"))
        with suppress(OSError):  # too long for a name
            if (self.folder / path).is_file():
                return [self.folder / path]
        found = self._follow(self.folder, path)
        if found or not self.search:
            return found
        folders = [_key(part) for part in path.parent.parts]
        return [
            file
            for file in self._nested.get(_key(path.name), [])
            if not folders or list(map(_key, file.parent.parts[-len(folders) :])) == folders
        ]

    def _follow(self, start: Path, path: Path) -> list[Path]:
        found = [start]
        for part in path.parts:
            if part in ("..", path.anchor):
                found = [each / part for each in found]
            else:
                found = [entry for each in found for entry in self._listing(each).get(_key(part), [])]
        return [each for each in found if each.is_file()]

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """Return a folder's entries by name, and also by stem if they have one of the suffixes."""
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, defaultdict(list))
            with suppress(OSError):  # not a folder, or not ours to read
                for path in sorted(folder.iterdir()):
                    listing[_key(path.name)].append(path)
                    if path.suffix.lower() in self.suffixes:
                        listing[_key(path.stem)].append(path)
        return self._listings[folder]

    @cached_property
    def _nested(self) -> dict[str, list[Path]]:
        named: defaultdict[str, list[Path]] = defaultdict(list)
        for folder in self._subfolders(self.folder, SEARCH_DEPTH):
            if bool(MASK_FOLDER.search(str(folder.relative_to(self.folder)))) == self.masks:
                for key, paths in self._listing(folder).items():
                    named[key] += [path for path in paths if path.suffix.lower() in self.suffixes]
        return named

    def _subfolders(self, folder: Path, depth: int) -> Iterator[Path]:
        for path in sorted({path for paths in self._listing(folder).values() for path in paths}):
            hidden = path.name.startswith((".", "__MACOSX"))
            if not hidden and path.is_dir() and not OUTPUT_MARKS & self._listing(path).keys():
                yield path
                if depth > 1:
                    yield from self._subfolders(path, depth - 1)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart from their letters
