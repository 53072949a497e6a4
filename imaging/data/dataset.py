"""Lists the images of a table or a folder, with what is said about each."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.finder import FileFinder
from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import image_info, read_image, resolve_pixel_size
from imaging.data.options import Columns, DataOptions
from imaging.data.patients import NO_GROUPS, Grouping, find_groups
from imaging.data.rois import ROI_SUFFIXES
from imaging.data.tables import Table, column_key, parse_number, read_table
from imaging.errors import UserError, some

MASK_SUFFIXES = IMAGE_SUFFIXES | ROI_SUFFIXES
GROUP_COLUMNS = ("group", "patient", "group_id", "patient_id")
DEFAULT_OPTIONS = DataOptions()
SPLIT_NAMES = {name: name for name in ("train", "val", "test")} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


@dataclass
class Sample:
    """One image. `sample["label"]` gives a cell of its row, or "" if there is no such column."""

    name: str  # as the user wrote it
    path: Path
    where: str  # for messages
    cells: dict[str, str] = field(default_factory=dict)  # by `column_key`, and chosen columns by their role
    columns: dict[str, str] = field(default_factory=dict)  # by the header as written, to carry through
    masks: dict[str, Path] = field(default_factory=dict)  # by observer
    channel: str | None = None
    given_um_per_px: float | None = None  # by the table or the options

    def __getitem__(self, key: str) -> str:
        return self.cells.get(key, "")

    def read(self) -> np.ndarray:
        """Return the 8-bit pixels, shape (height, width) or (height, width, 3)."""
        return read_image(self.path, self.channel)

    def locate(self, problem: str) -> str:
        """Return a problem with one of this sample's files, with the table's row before it."""
        return problem if problem.startswith(self.where) else f"{self.where}: {problem}"

    @cached_property
    def um_per_px(self) -> float | None:
        """The pixel size that was given, or else the one that the file states."""
        return resolve_pixel_size(self.path, self.given_um_per_px)


@dataclass
class Dataset:
    """The samples of a source, with what is wrong or worth saying about them."""

    source: Path
    samples: list[Sample]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    file_notes: list[str] = field(default_factory=list)  # these name files, so they stay out of model cards
    headers: dict[str, str] = field(default_factory=dict)  # `column_key` to the header as written
    chosen: Columns = field(default_factory=Columns)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[index]

    def has(self, *columns: str) -> bool:
        """Return whether the samples have any of these cells."""
        return any(column in sample.cells for sample in self.samples[:1] for column in columns)

    @property
    def targets(self) -> list[str]:
        """The keys of the columns that were chosen as labels. A single one is also the cell `label`."""
        return list(map(column_key, _names(self.chosen.label)))

    @cached_property
    def grouping(self) -> Grouping:
        """The patients of the samples."""
        keys = dict.fromkeys(key for sample in self.samples for key in sample.cells)
        group = column_key(self.chosen.group or "")
        return find_groups(
            [self.headers.get(key, key) for key in keys if key not in self.targets],
            lambda header: [sample[key] for key in [column_key(header)] for sample in self.samples],
            len(self.samples),
            self.headers.get(group, group),
        )

    @property
    def group_columns(self) -> list[str]:
        """The keys of the columns that group the samples. Empty if splits are by image."""
        return list(map(column_key, self.grouping.columns))

    @property
    def used_columns(self) -> set[str]:
        """The keys of the columns that have a role, and so are not subgroups."""
        roles = [*_names(self.chosen.label or "label"), *_mask_columns(self.headers, self.chosen)]
        return {*map(column_key, [*roles, *_names(self.chosen.fold)]), *self.group_columns} - {"fold"}


def read_dataset(source: Path, options: DataOptions = DEFAULT_OPTIONS) -> Dataset:
    """Read a table, a folder of class folders, or a folder with `images/` beside `masks/`.

    Faults in single rows or files are left in `problems`, so that the caller can list them with its own.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    if not source.is_dir():
        dataset = _from_table(source, options)
    elif options.images or any(_names(value) for value in vars(options.columns).values()):
        raise UserError(f"{source} is a folder, but 'columns' and 'images' are for a table. Give the table.")
    elif (images := subfolder(source, "images")) and (masks := subfolder(source, "masks")):
        dataset = _from_images_and_masks(source, images, masks)
    else:
        dataset = _from_class_folders(source)
    if not dataset.samples:
        raise UserError(*dataset.problems or [_no_images(source, dataset.file_notes)])
    _apply_image_options(dataset, options)
    grouping = dataset.grouping
    dataset.notes += filter(None, [grouping.sentence])
    dataset.problems += [
        f"{dataset.samples[row].where}: '{grouping.columns[0]}' is blank. Fill it in, or remove the column."
        for row in grouping.unidentified
    ]
    return dataset


