"""Lists, checks and reads the before and after images of each complex."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from imaging.data.annotations import ANNOTATION_SUFFIXES, Coco, open_annotations
from imaging.data.dataset import MASK_SUFFIXES, files_by_name, pixel_size_problem, subfolder
from imaging.data.finder import FileFinder
from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import fingerprint, image_info, read_image, resolve_pixel_size, to_grey
from imaging.data.masks import read_mask
from imaging.data.tables import Row, read_table
from imaging.errors import UserError, some
from imaging.studies.expansion.outlines import OUTLINE_SUFFIXES, Outlines, read_outlines
from imaging.studies.expansion.scale import (
    SCALE_COLUMNS,
    TIMES,
    changed_optics,
    given_pixel_sizes,
    header_words,
    misnamed_scale,
)

OUTLINE_COLUMNS = tuple(f"{time}_{part}" for time in TIMES for part in ("mask", "zona"))


@dataclass
class Shot:
    """One image of a pair."""

    name: str  # as the user wrote it
    path: Path
    um_per_px: float | None = None
    mask: Path | None = None
    zona: Path | None = None
    flags: list[str] = field(default_factory=list)  # from the file's headers


@dataclass
class Pair:
    """The two images of one complex."""

    id: str
    where: str  # for messages
    shots: list[Shot]  # before, after
    columns: dict[str, str] = field(default_factory=dict)  # by the header as written, to carry through
    um_per_px: float | None = None  # given for both images at once
    changed_optics: list[str] = field(default_factory=list)  # columns that tell of two magnifications

    def locate(self, problem: str) -> str:
        """Return the problem with its row or, for a folder, with its file."""
        names_file = problem.startswith(tuple(str(shot.path) for shot in self.shots))
        return problem if names_file and self.where == str(self.shots[0].path) else f"{self.where}: {problem}"


@dataclass
class Pixels:
    """The decoded files of a shot."""

    image: np.ndarray
    outlines: Outlines | None  # None where the model is to draw them
    zona: np.ndarray | None


@dataclass
class Pairs:
    """All pairs of a study, and the problems found so far."""

    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    images_are_masks: bool = False
    zona: str | None = None  # its label in the masks, if that is not a usual name
    passed_over: list[Path] = field(default_factory=list)  # files in before/ and after/ that are not images
    _users: Counter[Path] = field(default_factory=Counter)  # how many images an outline file serves

    def check_files(self) -> None:
        """Settle the pixel sizes, and find the problems that show without decoding."""
        users = defaultdict(list)
        for pair in self.pairs:
            self.problems += map(pair.locate, _check_pair(pair))
            for shot in pair.shots:
                for part, path in (("mask", shot.mask), ("zona", shot.zona)):
                    if path:
                        # An ROI set or a COCO file serves many images, and tells them apart by name.
                        entry = shot.path.stem.casefold() if path.suffix.lower() == ".zip" else ""
                        if path.suffix.lower() in ANNOTATION_SUFFIXES and _is_coco(path):
                            entry = str(shot.path.resolve())
                        users[path.resolve(), entry].append((part, shot))
        for (path, _), uses in users.items():
            self._users[path] += 1
            if len({(part, shot.path.resolve()) for part, shot in uses}) > 1:
                self.problems.append(
                    f"{path} would give one outline to {some(f'the {p} of {s.name}' for p, s in uses)}. "
                    "Give each its own file."
                )

    def read(self, pair: Pair, colour: bool = False, channel: str | None = None) -> list[Pixels]:
        """Return the pixels before and after, or raise all that is wrong with the pair's files."""
        problems: list[str] = []

        def attempt(read: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
            try:
                return read(*arguments, **options)
            except UserError as error:
                problems.extend(error.problems)

        def shared(path: Path) -> bool:
            return self._users[path.resolve()] > 1

        decoded = []
        for shot in pair.shots:
            outlines = zona = None
            if self.images_are_masks:
                outlines = attempt(read_outlines, shot.path, None, None, False, self.zona)
                image = outlines and outlines.mask.view(np.uint8) * 160  # grey, so that outlines show on it
            else:
                image = attempt(read_image, shot.path, channel)
            if image is None:
                continue
            if path := shot.mask:
                outlines = attempt(read_outlines, path, shot.path, image.shape, shared(path), self.zona)
            if path := shot.zona:
                zona = attempt(
                    read_mask, path, image.shape, shot.path.stem, shared(path), image=shot.path, filled=True
                )
            decoded.append(Pixels(image if colour else to_grey(image), outlines, zona))
        if len(decoded) == 2 and not _same_file(pair):
            before, after = decoded
            if _same_picture(before.image, after.image):
                problems.append("before and after are the same picture. Look for a copied file.")
            elif before.outlines and after.outlines and _same_mask(before.outlines.mask, after.outlines.mask):
                problems.append("before and after have the same mask. Look for a copied file.")
        if problems:
            raise UserError(*map(pair.locate, problems))
        return decoded


def read_pairs(source: Path, with_model: bool, um_per_px: float | None = None) -> Pairs:
    """Return the pairs of a table, or of a folder with `before/` and `after/`."""
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    if um_per_px is not None and (problems := pixel_size_problem(str(source), "--um-per-px", str(um_per_px))):
        raise UserError(*problems)
    found = (_from_folder if source.is_dir() else _from_table)(source, with_model, um_per_px)
    found.check_files()
    return found


def _from_folder(folder: Path, with_model: bool, um_per_px: float | None) -> Pairs:
    roots = [root for time in TIMES if (root := subfolder(folder, time))]
    if len(roots) < 2:
        raise UserError(f"{folder} needs the subfolders before/ and after/. Make them, or give a table.")
    found = Pairs(images_are_masks=not with_model)
    named = []
    for root in roots:
        files, passed_over = scan_folder(root)
        named.append(files_by_name(root, files, root.name.casefold()))
        found.passed_over += passed_over
    before, after = named
    for key in before | after:
        paths = before.get(key, []) + after.get(key, [])
        if key not in before or key not in after:
            found.problems.append(
                f"{some(paths)} has no partner of that name in {roots[key in before]}. Add it or remove this."
            )
        elif len(paths) > 2:
            found.problems.append(f"{some(paths)} cannot be paired by name. Keep one in each folder.")
        else:
            name = paths[0].relative_to(roots[0]).with_suffix("").as_posix()
            name = re.sub(r"(?i)(?<=.)[-_ /]before$", "", name)
            shots = [Shot(path.relative_to(folder).as_posix(), path) for path in paths]
            columns = {"folder": name.rpartition("/")[0]} if "/" in name else {}
            found.pairs.append(Pair(name, str(paths[0]), shots, columns, um_per_px))
    if not before and not after:
        note = passed_over_note(found.passed_over, folder)
        found.problems.append(f"{folder} holds no images in before/ and after/. {note}".strip())
    return found


def _from_table(path: Path, with_model: bool, um_per_px: float | None) -> Pairs:
    table = read_table(path, ["id", *TIMES])
    has_masks = any(f"{time}_mask" in table.headers for time in TIMES)
    found = Pairs(images_are_masks=not (with_model or has_masks))
    known = ("id", *TIMES, *OUTLINE_COLUMNS, *SCALE_COLUMNS)
    carried = {key: header for key, header in table.headers.items() if key not in known}
    # Carried through unread, a misnamed column would change the result without a word.
    found.problems += [
        f"{path}: the column '{header}' would not be used. {remedy}"
        for key, header in carried.items()
        if (remedy := misnamed_scale(key) or _misnamed_outline(key))
    ]
    needed = ["id", *TIMES, *(f"{time}_mask" for time in TIMES if has_masks and not with_model)]
    first_rows: dict[str, int] = {}
    images, outlines = (FileFinder(path.parent, suffixes) for suffixes in (IMAGE_SUFFIXES, MASK_SUFFIXES))
    for row in table.rows:
        where = table.where(row)
        found.problems += [
            f"{where}: {key} is blank. Fill it in{' or give a MODEL' * key.endswith('mask')}."
            for key in needed
            if not row[key]
        ]
        if row["id"] and (first := first_rows.setdefault(row["id"], row.number)) != row.number:
            found.problems.append(f"{where}: the id '{row['id']}' is also in row {first}. Make ids unique.")
        try:
            common, sizes = given_pixel_sizes(row, where, um_per_px)
        except UserError as error:
            found.problems += error.problems
            common, sizes = None, [None, None]
        if not all(row[time] for time in TIMES):
            continue
        try:
            shots = [
                _shot(row, time, size, images, outlines) for time, size in zip(TIMES, sizes, strict=True)
            ]
        except UserError as error:
            found.problems.append(f"{where}: {error}")
            continue
        columns = {header: row[key] for key, header in carried.items()}
        found.pairs.append(Pair(row["id"], where, shots, columns, common, changed_optics(row, carried)))
    return found


def _shot(row: Row, time: str, um_per_px: float | None, images: FileFinder, outlines: FileFinder) -> Shot:
    mask, zona = (
        outlines.find(cell) if cell else None for cell in (row[f"{time}_mask"], row[f"{time}_zona"])
    )
    return Shot(row[time], images.find(row[time]), um_per_px, mask, zona)


def _misnamed_outline(key: str) -> str | None:
    words = {"mask" if word in ("roi", "outline") else word for word in header_words(key)}
    return next((f"Rename it '{name}'." for name in OUTLINE_COLUMNS if words == set(name.split("_"))), None)


def _check_pair(pair: Pair) -> Iterator[str]:
    """Complete the shots from their files' headers, and yield the problems."""
    shapes, own_sizes = [], []
    for shot in pair.shots:
        try:
            info = image_info(shot.path)
            # A mask may keep the calibration that the export of its image lost.
            masks = [shot.mask] if shot.mask and shot.mask.suffix.lower() not in OUTLINE_SUFFIXES else []
            for path in filter(Path.exists, [shot.path, *masks]):
                shot.um_per_px = resolve_pixel_size(path, shot.um_per_px)
                resolve_pixel_size(path, pair.um_per_px)
            own_sizes.append(shot.um_per_px)
            shot.um_per_px = shot.um_per_px or pair.um_per_px
            shot.flags = info.flags
            shapes.append(info.shape)
        except UserError as error:
            yield from error.problems
        for outline in (shot.mask, shot.zona):
            if outline and not outline.exists():
                yield f"{outline} does not exist. Check its name and folder."
    if _same_file(pair):
        yield f"before and after are the same file, {pair.shots[0].path}. Correct one."
    if len(shapes) < 2 or all(own_sizes):
        return
    remedy = "Give before_um_per_px and after_um_per_px in a table"
    if any(own_sizes) and not pair.um_per_px:
        time, size = ("before", own_sizes[0]) if own_sizes[0] else ("after", own_sizes[1])
        yield (
            f"only one of the two pixel sizes is known: {time} has {size:.4g} µm per pixel. "
            f"{remedy}, or --um-per-px if they are equal."
        )
    elif sorted(shapes[0]) != sorted(shapes[1]):  # a frame turned on its side keeps its scale
        before, after = (f"{width}×{height}" for height, width in shapes)
        ending = "; one um_per_px does not say which image it is for." if pair.um_per_px else "."
        yield (
            f"before is {before} and after is {after}, so their pixels may differ in size. "
            f"{remedy} (equal, if one image was only cropped){ending}"
        )
    elif pair.changed_optics:
        yield f"{' and '.join(pair.changed_optics)} differ, so the pixels may differ in size. {remedy}."


def _is_coco(path: Path) -> bool:
    try:
        return isinstance(open_annotations(path), Coco)
    except UserError:  # reported when it is read
        return False


def _same_file(pair: Pair) -> bool:
    return pair.shots[0].path.resolve() == pair.shots[1].path.resolve()


def _same_picture(first: np.ndarray, second: np.ndarray) -> bool:
    # Two empty masks are no copies. The totals spare nearly every pair the slower fingerprint.
    total = cv2.sumElems(first)
    return any(total) and total == cv2.sumElems(second) and fingerprint(first) == fingerprint(second)


def _same_mask(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second) and bool(first.any())
