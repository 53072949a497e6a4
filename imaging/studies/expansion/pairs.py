"""Lists, checks and reads the before and after images of each complex."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from imaging.data.dataset import files_by_name, pixel_size_problem, subfolder
from imaging.data.images import fingerprint, list_files, open_image, read_image, to_grey
from imaging.data.masks import read_mask
from imaging.data.tables import Row, Table, parse_number, read_table
from imaging.errors import UserError, some

TIMES = ("before", "after")
OPTIONAL = ("um_per_px", *(f"{time}_{part}" for time in TIMES for part in ("um_per_px", "mask", "zona")))


@dataclass
class Shot:
    """One image of a pair."""

    name: str  # as the user wrote it
    path: Path
    um_per_px: float | None = None
    mask: Path | None = None
    zona: Path | None = None


@dataclass
class Pair:
    id: str
    where: str  # for messages
    shots: list[Shot]  # before, after
    columns: dict[str, str] = field(default_factory=dict)  # by the header as written, to carry through
    own_pixel_sizes: bool = False


@dataclass
class Pixels:
    image: np.ndarray
    mask: np.ndarray | None
    zona: np.ndarray | None


@dataclass
class Pairs:
    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    images_are_masks: bool = False
    _users: Counter[Path] = field(default_factory=Counter)  # how many images an outline file serves

    def check_files(self) -> None:
        """Finds what shows without decoding."""
        users = defaultdict(list)
        for pair in self.pairs:
            self.problems += [f"{pair.where}: {problem}" for problem in _file_problems(pair)]
            for shot in pair.shots:
                for part, path in (("mask", shot.mask), ("zona", shot.zona)):
                    if path:
                        # An ROI set serves many images, but tells them apart only by name.
                        entry = shot.path.stem.casefold() if path.suffix.lower() == ".zip" else ""
                        users[path.resolve(), entry].append((part, shot))
        for (path, _), uses in users.items():
            self._users[path] += 1
            if len({(part, shot.path.resolve()) for part, shot in uses}) > 1:
                self.problems.append(
                    f"{path} would give one outline to {some(f'the {p} of {s.name}' for p, s in uses)}. "
                    "Give each its own file."
                )

    def read(self, pair: Pair, colour: bool = False) -> list[Pixels]:
        """Decodes each of a pair's files once, or raises all that is wrong with them."""
        problems: list[str] = []

        def outline(path: Path | None, shot: Shot, shape: tuple[int, ...]) -> np.ndarray | None:
            if path is None:
                return None
            try:
                return read_mask(path, shape, shot.path.stem, self._users[path.resolve()] > 1)
            except UserError as error:
                problems.extend(error.problems)
                return None

        decoded = []
        for shot in pair.shots:
            try:
                if self.images_are_masks:
                    mask = read_mask(shot.path)
                    image = mask.view(np.uint8) * 160  # grey, so that outlines show on it
                    decoded.append(Pixels(image, mask, outline(shot.zona, shot, image.shape)))
                else:
                    image = read_image(shot.path) if colour else to_grey(read_image(shot.path))
                    outlines = [outline(path, shot, image.shape) for path in (shot.mask, shot.zona)]
                    decoded.append(Pixels(image, *outlines))
            except UserError as error:
                problems += error.problems
        if len(decoded) == 2 and not _same_file(pair):
            before, after = decoded
            if _same_picture(before.image, after.image):
                problems.append("before and after are the same picture. Look for a copied file.")
            elif before.mask is not None and after.mask is not None and _same_mask(before.mask, after.mask):
                problems.append("before and after have the same mask. Look for a copied file.")
        if problems:
            raise UserError(*(f"{pair.where}: {problem}" for problem in problems))
        return decoded


def read_pairs(source: Path, with_model: bool) -> Pairs:
    """A table, or a folder with `before/` and `after/`."""
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    found = _from_folder(source, with_model) if source.is_dir() else _from_table(source, with_model)
    found.check_files()
    return found


def _from_folder(folder: Path, with_model: bool) -> Pairs:
    roots = [root for time in TIMES if (root := subfolder(folder, time))]
    if len(roots) < 2:
        raise UserError(f"{folder} needs the subfolders before/ and after/. Make them, or give a table.")
    before, after = (files_by_name(root, list_files(root), root.name.casefold()) for root in roots)
    found = Pairs(images_are_masks=not with_model)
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
            found.pairs.append(Pair(name, f"pair {name}", shots, columns))
    if not before and not after:
        found.problems.append(f"{folder} holds no PNG, JPEG, BMP or TIFF images in before/ and after/.")
    return found