def read_inputs(inputs: Sequence[Path], options: DataOptions = DEFAULT_OPTIONS) -> Dataset:
    """Read the images to predict, from any mix of images, folders and tables. Raise on any problem."""
    if not inputs:
        raise UserError("Name at least one image, folder or table.")
    options = replace(options, columns=Columns(image=options.columns.image, group=options.columns.group))
    dataset = Dataset(inputs[0], [], chosen=options.columns)
    for source in inputs:
        if source.is_dir():
            part = _from_folder(source)
        elif source.suffix.lower() in IMAGE_SUFFIXES and source.exists():
            part = Dataset(source, [_file_sample(source)])
        else:
            part = _from_table(source, options)
        dataset.samples += part.samples
        dataset.problems += part.problems
        dataset.file_notes += part.file_notes
        dataset.headers |= part.headers
    _apply_image_options(dataset, options)
    if dataset.problems:
        raise UserError(*dataset.problems)
    return dataset


def subfolder(folder: Path, name: str) -> Path | None:
    """Return the subfolder of that name in any letter case, if there is one."""
    return next((path for path in folder.iterdir() if path.is_dir() and path.name.casefold() == name), None)


def files_by_name(folder: Path, files: Iterable[Path], endings: str = "") -> dict[str, list[Path]]:
    """Return files by their path in the folder, without case, extension or an ending such as `_mask`."""
    named = defaultdict(list)
    for path in files:
        name = path.relative_to(folder).with_suffix("").as_posix().casefold()
        named[re.sub(rf"(?<=.)[-_ /]({endings})$", "", name) if endings else name].append(path)
    return dict(named)


def pixel_size_problem(where: str, column: str, cell: str) -> list[str]:
    """Return the problem, if any, with a cell of a column that ends in `um_per_px` or `px_per_um`."""
    if not cell or 0 < _um_per_px(column, cell) < 1000:
        return []
    if column.endswith("px_per_um"):
        return [f"{where}: {column} is '{cell}'. Give pixels per micrometre, above 0.001."]
    return [f"{where}: {column} is '{cell}'. Give micrometres per pixel, above 0 and under 1000."]


def _um_per_px(column: str, cell: str) -> float:
    number = parse_number(cell) or 0
    return 1 / number if number and column.endswith("px_per_um") else number


def _apply_image_options(dataset: Dataset, options: DataOptions) -> None:
    """Give each sample its channel and pixel size, and list the sizes that contradict each other."""
    option = {} if options.um_per_px is None else {"the option um_per_px": str(options.um_per_px)}
    for name, value in option.items():
        if problems := pixel_size_problem(str(dataset.source), name, value):
            raise UserError(*problems)
    for sample in dataset.samples:
        sample.channel = None if options.channel is None else str(options.channel)
        stated = {key: sample[key] for key in ("um_per_px", "px_per_um") if sample[key]} | option
        problems = [each for item in stated.items() for each in pixel_size_problem(sample.where, *item)]
        sizes = [_um_per_px(*item) for item in stated.items()]
        if problems:
            dataset.problems += problems
        elif sizes and not math.isclose(min(sizes), max(sizes), rel_tol=0.01):
            values = " and ".join(f"{name} is {value}" for name, value in stated.items())
            dataset.problems.append(f"{sample.where}: {values}, which contradict each other. Keep one.")
        elif sizes:
            sample.given_um_per_px = sizes[0]
            dataset.problems += _contradictions_of_file(sample)


def _contradictions_of_file(sample: Sample) -> list[str]:
    try:
        image_info(sample.path)
    except UserError:
        return []  # named when the image is read
    try:
        resolve_pixel_size(sample.path, sample.given_um_per_px)
    except UserError as error:
        return list(map(sample.locate, error.problems))
    return []


