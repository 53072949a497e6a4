"""Reads a data set from the layout of a folder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.samples import MASK_SUFFIXES, SPLIT_NAMES, Dataset, Sample
from imaging.errors import some


def read_image_folder(folder: Path) -> Dataset:
    """Return every image at any depth, except those in a `masks/` that stands beside an `images/`."""
    files, passed_over = scan_folder(folder)
    names = {path: path.relative_to(folder) for path in files}
    masks = {
        parent
        for parent in {parent for name in names.values() for parent in name.parents}
        if parent.name.casefold() == "masks" and subfolder(folder / parent.parent, "images")
    }
    samples = [file_sample(path) for path in files if masks.isdisjoint(names[path].parents)]
    notes = _passed_over(passed_over, folder)
    if masks:
        homes = some(folder / each for each in sorted(masks))
        notes.append(f"Files taken for masks, and left out: {len(files) - len(samples)} in {homes}.")
    return Dataset(folder, samples, [] if samples else [no_images_problem(folder, notes)], file_notes=notes)


def read_class_folders(folder: Path) -> Dataset:
    """Return images labelled by their subfolders, which may lie under train/, val/ and test/."""
    files, passed_over = scan_folder(folder)
    parts = {path: path.relative_to(folder).parts for path in files}
    presplit = all(len(names) > 2 and names[0].casefold() in SPLIT_NAMES for names in parts.values())
    dataset = Dataset(folder, [])
    for path, names in parts.items():
        if presplit:
            dataset.samples.append(file_sample(path, label=names[1], split=names[0]))
        elif len(names) > 1:
            dataset.samples.append(file_sample(path, label=names[0]))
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


def read_images_and_masks(folder: Path, images: Path, masks: Path) -> Dataset:
    """Return the images of one subfolder, each with the mask of its name in the other."""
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
        sample = file_sample(paths[0])
        sample.masks = {"mask": found[0]} if found else {}
        dataset.samples.append(sample)
    dataset.problems += [f"{paths[0]} has no image of that name in {images}." for paths in outlines.values()]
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


def file_sample(path: Path, **cells: str) -> Sample:
    """Return the sample of a file that no table lists."""
    return Sample(path.as_posix(), path, str(path), cells, dict(cells))


def no_images_problem(folder: Path, notes: Sequence[str]) -> str:
    """Return the message for a folder without images, with the notes on what it does hold."""
    return " ".join([f"{folder} holds no PNG, JPEG, BMP, TIFF or other images that can be read.", *notes])


def _passed_over(paths: Sequence[Path], folder: Path) -> list[str]:
    return [passed_over_note(paths, folder)] if paths else []