def _from_table(path: Path, with_model: bool) -> Pairs:
    table = read_table(path, ["id", *TIMES])
    has_masks = any(f"{time}_mask" in table.headers for time in TIMES)
    found = Pairs(images_are_masks=not (with_model or has_masks))
    carried = {key: header for key, header in table.headers.items() if key not in ("id", *TIMES, *OPTIONAL)}
    # Carried through unread, a misnamed pixel size would change the result without a word.
    found.problems += [
        f"{path}: the column '{header}' would not be used. Rename it '{known}'."
        for key, header in carried.items()
        for known in OPTIONAL
        if _words(key) == _words(known)
    ]
    needed = ["id", *TIMES, *(f"{time}_mask" for time in TIMES if has_masks and not with_model)]
    first_rows: dict[str, int] = {}
    for row in table.rows:
        where = table.where(row)
        found.problems += [
            f"{where}: {key} is blank. Fill it in{' or give a MODEL' * key.endswith('mask')}."
            for key in needed
            if not row[key]
        ]
        if row["id"] and (first := first_rows.setdefault(row["id"], row.number)) != row.number:
            found.problems.append(f"{where}: the id '{row['id']}' is also in row {first}. Make ids unique.")
        found.problems += _pixel_size_problems(where, row)
        if all(row[time] for time in TIMES):
            shots = [_shot(table, row, time) for time in TIMES]
            columns = {header: row[key] for key, header in carried.items()}
            own = all(row[f"{time}_um_per_px"] for time in TIMES)
            found.pairs.append(Pair(row["id"], where, shots, columns, own))
    return found


def _shot(table: Table, row: Row, time: str) -> Shot:
    mask, zona = (table.locate(cell) if cell else None for cell in (row[f"{time}_mask"], row[f"{time}_zona"]))
    scale = parse_number(row[f"{time}_um_per_px"] or row["um_per_px"])
    return Shot(row[time], table.locate(row[time]), scale, mask, zona)


def _words(key: str) -> set[str]:
    """A column's meaning, whatever its word order and spelling of units."""
    key = re.sub(r"μm|micron|micromet(er|re)|size|scale", "um", key.replace("pixel", "px"))
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", key)} - {"per"}


def _pixel_size_problems(where: str, row: Row) -> list[str]:
    keys = [key for key in OPTIONAL if key.endswith("um_per_px")]
    if problems := [problem for key in keys for problem in pixel_size_problem(where, key, row[key])]:
        return problems
    common, before, after = (parse_number(row[key]) for key in keys)
    if (before is None) != (after is None):
        return [f"{where}: only one of before_um_per_px and after_um_per_px is given. Give both or neither."]
    if common and before and not common == before == after:
        return [f"{where}: um_per_px contradicts before_um_per_px or after_um_per_px. Leave it blank."]
    return []


def _file_problems(pair: Pair) -> Iterator[str]:
    sizes = []
    for shot in pair.shots:
        try:
            with open_image(shot.path) as image:
                sizes.append(image.size)
        except UserError as error:
            yield from error.problems
        for path in (shot.mask, shot.zona):
            if path and not path.exists():
                yield f"{path} does not exist. Check its name and folder."
    if _same_file(pair):
        yield f"before and after are the same file, {pair.shots[0].path}. Correct one."
    # Sorted, because a frame turned on its side keeps its scale.
    if len(sizes) == 2 and sorted(sizes[0]) != sorted(sizes[1]) and not pair.own_pixel_sizes:
        yield (
            "before is {}×{} and after is {}×{}, so their pixels may differ in size. ".format(
                *sizes[0], *sizes[1]
            )
            + "Give before_um_per_px and after_um_per_px in a table (equal, if one image was only cropped)"
            + ("; one um_per_px does not say which image it is for." if pair.shots[0].um_per_px else ".")
        )


def _same_file(pair: Pair) -> bool:
    return pair.shots[0].path.resolve() == pair.shots[1].path.resolve()


def _same_picture(first: np.ndarray, second: np.ndarray) -> bool:
    """Two empty masks are no copies. The totals spare nearly every pair the slower fingerprint."""
    total = cv2.sumElems(first)
    return any(total) and total == cv2.sumElems(second) and fingerprint(first) == fingerprint(second)


def _same_mask(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second) and bool(first.any())