def _file_sample(path: Path, **cells: str) -> Sample:
    return Sample(path.as_posix(), path, str(path), cells, dict(cells))


def _passed_over(paths: Sequence[Path], folder: Path) -> list[str]:
    return [passed_over_note(paths, folder)] if paths else []


def _no_images(folder: Path, notes: Sequence[str]) -> str:
    return " ".join([f"{folder} holds no PNG, JPEG, BMP, TIFF or other images that can be read.", *notes])


def _names(chosen: Any) -> list[str]:
    """Return the column names in a field of `Columns`."""
    if chosen is None or str(chosen).casefold() in ("", NO_GROUPS):
        return []
    return [str(chosen)] if isinstance(chosen, str | int | float) else list(map(str, chosen))


def _mask_columns(keys: Iterable[str], chosen: Columns) -> list[str]:
    usual = [key for key in keys if key == "mask" or key.startswith("mask_")]
    return list(map(column_key, _names(chosen.mask))) or usual


def _from_table(path: Path, options: DataOptions) -> Dataset:
    chosen = options.columns
    roles = {role: _names(value) for role, value in vars(chosen).items()} | {
        "image": [chosen.image or "image"]
    }
    remedies = {
        name: f"Name the right one with columns.{role}=NAME." for role in roles for name in roles[role]
    }
    table = read_table(path, remedies, remedies=remedies)
    image = column_key(roles["image"][0])
    dataset = Dataset(path, [], headers=table.headers, chosen=chosen)
    if options.images and not Path(options.images).is_dir():
        raise UserError(f"{options.images} is not a folder. Give the folder that holds the images.")
    files = {
        key: _find_files(dataset, table, key, _finder(table, key, options, masks=key != image))
        for key in [image, *_mask_columns(table.headers, chosen)]
    }
    images = files.pop(image)
    for row in table.rows:
        if not row[image]:
            dataset.problems.append(f"{table.where(row)}: the image is blank. Name it or remove the row.")
        elif row[image] in images:
            cells = {key: row[key] for key in table.headers}
            columns = {header: row[key] for key, header in table.headers.items() if key != image}
            masks = {
                key.removeprefix("mask_"): files[key][row[key]] for key in files if row[key] in files[key]
            }
            sample = Sample(row[image], images[row[image]], table.where(row), cells, columns, masks)
            _assign_roles(sample, dataset.targets, chosen.fold)
            dataset.samples.append(sample)
    return dataset


def _assign_roles(sample: Sample, targets: list[str], fold: str | None) -> None:
    """Put the chosen columns in the place of those with the usual names."""
    written = dict(sample.cells)
    if targets:
        for key in {"label", "grade"}.difference(targets):
            sample.cells.pop(key, None)
        if len(targets) == 1 and targets != ["grade"]:
            sample.cells["label"] = written[targets[0]]
    if fold and (key := column_key(fold)) != "fold":
        sample.cells.pop("fold", None)
        sample.columns = {
            f"input_{header}" if column_key(header) == "fold" else header: cell
            for header, cell in sample.columns.items()
        }
        if key != NO_GROUPS:
            sample.cells["fold"] = sample.columns["fold"] = written[key]


def _finder(table: Table, key: str, options: DataOptions, masks: bool) -> FileFinder:
    """Return a finder for a column. It searches subfolders only if none of the names is in place."""
    suffixes, home = MASK_SUFFIXES if masks else IMAGE_SUFFIXES, table.path.parent
    if options.images and not masks:
        return FileFinder(Path(options.images), suffixes, search=True)
    finders = [FileFinder(home, suffixes, search, masks) for search in (False, True)]
    if options.images:
        finders.append(FileFinder(Path(options.images).absolute().parent, suffixes, search=True, masks=True))
    names = [row[key] for row in table.rows if row[key]]
    return next((finder for finder in finders if any(map(finder.candidates, names))), finders[0])


def _find_files(dataset: Dataset, table: Table, key: str, finder: FileFinder) -> dict[str, Path]:
    """Return the file for each name in a column. A name that fits several is left out, as a problem."""
    rows = [row for row in table.rows if row[key]]
    files = {}
    for row in rows:
        try:
            files[row[key]] = finder.find(row[key])
        except UserError as error:
            dataset.problems.append(f"{table.where(row)}: {error}")
    if moved := [name for name, path in files.items() if path != finder.folder / name.replace("\\", "/")]:
        dataset.file_notes.append(
            f"Names in '{table.headers[key]}' that were matched to the only file that fits: {len(moved)}, "
            f"such as {moved[0]} to {files[moved[0]]}."
        )
    return files


