"""Reads a data set from a table or a folder."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from imaging.data.annotated_dataset import read_annotated_folder, read_coco_dataset
from imaging.data.annotations import ANNOTATION_SUFFIXES
from imaging.data.folder_dataset import (
    file_sample,
    files_by_name,
    no_images_problem,
    read_class_folders,
    read_image_folder,
    read_images_and_masks,
    subfolder,
)
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.images import image_info, resolve_pixel_size
from imaging.data.kromp import read_kromp
from imaging.data.options import Columns, DataOptions
from imaging.data.samples import MASK_SUFFIXES, SPLIT_NAMES, Dataset, Sample, column_names
from imaging.data.table_dataset import read_table_dataset
from imaging.data.tables import parse_number
from imaging.errors import UserError

__all__ = [
    "MASK_SUFFIXES",
    "SPLIT_NAMES",
    "Dataset",
    "Sample",
    "files_by_name",
    "pixel_size_problem",
    "read_dataset",
    "read_inputs",
    "subfolder",
]


DEFAULT_OPTIONS = DataOptions()


def read_dataset(source: Path, options: DataOptions = DEFAULT_OPTIONS) -> Dataset:
    """Read a table, a COCO file, or a folder: of classes, of `images/` and `masks/`, or with JSON outlines.

    Faults in single rows or files are left in `problems`, so that the caller can list them with its own.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist. Check the path.")
    if published := read_kromp(source, options):
        dataset = published
    elif not source.is_dir():
        dataset = _read_file(source, options)
    elif options.images or any(column_names(value) for value in vars(options.columns).values()):
        raise UserError(f"{source} is a folder, but 'columns' and 'images' are for a table. Give the table.")
    elif (images := subfolder(source, "images")) and (masks := subfolder(source, "masks")):
        dataset = read_images_and_masks(source, images, masks)
        if not any(sample.masks for sample in dataset):
            dataset = dataset if (outlined := read_annotated_folder(source)) is None else outlined
    elif (outlined := read_annotated_folder(source)) is not None:
        dataset = outlined
    else:
        dataset = read_class_folders(source)
    if not dataset.samples:
        raise UserError(*dataset.problems or [no_images_problem(source, dataset.file_notes)])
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
            part = read_image_folder(source)
        elif source.suffix.lower() in IMAGE_SUFFIXES and source.exists():
            part = Dataset(source, [file_sample(source)])
        else:
            part = _read_file(source, options)
        dataset.samples += part.samples
        dataset.problems += part.problems
        dataset.file_notes += part.file_notes
        dataset.headers |= part.headers
    _apply_image_options(dataset, options)
    if dataset.problems:
        raise UserError(*dataset.problems)
    return dataset


def _read_file(source: Path, options: DataOptions) -> Dataset:
    if source.suffix.lower() not in ANNOTATION_SUFFIXES:
        return read_table_dataset(source, options)
    if any(column_names(value) for value in vars(options.columns).values()):
        raise UserError(f"{source} has no columns. Give a table that names it in a 'mask' column.")
    return read_coco_dataset(source, options.images)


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
