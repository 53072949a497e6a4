"""Models and runs of released formats, trained on drawn images. Add to these files; never remake them."""

import json
from pathlib import Path

import pytest

import imaging
from imaging.data.images import read_image
from imaging.tasks.segmentation.metrics import dice

STORED = Path(__file__).parent / "format-1"


def test_the_classifier_predicts_as_it_did():
    result = imaging.open_model(STORED / "classifier").predict(STORED / "embryo.png")
    expected = json.loads((STORED / "embryo.json").read_bytes())
    assert result.probabilities == pytest.approx(expected.pop("probabilities"), abs=1e-3)
    assert {key: getattr(result, key) for key in expected} == expected


@pytest.mark.parametrize("name", ["segmenter", "segmenter.onnx"])
def test_the_segmenter_predicts_as_it_did(name):
    result = imaging.open_model(STORED / name).predict(STORED / "complex.png")
    assert result.area_px
    assert dice(result.mask, read_image(STORED / "complex-mask.png") > 0) > 0.999


def test_a_training_image_is_still_recognised(tmp_path):
    (table := tmp_path / "labels.csv").write_text(f"image,label\n{STORED / 'embryo.png'},5\n", "utf-8")
    with pytest.raises(imaging.UserError, match="was trained on 1 of"):
        imaging.evaluate(STORED / "classifier", table, tmp_path / "out")


@pytest.mark.parametrize(("name", "kind"), [("classifier", "classification"), ("segmenter", "segmentation")])
def test_the_runs_still_open(name, kind, tmp_path, rows):
    assert imaging.configure(config=STORED / name / "config.yaml").task.kind == kind
    assert len(rows(imaging.compare(STORED / name, out=tmp_path) / "leaderboard.csv")) == 1
