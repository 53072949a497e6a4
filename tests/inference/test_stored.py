"""Models and runs of released formats, trained on drawn images. Add to these files; never remake them."""

import json
import re
from pathlib import Path

import pytest

import imaging
from imaging.data.images import read_image
from imaging.files import plain
from imaging.inference.spec import ModelSpec
from imaging.tasks.registry import BUILT_IN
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


@pytest.mark.parametrize("kind", BUILT_IN)
def test_format_2_predicts_as_it_did_and_its_runs_open(kind, tmp_path, rows):
    run = STORED.with_name("format-2") / kind
    (found,) = rows(imaging.predict(run, run / "image.png", out=tmp_path / "predict") / "predictions.csv")
    for column, expected in json.loads((run / "expected.json").read_bytes()).items():
        if re.fullmatch(r"[\d.]+", expected):
            assert float(found[column]) == pytest.approx(float(expected), rel=0.01, abs=1e-3), column
        else:
            assert found[column] == expected
    assert imaging.configure(config=run / "config.yaml").task.kind == kind
    assert len(rows(imaging.compare(run, out=tmp_path / "compare") / "leaderboard.csv")) == 1


@pytest.mark.parametrize("kind", BUILT_IN)
def test_the_fields_of_format_2_change_only_with_a_new_version(kind):
    folder = STORED.with_name("format-2") / kind / "model"
    assert plain(ModelSpec.read(folder).as_dict()) == json.loads((folder / "model.json").read_bytes())


def test_the_graphs_of_format_2_still_run_and_agree_with_torch():
    run = STORED.with_name("format-2") / "classification"
    quick, slow = (imaging.open_model(run, "cpu", graphs=graphs) for graphs in (True, False))
    assert "ONNX" in quick.device
    expected = slow.predict(run / "image.png").probabilities
    assert quick.predict(run / "image.png").probabilities == pytest.approx(expected, abs=1e-3)
