import numpy as np
import pytest
import tifffile

from imaging.data.images import write_png
from imaging.data.rois import write_roi
from imaging.errors import UserError
from imaging.studies.expansion.pairs import read_pairs


def square(side, shape=(60, 80)):
    pixels = np.zeros(shape, np.uint8)
    pixels[5 : 5 + side, 9 : 9 + side] = 255
    return pixels


@pytest.fixture
def table(tmp_path):
    images = {"a": square(10), "b": square(20), "large": square(20, (120, 160)), "turned": square(20).T}
    for name, pixels in images.items():
        write_png(tmp_path / f"{name}.png", pixels)
    tags = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "half.tif", square(10), **tags)

    def read(text, with_model=False):
        (tmp_path / "pairs.csv").write_text(text, encoding="utf-8")
        return read_pairs(tmp_path / "pairs.csv", with_model)

    return read


def test_a_folder_is_paired_by_name(tmp_path):
    for name in ["1.1", "1.10", "FSH/A_before", "lone", "twice", "twice_before"]:
        write_png(tmp_path / "Before" / f"{name}.png", square(10))
    for name in ["0", "1.1", "1.10", "FSH/a_after", "twice"]:
        write_png(tmp_path / "after" / f"{name}.png", square(20))
    (tmp_path / "after" / "3.czi").touch()
    found = read_pairs(tmp_path, with_model=False)
    assert [path.name for path in found.passed_over] == ["3.czi"]
    assert [(pair.id, pair.shots[1].path.stem, pair.columns) for pair in found.pairs] == [
        ("1.1", "1.1", {}),
        ("1.10", "1.10", {}),
        ("FSH/A", "a_after", {"folder": "FSH"}),
    ]
    lone, twice, zero = found.problems
    assert f"lone.png has no partner of that name in {tmp_path / 'after'}" in lone
    assert "cannot be paired" in twice
    assert f"0.png has no partner of that name in {tmp_path / 'Before'}" in zero


@pytest.mark.parametrize(
    ("columns", "row", "problem"),
    [
        ("", "1,a.png,", "after is blank"),
        ("", "1,a.png,b.png\n1,a.png,b.png", "also in row 2"),
        ("", "1,a.png,gone.png", "gone.png does not exist"),
        ("", "1,a.png,./a.png", "same file"),
        ("", "1,a.png,large.png", "80×60 and after is 160×120"),
        (",um_per_px", "1,a.png,large.png,2", "one um_per_px does not say"),
        (",um_per_px", "1,a.png,b.png,0", "above 0"),
        (",after_um_per_px", "1,a.png,b.png,2", "only one of"),
        (",um_per_px,before_um_per_px,after_um_per_px", "1,a.png,b.png,2,2,3", "contradicts"),
        (",µm/pixel (after)", "1,a.png,b.png,2", "Rename it 'after_um_per_px'"),
        (",Pixels per micron after", "1,a.png,b.png,2", "Rename it 'after_px_per_um'"),
        (",px/µm", "1,a.png,b.png,2", "Rename it 'px_per_um'"),
        (",PixelSize (µm)", "1,a.png,b.png,2", "Rename it 'um_per_px'"),
        (",before_nm_per_px", "1,a.png,b.png,2", "Give µm per pixel as 'before_um_per_px'"),
        (",pixel size", "1,a.png,b.png,2", "Give µm per pixel"),
        (",px_per_um", "1,a.png,b.png,0", "pixels per micrometre"),
        (",px_per_um,um_per_px", "1,a.png,b.png,2,2", "contradicts"),
        ("", "1,half.tif,b.png", "before has 0.5 µm per pixel"),
        (",um_per_px", "1,half.tif,b.png,2", "states 0.5"),
        (",zoom before,zoom after", "1,a.png,b.png,4x,10x", "zoom before and zoom after differ"),
        (",before_roi", "1,a.png,b.png,a.roi", "Rename it 'before_mask'"),
        (",mask_before", "1,a.png,b.png,a.png", "Rename it 'before_mask'"),
        (",before_mask", "1,a.png,b.png,a.png", "after_mask is blank"),
        (",before_mask,after_mask", "1,a.png,b.png,a.png,a.png", "would give one outline"),
    ],
)
def test_problems_that_need_no_decoding(table, columns, row, problem):
    (only,) = table(f"id,before,after{columns}\n{row}\n").problems
    assert problem in only


def test_other_sizes_need_a_pixel_size_each_unless_only_turned(table):
    found = table(
        "id;before;after;before_um_per_px;after_um_per_px\n1;a.png;large.png;0,5;0,5\n2;a.png;turned.png"
    )
    assert not found.problems
    assert [shot.um_per_px for shot in found.pairs[0].shots] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("columns", "row", "sizes"),
    [
        (",before_px_per_um,after_px_per_um", "1,a.png,b.png,2,4", [0.5, 0.25]),
        (",px_per_um,um_per_px", "1,a.png,b.png,2,0.5", [0.5, 0.5]),
        (",after_um_per_px", "1,half.tif,large.png,2", [0.5, 2]),
        (",um_per_px", "1,HALF,B.PNG,0.5", [0.5, 0.5]),
        (",before_mask,after_mask,after_um_per_px", "1,a.png,b.png,half.tif,b.png,2", [0.5, 2]),
        (
            ",width_px,diameter_um,area (pixels),zoom_before,zoom_after",
            "1,a.png,b.png,1,2,3,4,4.0",
            [None, None],
        ),
    ],
)
def test_pixel_sizes_come_from_columns_and_files(table, columns, row, sizes):
    found = table(f"id,before,after{columns}\n{row}\n")
    assert not found.problems
    assert [shot.um_per_px for shot in found.pairs[0].shots] == sizes


def test_one_roi_set_cannot_serve_two_images_of_one_name(table, tmp_path):
    write_png(tmp_path / "later" / "a.png", square(20))
    (tmp_path / "RoiSet.zip").touch()
    (only,) = table(
        "id,before,after,before_mask,after_mask\n1,a.png,later/a.png,RoiSet.zip,RoiSet.zip"
    ).problems
    assert "would give one outline" in only


def test_copies_are_found_on_reading(table, tmp_path):
    for name in "xy":
        write_roi(tmp_path / f"{name}.roi", square(12) > 0)
    found = table(
        "id,before,after,before_mask,after_mask\n1,b.png,turned.png\n2,a.png,b.png,x.roi,y.roi", True
    )
    for pair, problem in zip(found.pairs, ["same picture", "same mask"], strict=True):
        with pytest.raises(UserError, match=problem):
            found.read(pair)
