import ntpath
import os
import tracemalloc

import numpy as np
import pytest

import imaging
from imaging.data.images import write_png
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


def test_a_shrunken_window_repeats_the_edge_of_the_image():
    pixels = np.random.default_rng(0).integers(0, 255, (5, 10), np.uint8)
    found = crop_resize(pixels.repeat(4, 0).repeat(4, 1), Window(-8, -12, 60, 60), 15)
    assert np.array_equal(found, np.pad(pixels, [(3, 7), (2, 3)], "edge"))
