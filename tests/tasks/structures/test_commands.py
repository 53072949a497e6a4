import json

import cv2
import numpy as np
import pytest

import imaging
from imaging.data.images import read_stored, write_png
from imaging.data.masks import read_instances
from imaging.data.synthetic import write_structures
from imaging.inference.spec import ModelSpec

NAMES = ["zona", "te", "icm", "blastocoel", "cells"]
TINY = [
    "task=structures",
    f"task.structures=[{','.join(NAMES)}]",
    "model.pretrained=false",
    "model.backbone=test_resnet",
    "model.decoder=[16,16]",
    "model.size=32",
    "model.test_views=1",
    "augment.views=1",
]
BRIEF = [*TINY, "trainer.epochs=1", "task.max_size=32"]


def write(folder, count, seed=0):
    return write_structures(folder, count, seed, size=64, stages=(2, 4))


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("structures"), 24)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return write(tmp_path_factory.mktemp("other"), 4, seed=1)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    words = ["trainer.epochs=14", "augment.views=3", "task.max_size=32", "optim.lr=2e-2"]
    return imaging.train(data, *TINY[:-1], *words, out=tmp_path_factory.mktemp("run"))


def test_it_learns_structures_that_only_some_images_have(run):
    scores = {name: each["dice"]["value"] for name, each in metrics(run)["structures"].items()}
    assert min(scores[name] for name in ("zona", "te", "blastocoel", "cells")) > 0.5


def test_predictions_have_areas_and_outlines_that_train_again(run, other, rows, tmp_path):
    out = imaging.predict(run, other, rois=True, um_per_px=2, out=tmp_path)
    for row in rows(out / "predictions.csv"):
        labels = read_stored(out / row["mask"]).values[0]
        areas = np.bincount(labels.ravel(), minlength=6)[1:]
        assert [int(row[f"{name}_area_px"]) for name in NAMES] == areas.tolist()
        assert float(row["zona_area_um2"]) == 4 * areas[0] > 0
        outlines = read_instances(out / row["roi"], labels.shape)
        numbers = np.array([0, *(NAMES.index(name) + 1 for name in outlines.names)])
        assert np.array_equal(numbers[outlines.label_image()], labels)
        measured = {
            each["structure"]: each for each in rows(out / "objects.csv") if each["image"] == row["image"]
        }
        assert list(measured) == ["whole object", *np.array(NAMES)[areas > 0]]
        assert measured["zona"]["area_um2"] == row["zona_area_um2"]
        assert measured["whole object"]["area_px"] == row["area_px"]
    again = imaging.evaluate(run, out / "corrections.csv", out=tmp_path / "again")
    assert metrics(again)["dice"]["value"] == 1


def test_an_export_is_checked_and_scores_the_same(run, other, tmp_path):
    exported = imaging.export(run, tmp_path / "model.onnx", check=[other])
    first, second = (imaging.evaluate(model, other, out=tmp_path / model.stem) for model in (run, exported))
    assert metrics(second)["dice"]["value"] == pytest.approx(metrics(first)["dice"]["value"], abs=1e-3)


def test_a_nested_sweep_is_compared_and_joined(data, other, rows, tmp_path):
    sweep = imaging.cv(
        data, *BRIEF, "split.folds=2", "optim.lr=1e-3,2e-2", multirun=True, out=tmp_path / "sweep"
    )
    assert len(rows(sweep / "predictions.csv")) == 24
    trials = [row for trial in sweep.glob("trials/*") for row in rows(trial / "objects.csv")]
    assert all(row in trials for row in rows(sweep / "objects.csv"))
    compared = imaging.compare(sweep, out=tmp_path / "compared")
    assert "Dice, icm" in (compared / "report.html").read_text(encoding="utf-8")
    joined = imaging.ensemble(sweep, out=tmp_path / "joined")
    member = ModelSpec.read(folder := joined / "model/members/1")
    member.calibration["size"] = 64  # as another fold's masks might have chosen
    member.write(folder)
    assert imaging.open_model(joined).predict(np.zeros((50, 70), np.uint8)).network_px == 64


def test_test_masks_choose_nothing(edited, tmp_path):
    data, specs = write(tmp_path / "data", 16), []
    table = edited(data, lambda index, row: row | {"split": "test" if index < 4 else "train"})
    for name in ("before", "after"):
        words = [*TINY, "trainer.epochs=1", "task.max_size=96"]
        specs.append(ModelSpec.read(imaging.train(table, *words, out=tmp_path / name) / "model"))
        for path in sorted(data.parent.glob("masks/*"))[:4]:
            write_png(path, cv2.rectangle(np.zeros((64, 64), np.uint8), (2, 20), (61, 40), 1))
    assert specs[0].calibration == specs[1].calibration
    assert specs[0].calibration["size"] == 64


@pytest.mark.parametrize(
    "word", ["model.locate=false", "+transform._target_=torchvision.transforms.v2.RandomVerticalFlip"]
)
def test_an_empty_frame_and_ignored_pixels_train_in_colour(word, tmp_path):
    data = write(tmp_path / "data", 16)
    write_png(data.parent / "masks/embryo_0000.png", np.zeros((64, 64), np.uint8))
    for path in sorted(data.parent.glob("masks/*"))[1:]:
        write_png(path, cv2.circle(read_stored(path).values[0].copy(), (32, 32), 5, 255, -1))
    run = imaging.train(
        data, *BRIEF, word, "model.colour=true", "model.normalise=contrast", out=tmp_path / "run"
    )
    assert "labelled 255 are left out" in " ".join(metrics(run)["notes"])
    assert list(metrics(run)["structures"]) == NAMES


def test_check_counts_the_structures_and_names_one_that_no_mask_has(data):
    assert "zona in 24, te in 12" in imaging.check(data, *TINY)
    with pytest.raises(imaging.UserError, match="No mask shows 'debris'"):
        imaging.check(data, "task=structures", "task.structures=[a,b,c,d,e,debris]")