def _from_folder(folder: Path) -> Dataset:
    """Every image at any depth, except in a `masks/` that stands beside an `images/`."""
    files, passed_over = scan_folder(folder)
    names = {path: path.relative_to(folder) for path in files}
    masks = {
        parent
        for parent in {parent for name in names.values() for parent in name.parents}
        if parent.name.casefold() == "masks" and subfolder(folder / parent.parent, "images")
    }
    samples = [_file_sample(path) for path in files if masks.isdisjoint(names[path].parents)]
    notes = _passed_over(passed_over, folder)
    if masks:
        homes = some(folder / each for each in sorted(masks))
        notes.append(f"Files taken for masks, and left out: {len(files) - len(samples)} in {homes}.")
    return Dataset(folder, samples, [] if samples else [_no_images(folder, notes)], file_notes=notes)


def _from_class_folders(folder: Path) -> Dataset:
    """One subfolder a class, perhaps under train/, val/ and test/."""
    files, passed_over = scan_folder(folder)
    parts = {path: path.relative_to(folder).parts for path in files}
    presplit = all(len(names) > 2 and names[0].casefold() in SPLIT_NAMES for names in parts.values())
    dataset = Dataset(folder, [])
    for path, names in parts.items():
        if presplit:
            dataset.samples.append(_file_sample(path, label=names[1], split=names[0]))
        elif len(names) > 1:
            dataset.samples.append(_file_sample(path, label=names[0]))
    if loose := [path.name for path, names in parts.items() if len(names) == 1]:
        dataset.problems.append(
            f"{folder}: {some(loose)} must be in a class's subfolder. Move them, or give a table of labels."
        )
    lists = [] if presplit else _split_by_lists(dataset)
    dataset.file_notes += _passed_over([path for path in passed_over if path.name not in lists], folder)
    return dataset


def _split_by_lists(dataset: Dataset) -> list[str]:
    """Take the split from files such as train.txt, of `path label` lines, and return their names."""
    lists = []
    sides: defaultdict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for path in sorted(dataset.source.glob("*.[tT][xX][tT]")):
        named = {SPLIT_NAMES.get(word) for word in re.findall("[a-z]+", path.stem.lower())} - {None}
        if len(named) == 1:
            lists.append(path.name)
            for line in path.read_text("utf-8-sig", "replace").splitlines():
                sides[tuple(re.split(r"[/\\]", re.sub(r"\s+\d+$", "", line.strip())))[-2:]] |= named
    found = [sides[sample.path.parts[-2:]] or sides[(sample.path.name,)] for sample in dataset.samples]
    if all(len(named) == 1 for named in found) and {"train"} in found:
        dataset.notes.append(f"The split is that of {some(lists)}.")
        for sample, named in zip(dataset.samples, found, strict=True):
            sample.cells["split"] = sample.columns["split"] = str(*named)
    elif lists:
        dataset.notes.append(
            f"The split is not taken from {some(lists)}: each image must be listed exactly once."
        )
    return lists


def _from_images_and_masks(folder: Path, images: Path, masks: Path) -> Dataset:
    image_files, mask_files = scan_folder(images).files, scan_folder(masks, MASK_SUFFIXES).files
    pictures = files_by_name(images, image_files)
    outlines = files_by_name(masks, mask_files, "mask|roi|roiset|segmentation")
    common_set = outlines.pop("roiset", [])
    unused = set().union(*scan_folder(folder)).difference(image_files, mask_files)
    dataset = Dataset(folder, [], file_notes=_passed_over(sorted(unused), folder))
    for name, paths in pictures.items():
        found = outlines.pop(name, common_set)
        if len(paths) > 1 or len(found) > 1:
            dataset.problems.append(f"{some(paths + found)} cannot be paired by name. Keep one of each.")
        sample = _file_sample(paths[0])
        sample.masks = {"mask": found[0]} if found else {}
        dataset.samples.append(sample)
    dataset.problems += [f"{paths[0]} has no image of that name in {images}." for paths in outlines.values()]
    return dataset
