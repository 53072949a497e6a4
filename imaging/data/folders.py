"""Listing the files in a folder, and naming their outputs."""

import os
import re
from collections.abc import Collection, Sequence
from itertools import chain, count, takewhile
from pathlib import Path
from typing import NamedTuple

from imaging.data.formats import IMAGE_SUFFIXES
from imaging.errors import some

SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    """The files of the wanted types, and all the others."""

    files: list[Path]
    passed_over: list[Path]


def scan_folder(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> Listing:
    """Return the files at any depth, in natural order. Hidden and system files are in neither list."""
    listing = Listing([], [])

    def visit(parent: Path, ancestors: set[Path]) -> None:
        for path in sorted(parent.iterdir(), key=lambda path: natural_order(path.name)):
            if path.name.startswith(".") or path.name.lower() in SYSTEM_FILES:
                continue
            if not path.is_dir():
                (listing.files if path.suffix.lower() in suffixes else listing.passed_over).append(path)
            elif (target := path.resolve()) not in ancestors:  # a link may loop
                visit(path, ancestors | {target})

    visit(folder, {folder.resolve(), *folder.resolve().parents})
    return listing


def list_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the files that `scan_folder` finds with one of the suffixes."""
    return scan_folder(folder, suffixes).files


def passed_over_note(paths: Sequence[Path], folder: Path) -> str:
    """Return a sentence that counts and names files that were not used, or "" if there are none."""
    if not paths:
        return ""
    names = some(path.relative_to(folder) if path.is_relative_to(folder) else path for path in paths)
    if len(paths) == 1:
        return f"1 file in {folder} was passed over: {names}."
    return f"{len(paths)} files in {folder} were passed over: {names}."


def natural_order(text: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))], text


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return an output name for each image: its stem, with as much of its path as tells it apart."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    levels = zip(*(path.parent.parts for path in absolute), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))
    taken: set[str] = set()
    names = []
    for path in absolute:
        stem = "/".join([*path.parent.parts[max(1, shared) :], path.stem])
        candidates = chain([stem, stem + path.suffix], (f"{stem}-{number}" for number in count(2)))
        names.append(next(name for name in candidates if name.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names
