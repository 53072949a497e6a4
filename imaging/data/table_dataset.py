"""Reads a data set from a table with one row an image."""

from pathlib import Path

from imaging.data.annotations import ANNOTATION_SUFFIXES
from imaging.data.finder import FileFinder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.options import DataOptions
from imaging.data.patients import NO_GROUPS
from imaging.data.samples import MASK_SUFFIXES, Dataset, Sample, column_names, mask_columns
from imaging.data.tables import Table, column_key, read_table
from imaging.errors import UserError


def read_table_dataset(path: Path, options: DataOptions) -> Dataset:
    """Return a sample for each row. Chosen columns become the cells `label` and `fold`."""
    chosen = options.columns
    roles = {role: column_names(value) for role, value in vars(chosen).items()} | {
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
        for key in [image, *mask_columns(table.headers, chosen)]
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
    if masks:  # last, since LabelMe's files often lie beside the masks that were made from them
        finders += [FileFinder(each.folder, ANNOTATION_SUFFIXES, each.search, masks) for each in finders]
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
