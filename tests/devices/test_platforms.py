import ntpath
import os
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

import imaging
from imaging.cli.main import main
from imaging.data.images import write_png
from imaging.data.samples import Sample
from imaging.data.tables import write_table
from imaging.evaluation.pictures import Window, crop_resize
from imaging.runs import predict


@pytest.fixture
def perfect_segmenter(dark_finder, monkeypatch):
    monkeypatch.setattr(predict, "open_model", lambda *_: dark_finder)


def test_outlines_name_an_image_on_another_drive(perfect_segmenter, monkeypatch, rows, tmp_path):
    pixels = np.full((96, 96), 220, np.uint8)
    pixels[30:60, 30:60] = 30
    write_png(image := tmp_path / "a.png", pixels)
    relative = os.path.relpath

    def across_drives(path, start=None):
        return ntpath.relpath("D:/a.png", "C:/out") if path == image.resolve() else relative(path, start)

    monkeypatch.setattr(os.path, "relpath", across_drives)
    out = imaging.predict("model", image, out=tmp_path / "out", rois=True)
    assert rows(out / "corrections.csv") == [{"image": image.resolve().as_posix(), "mask": "rois/a.roi"}]


@pytest.mark.parametrize("shape", [(16, 20_000), (20_000, 16)])
def test_the_longest_strip_gets_a_row_in_little_memory(shape, perfect_segmenter, rows, tmp_path):
    write_png(tmp_path / "strip.png", np.full(shape, 220, np.uint8))
    tracemalloc.start()
    try:
        out = imaging.predict("model", tmp_path / "strip.png", out=tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [row["flag"] for row in rows(out / "predictions.csv")] == ["no complex found"]
    assert peak < 100e6  # the square around it has 400 million pixels


def test_an_image_too_large_for_the_memory_gets_a_flagged_row(perfect_segmenter, monkeypatch, rows, tmp_path):
    for name in "ab":
        write_png(tmp_path / f"images/{name}.png", np.full((32, 32), 220, np.uint8))
    read = Sample.read
    monkeypatch.setattr(Sample, "read", lambda each: np.empty(2**58) if each.path.stem == "a" else read(each))
    with pytest.raises(imaging.UserError, match=r"a\.png does not fit"):
        imaging.predict("model", tmp_path / "images", out=tmp_path / "out")
    assert [bool(row["mask"]) for row in rows(tmp_path / "out/predictions.csv")] == [False, True]


def test_an_export_that_runs_out_of_memory_says_so(monkeypatch):
    def full(*_):
        raise Exception("[ONNXRuntimeError] : 1 : FAIL : Failed to allocate memory for requested buffer")

    model = imaging.open_model(Path(__file__).parents[1] / "inference/format-1/segmenter.onnx")
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", full)
    with pytest.raises(imaging.UserError, match="memory with an image of 48×32"):
        model.predict(np.zeros((32, 48), np.uint8))


def test_any_command_that_runs_out_of_memory_says_so(monkeypatch, capsys):
    monkeypatch.setattr(imaging, "demo", lambda **_: cv2.resize(np.zeros((1, 1)), (2**28, 2**28)))
    assert main(["demo"]) == 2
    assert "imaging demo: out of memory" in capsys.readouterr().err


def test_a_table_that_excel_holds_open_stops_nothing(monkeypatch, rows, caplog, tmp_path):
    write_table(table := tmp_path / "history.csv", [{"epoch": 1}])
    replace = Path.replace

    def locked(source, target):
        if target == table:
            raise PermissionError(13, "The process cannot access the file")
        return replace(source, target)

    with monkeypatch.context() as windows:
        windows.setattr(Path, "replace", locked)
        write_table(table, [{"epoch": 2}])
    (beside,) = set(tmp_path.iterdir()) - {table}
    assert (rows(table), rows(beside)) == ([{"epoch": "1"}], [{"epoch": "2"}])
    assert beside.name in caplog.text
    write_table(table, [{"epoch": 3}])
    assert (list(tmp_path.iterdir()), rows(table)) == ([table], [{"epoch": "3"}])


def test_a_shrunken_window_repeats_the_edge_of_the_image():
    pixels = np.random.default_rng(0).integers(0, 255, (5, 10), np.uint8)
    found = crop_resize(pixels.repeat(4, 0).repeat(4, 1), Window(-8, -12, 60, 60), 15)
    assert np.array_equal(found, np.pad(pixels, [(3, 7), (2, 3)], "edge"))
