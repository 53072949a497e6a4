"""Reads a data set from a COCO file, or from a folder of images with outlines in JSON."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from imaging.data.annotations import ANNOTATION_SUFFIXES, Coco, open_annotations
from imaging.data.finder import FileFinder
from imaging.data.folder_dataset import file_sample, read_class_folders
from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.samples import SPLIT_NAMES, Dataset, Sample
from imaging.errors import UserError, some

AUGMENTED = re.compile(r"(.+)\.rf\.[0-9a-z]{20,}", re.IGNORECASE)  # Roboflow: the frame's name, then a hash
AUGMENTED_NOTE = (
    "Each group holds the copies that Roboflow made of one frame. If a patient or dish has several frames, "
    "the figures are too good: give a table with the columns image, mask and group."
)


def read_coco_dataset(path: Path, images: str | Path | None = None) -> Dataset:
    """Return a sample for each image that a COCO file lists. `images` is their folder, if not the file's."""
    coco = open_annotations(path)
    if not isinstance(coco, Coco):
        raise UserError(f"{path} is not a COCO file. For LabelMe or QuPath files, give their folder.")
    dataset = Dataset(path, [])
    _add_coco(dataset, coco, images)
    return _finish(dataset)


def read_annotated_folder(folder: Path) -> Dataset | None:
    """Return the images of a folder with their COCO, LabelMe or GeoJSON files, or None if it has none."""
    images, others = scan_folder(folder)
    sets: list[Coco] = []
    by_stem: defaultdict[str, list[Path]] = defaultdict(list)
    unreadable: list[str] = []
    for path in (path for path in others if path.suffix.lower() in ANNOTATION_SUFFIXES):
        try:
            if isinstance(parsed := open_annotations(path), Coco):
                sets.append(parsed)
            elif parsed:
                by_stem[path.stem.casefold()].append(path)
        except UserError as error:
            unreadable += error.problems
    dataset = Dataset(folder, [], unreadable)
    if any(name.casefold() in by_stem for path in images for name in (path.stem, path.name)):
        _add_pairs(dataset, images, by_stem)
    else:
        for coco in sets:
            _add_coco(dataset, coco, None)
    if not (dataset.samples or unreadable):
        return None
    classes = read_class_folders(folder)
    # `images` and `train` say where files are, and name no class.
    labels = {sample["label"].casefold() for sample in classes} - {"images", *SPLIT_NAMES}
    if not classes.problems and len(labels) > bool(dataset.samples):
        classes.file_notes = [*dataset.problems, *dataset.file_notes] or classes.file_notes
        masks = {sample.path: sample.masks for sample in dataset}
        for sample in classes:  # a classifier's folders, whose images also have outlines
            sample.masks = masks.get(sample.path, {})
        return _finish(classes)
    used = {path for sample in dataset for path in (sample.path, *sample.masks.values())}
    dataset.file_notes += filter(
        None, [passed_over_note([p for p in images + others if p not in used], folder)]
    )
    sides = [
        sample.path.relative_to(folder).parts[0] for sample in dataset if sample.path.is_relative_to(folder)
    ]
    named = {SPLIT_NAMES.get(side.casefold()) for side in sides}
    if len(sides) == len(dataset) and None not in named and len(named) > 1:
        for sample, side in zip(dataset, sides, strict=True):
            sample.cells["split"] = sample.columns["split"] = side
    return _finish(dataset)


def _add_coco(dataset: Dataset, coco: Coco, images: str | Path | None) -> None:
    home = coco.path.parent
    finders = [FileFinder(Path(images or home), IMAGE_SUFFIXES, search=True)]
    if not images and home.absolute().name.casefold() in ("annotations", "masks"):
        beside = home.parent if home.name else home.absolute().parent
        finders.append(FileFinder(beside, IMAGE_SUFFIXES, search=True))
    finder = next((each for each in finders if any(each.candidates(i.name) for i in coco.images)), finders[0])
    for entry in coco.images:
        try:
            path = finder.find(entry.name)
        except UserError as error:
            dataset.problems.append(f"{coco.path}: {error}")
        else:
            name = entry.name if dataset.source == coco.path else path.as_posix()
            dataset.samples.append(Sample(name, path, str(path), masks={"mask": coco.path}))
    if empty := [entry.name for entry in coco.images if not entry.annotations]:
        dataset.file_notes.append(
            f"Images with no outline in {coco.path}, taken as empty: {len(empty)} ({some(empty, 3)})."
        )


def _add_pairs(dataset: Dataset, images: list[Path], by_stem: dict[str, list[Path]]) -> None:
    """Pair each image with the file of its name. Of namesakes, the one that shares most folders wins."""
    nearest = {}
    for path in images:
        found = by_stem.get(path.stem.casefold()) or by_stem.get(path.name.casefold(), [])
        shared = [len(set(each.parent.parts) & set(path.parent.parts)) for each in found]
        nearest[path] = [each for each, count in zip(found, shared, strict=True) if count == max(shared)]
    users = Counter(each for found in nearest.values() for each in found)
    for path, found in nearest.items():
        dataset.samples.append(sample := file_sample(path))
        if len(found) == 1 and users[found[0]] == 1:
            sample.masks = {"mask": found[0]}
        elif found:
            dataset.problems.append(
                f"{path} cannot be paired with {some(found)}: other files have that name too. Give a table."
            )


def _finish(dataset: Dataset) -> Dataset:
    """Put the augmented copies of one frame in one group."""
    matches = [AUGMENTED.fullmatch(sample.path.stem) for sample in dataset]
    if any(matches):
        for sample, match in zip(dataset, matches, strict=True):
            frame = (
                re.sub(r"_(jpe?g|png|bmp|tiff?)$", "", match[1], flags=re.I) if match else sample.path.stem
            )
            sample.cells["group"] = sample.columns["group"] = frame
        dataset.notes.append(AUGMENTED_NOTE)
    return dataset
