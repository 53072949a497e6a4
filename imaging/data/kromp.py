"""Reads the blastocyst data set of Kromp et al. (2023) as it is published."""

from collections import defaultdict
from pathlib import Path

from imaging.data.finder import FileFinder
from imaging.data.formats import IMAGE_SUFFIXES
from imaging.data.options import DataOptions
from imaging.data.patients import normalise_id
from imaging.data.samples import Dataset, Sample, column_names
from imaging.data.tables import read_table, whole_number_text
from imaging.errors import UserError, some

FILES = {"silver": "Gardner_train_silver.csv", "gold": "Gardner_test_gold_onlyGardnerScores.csv"}
GOLD_IMAGES = 300
TEST_ROLE = "kromp patient"  # a test image's cell: "new" or "shared". No column's key has a space
_LETTERS = {"0": "A", "1": "B", "2": "C", "3": ""}
_CODES = {"exp": {str(code): str(code + 1) for code in range(5)}, "icm": _LETTERS, "te": _LETTERS}
_NO_GRADE = ("", "NA", "ND")


def read_kromp(source: Path, options: DataOptions) -> Dataset | None:
    """Return the data set, or None if `source` is not its folder or one of its label files.

    The samples have the cells `expansion`, `icm`, `te`, `split` and `patient`. The gold file alone gives only
    the test images.
    """
    chosen = any(column_names(value) for value in vars(options.columns).values())
    if chosen or not (source.is_dir() or source.name.casefold() in map(str.casefold, FILES.values())):
        return None
    folder = source if source.is_dir() else source.parent
    finder = FileFinder(folder, ())
    files = {name: path for name, file in FILES.items() for path in finder.candidates(file)}
    if not files:
        return None
    if absent := [file for name, file in FILES.items() if name not in files]:
        raise UserError(f"{folder} has only one of Kromp's label files. Put {absent[0]} beside it.")
    dataset = Dataset(source, [])
    images = FileFinder(Path(options.images or folder), IMAGE_SUFFIXES, search=True)
    train, test = (_read_file(dataset, name, files[name], images) for name in FILES)
    if not any(sample.path.is_file() for sample in test):
        raise UserError(f"{images.folder} has none of Kromp's images. Name their folder with images=FOLDER.")
    trained = set(map(_patient, train))
    shared = [sample for sample in test if _patient(sample) in trained]
    for sample in test:
        sample.cells[TEST_ROLE] = "shared" if _patient(sample) in trained else "new"
    dataset.samples = test if source.samefile(files["gold"]) else train + test
    dataset.headers = {key: key for key in dataset.samples[0].columns}
    dataset.notes.append(
        "This is the split of Kromp et al. (2023), and a name's prefix is taken for the patient. "
        f"{len(set(map(_patient, shared)))} patients are on both sides, with {len(shared)} of the "
        f"{len(test)} test images, which may flatter every figure but those for new patients."
    )
    return dataset


def _read_file(dataset: Dataset, name: str, path: Path, images: FileFinder) -> list[Sample]:
    """Return a sample for each image of a label file. Where its rows disagree on a part, that is blank."""
    table, rows = read_table(path, ["image", *(f"{part}_{name}" for part in _CODES)]), defaultdict(list)
    for row in table.rows:
        rows[row["image"]].append(row)
    samples, split = [], "train" if name == "silver" else "test"
    for image, listed in rows.items():
        sample = Sample(image, images.find(image), table.where(listed[0]))
        for part, codes in _CODES.items():
            written = {whole_number_text(row[f"{part}_{name}"]).upper() for row in listed}
            if unknown := written - {*codes, *_NO_GRADE}:
                dataset.problems.append(
                    f"{sample.where}: '{min(unknown)}' is not a published code of {part.upper()}. "
                    "Download the file again."
                )
            grade = codes.get(min(written), "") if len(written) == 1 else ""
            sample.columns["expansion" if part == "exp" else part] = grade
        # The published split separates patients, so they are kept together only within each side.
        sample.columns |= {"split": split, "patient": f"{split} {_patient(sample)}"}
        sample.cells = dict(sample.columns)
        samples.append(sample)
    if repeats := [image for image, listed in rows.items() if len(listed) > 1]:
        dataset.file_notes.append(
            f"{path.name} lists {some(repeats)} more than once. Parts that differ are left blank."
        )
    return samples


def _patient(sample: Sample) -> str:
    return normalise_id(sample.name.partition("_")[0])
