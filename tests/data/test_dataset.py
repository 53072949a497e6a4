import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import tifffile
from PIL import Image

from imaging.config.settings import SplitSettings
from imaging.data import tables
from imaging.data.dataset import read_dataset, read_inputs
from imaging.data.options import Columns, DataOptions
from imaging.data.splits import Splitter, given_split_problems, independent_units
from imaging.errors import UserError
from imaging.tasks.classification.hierarchy import Hierarchy


@pytest.fixture
def draw(tmp_path):
    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (16, 16)).save(tmp_path / name, "PNG")

    return write


@pytest.fixture
def read(tmp_path):
    def table(*lines, images=None, um_per_px=None, channel=None, **columns):
        (tmp_path / "t.csv").write_text("\n".join(lines), "utf-8")
        return read_dataset(tmp_path / "t.csv", DataOptions(Columns(**columns), images, channel, um_per_px))

    return table


def paths(dataset, root):
    return [sample.path.relative_to(root).as_posix() for sample in dataset.samples]


def folds(dataset):
    units = independent_units(dataset, np.arange(len(dataset.samples)))
    return Splitter(dataset, units * 0, units, SplitSettings(), 1).cross_validation()[:-1]


@pytest.mark.parametrize("header", ["patient", "PatientID", "MRN", "Cow no."])
def test_a_patient_is_in_one_fold_however_the_id_is_spelt(read, header):
    spellings = ["{}", "00{}", "{}.0"]
    dataset = read(f"image,{header}", *(f"{n}.png,{spellings[n % 3].format(n // 3)}" for n in range(30)))
    assert dataset.notes == [f"Rows are grouped by '{header}': 10 groups."]
    assert all(not set(fold.train // 3) & set(fold.test // 3) for fold in folds(dataset))


def test_columns_are_chosen_and_a_clinic_is_left_out_in_turn(read):
    rows = [f"{n}.png,x,{'ab'[n % 2]},m{n // 2},{['North', 'St. Ann', 'West'][n // 4]},1" for n in range(12)]
    rows[1], rows[5] = rows[1].replace("North", "NORTH."), rows[5].replace("St. Ann", "St_Ann")
    header = "File name,label,Stage,Mutter,Clinic,fold"
    dataset = read(
        "Title,,,,,", header, *rows, image="file name", label="Stage", group="Mutter", fold="clinic"
    )
    assert [sample["label"] for sample in dataset.samples] == list("ab" * 6)
    assert dataset.used_columns == {"stage", "mutter", "clinic"} and dataset.grouping.groups.max() == 5
    assert [(fold.name, fold.test[0], len(fold.test)) for fold in folds(dataset)] == [
        ("fold north", 0, 4),
        ("fold st. ann", 4, 4),
        ("fold west", 8, 4),
    ]
    assert (dataset.samples[0].columns["fold"], dataset.samples[0].columns["input_fold"]) == ("North", "1")
    several = read(header, *rows, image="File name", label=["Stage", "Clinic"], fold="none")
    assert several.targets == ["stage", "clinic"] and not several.has("label", "fold")
    crossed = read(header, *rows, image="File name", group="Stage", fold="Clinic")
    assert "'Clinic' separates Stage 'a'" in given_split_problems(crossed, np.arange(12))[0]
    with pytest.raises(
        UserError, match=r"are: File name, label, Stage, Mutter, Clinic, fold.*columns.image="
    ):
        read("Title,,,,,", header, *rows)


def test_a_file_is_found_where_only_one_fits(read, draw, tmp_path):
    draw("Images/A.PNG", "Images/b.1.png", "Images/c.png", "Images/c.jpg", "old/images/d.png")
    dataset = read("image", "images/a.png", "Images\\b.1", "Images/c", "images/d.png")
    assert paths(dataset, tmp_path) == ["Images/A.PNG", "Images/b.1.png", "images/d.png"]
    assert len(dataset.problems) == 1 and "row 4: Images/c could be any of" in dataset.problems[0]
    assert "only file that fits: 2" in dataset.file_notes[0]


def test_bare_names_beside_a_folder_of_images(read, draw, tmp_path):
    draw("photos/day 5/a.png", "photos/b.png", "masks/a.png", "masks/b.png", "run/a.png", "run/report.html")
    dataset = read("image,outline", "a.png,a.png", "b,b", mask="outline")
    assert paths(dataset, tmp_path) == ["photos/day 5/a.png", "photos/b.png"]
    assert dataset.samples[1].masks == {"outline": tmp_path / "masks/b.png"}
    draw("day3/a.png")
    assert "could be any of" in read("image", "a.png", "b").problems[0]
    assert paths(read("image", "a.png", images=tmp_path / "photos"), tmp_path) == ["photos/day 5/a.png"]


def test_nothing_in_a_folder_vanishes(draw, tmp_path):
    draw("p/images/1.png", "p/masks/1.png", "p/day2/1.png", "p/loose.png", "c/x/1.jfif", "c/y/2.czi")
    inputs = read_inputs([tmp_path / "p", tmp_path / "c"])
    assert paths(inputs, tmp_path) == ["p/day2/1.png", "p/images/1.png", "p/loose.png", "c/x/1.jfif"]
    assert "masks, and left out: 1" in inputs.file_notes[0] and "2.czi" in inputs.file_notes[1]
    (note,) = read_dataset(tmp_path / "p").file_notes
    assert note.startswith("2 files") and "loose.png" in note
    assert "2.czi" in read_dataset(tmp_path / "c").file_notes[0]
    with pytest.raises(UserError, match=r"holds no .*2\.czi"):
        read_inputs([tmp_path / "c/y"])


def test_pixel_sizes_come_from_the_table_the_option_or_the_file(read, draw, tmp_path):
    draw("plain.png")
    stated = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "half.tif", np.zeros((16, 16), np.uint8), **stated)
    dataset = read("image,px_per_um", "plain.png,4", "half.tif,", "half.tif,2", "plain.png,")
    assert [sample.um_per_px for sample in dataset.samples] == [0.25, 0.5, 0.5, None] and not dataset.problems
    assert read("image", "plain.png", um_per_px=3).samples[0].um_per_px == 3
    rows = ["half.tif,2,", "plain.png,2,2", "plain.png,,0", "missing.png,1,"]
    found = read("image,um_per_px,px_per_um", *rows).problems
    causes = ["states 0.5 µm", "contradict", "pixels per micrometre"]
    assert all(cause in problem for cause, problem in zip(causes, found, strict=True))
    assert "contradict" in read("image,um_per_px", "plain.png,1", um_per_px=3).problems[0]


def test_a_sample_reads_the_chosen_channel(read, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 16, 16), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(read("image", "a.tif", channel=2).samples[0].read(), pixels[1])


def test_a_label_that_contradicts_its_grade_is_named(read):
    classes = Hierarchy({"early": ["1", "2"], "late": ["5"]}, {"5": "4AA", "2": "M"})
    assert list(classes) == ["1", "2", "5"] and len(classes) == 3
    lines = ["image,label,grade", "a,1,4AA", "b,late,4AA", "c,early,M", "d,5,"]
    (problem,) = classes.read_labels(read(*lines).samples)[1]
    assert "row 2: the label '1' contradicts the grade '4AA'" in problem
    assert classes.read_labels(read(*lines[:4], label="grade").samples) == (["5", "5", "2"], [])
    assert classes.read_labels(read(*lines, label="label").samples) == (["1", "late", "early", "5"], [])


def test_empty_rows_do_not_count_towards_the_limit(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    book = openpyxl.Workbook()
    book.active.append(["image"])
    book.active.append(["a.png"])
    book.active["A500"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert len(read_dataset(tmp_path / "t.xlsx").samples) == 1
    assert len(read("image,label", "a.png,1", *[","] * 500).samples) == 1


def test_the_options_import_nothing_slow():
    code = "import sys, imaging.data.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
