import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import imaging
from imaging.data.images import read_image, to_grey
from imaging.data.masks import read_mask
from imaging.data.synthetic import draw_background, draw_complex
from imaging.tasks.segmentation.metrics import dice


def test_the_demo_learns_and_says_that_it_is_synthetic(demo):
    blastocyst, cumulus = (
        json.loads((demo / task / "evaluate/metrics.json").read_bytes()) for task in ("blastocyst", "cumulus")
    )
    assert blastocyst["fine"]["accuracy"]["value"] > 0.7
    assert cumulus["dice"]["value"] > 0.9
    reports = [path.read_text(encoding="utf-8") for path in demo.glob("*/*/report.html")]
    assert len(reports) == 6
    assert all("synthetic images" in report and 'src="http' not in report for report in reports)


@pytest.mark.parametrize(
    ("task", "table", "column"), [("blastocyst", "labels", "p_3"), ("cumulus", "masks", "area_px")]
)
def test_a_fresh_offline_process_predicts_what_training_reported(demo, task, table, column, tmp_path, rows):
    model = shutil.copytree(demo / task / "train/model", tmp_path / "moved")
    command = [sys.executable, "-m", "imaging", "predict", model, demo / task / f"data/{table}.csv"]
    subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)},
        check=True,
    )
    fresh = {row["image"]: row[column] for row in rows(tmp_path / "runs/predict/predictions.csv")}
    reported = rows(demo / task / "train/predictions.csv")
    assert [float(fresh[row["image"]]) for row in reported] == pytest.approx(
        [float(row[column]) for row in reported], abs=1e-5
    )


def test_one_bad_image_is_flagged_and_the_rest_are_written(classifier_run, embryos, tmp_path, rows):
    (tmp_path / "a=b.png").write_text("no")
    with pytest.raises(imaging.UserError, match=r"a=b\.png cannot be read"):
        imaging.predict(classifier_run, tmp_path / "a=b.png", embryos.parent / "images", out=tmp_path / "out")
    bad, *good = rows(tmp_path / "out/predictions.csv")
    assert (bad["fine"], bad["p_1"], bad["flag"][:8]) == ("", "", "not read")
    assert sum(bool(row["fine"]) for row in good) == 60


def test_evaluate_refuses_training_images_under_other_names(classifier_run, embryos, tmp_path):
    (tmp_path / "data/1").mkdir(parents=True)
    Image.fromarray(read_image(next(embryos.parent.glob("images/*")))[::-1]).save(tmp_path / "data/1/new.bmp")
    with pytest.raises(imaging.UserError, match="trained on 1 of the 1"):
        imaging.evaluate(classifier_run, tmp_path / "data", tmp_path / "out")


def test_focal_planes_make_one_prediction_without_the_empty_ones(demo, edited, tmp_path, rows):
    Image.new("L", (99, 99), 120).save(tmp_path / "empty.png")
    table = edited(
        demo / "blastocyst/new-data/labels.csv",
        lambda index, row: (
            index < 5
            and {"image": row["image"] if index < 3 else "empty.png", "Embryo": "007" if index < 4 else "7"}
        ),
    )
    out = imaging.predict(demo / "blastocyst/train", table, combine="embryo", out=tmp_path / "out")
    planes, (first, second) = rows(out / "predictions.csv"), rows(out / "combined.csv")
    assert float(first["p_2"]) == pytest.approx(np.mean([float(row["p_2"]) for row in planes[:3]]))
    assert (first["embryo"], first["planes"], second["coarse"], second["flag"]) == (
        "007",
        "3",
        "",
        "no embryo found",
    )


def test_flags_mark_an_empty_well_and_a_stranger_but_not_an_embryo_in_a_well(demo):
    model, rng = imaging.open_model(demo / "blastocyst/train"), np.random.default_rng(0)
    embryo = to_grey(read_image(demo / "blastocyst/new-data/images/embryo_0004.png"))
    full = np.pad(embryo, [(90, 218), (200, 108)], "edge")
    empty = rng.normal(150, 2, full.shape).astype(np.uint8)
    for well in (full, empty):
        cv2.circle(well, (250, 250), 240, 255, 12, cv2.LINE_AA)
    assert (model.predict(full).coarse, model.predict(full).flags) == ("blastocyst", [])
    assert "no embryo found" in model.predict(empty).flags
    chequers = np.kron(np.indices((20, 20)).sum(0) % 2 * 200, np.ones((9, 9))).astype(np.uint8)
    assert model.run([chequers])[0]["novelty"] > model.run([full])[0]["novelty"]


def test_explain_maps_each_class_and_keeps_classes_together(demo, tmp_path, rows):
    out = imaging.explain(
        demo / "blastocyst/train", demo / "blastocyst/new-data/labels.csv", maps=5, out=tmp_path
    )
    table = rows(out / "features.csv")
    assert sorted(row["fine"] for row in table if row["saliency"]) == list("12345")
    assert len(list(out.glob("saliency/*.png"))) == 5
    places = np.array([[float(row["tsne_1"]), float(row["tsne_2"])] for row in table])
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(1)[:, 1]
    assert (
        np.mean([row["label"] == table[other]["label"] for row, other in zip(table, nearest, strict=True)])
        > 0.6
    )


def test_predicted_outlines_can_be_trained_on_again(demo, edited, recipes, tmp_path, rows):
    table = edited(
        demo / "cumulus/new-data/masks.csv", lambda _, row: row | {"um_per_px": "0,5", "flag": "mine"}
    )
    out = imaging.predict(demo / "cumulus/train", table, out=tmp_path / "out", rois=True)
    for row in rows(out / "predictions.csv"):
        mask = read_image(out / row["mask"])
        assert set(np.unique(mask)) == {0, 255}
        assert np.array_equal(read_mask(out / row["roi"], mask.shape), mask > 0)
        assert float(row["area_um2"]) == np.count_nonzero(mask) / 4 == int(row["area_px"]) / 4
        assert row["input_flag"] == "mine"
    run = imaging.train(out / "corrections.csv", *recipes["cumulus"], out=tmp_path / "again")
    areas = {row["image"].rpartition("/")[2]: row["area_px"] for row in rows(out / "predictions.csv")}
    assert all(
        row["true_area_px"] == areas[row["image"].rpartition("/")[2]] for row in rows(run / "predictions.csv")
    )


def test_a_model_trained_on_thumbnails_works_on_full_frames_and_finds_nothing_in_empty_ones(demo):
    model = imaging.open_model(demo / "cumulus/train")
    image, mask = draw_complex(np.random.default_rng(1), (1944, 2592))
    assert dice(model.predict(image).mask, mask) > 0.9
    empty = [model.predict(draw_background(np.random.default_rng(seed), (192, 256))) for seed in range(10)]
    assert sum(result.area_px is None for result in empty) >= 9


def test_the_report_accounts_for_every_file(classifier_run, embryos, tmp_path, rows):
    for folder, image in zip("ab", sorted(embryos.parent.glob("images/*")), strict=False):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(image, tmp_path / "in" / folder / "well.png")
    Image.new("L", (99, 99), 120).save(tmp_path / "in/empty.png")
    (tmp_path / "in/torn.png").write_text("no")
    with pytest.raises(imaging.UserError, match="torn"):
        imaging.predict(classifier_run, tmp_path / "in", out=tmp_path / "out")
    empty = rows(tmp_path / "out/predictions.csv")[2]
    assert [empty[key] for key in ("fine", "coarse", "p_3", "flag")] == ["", "", "", "no embryo found"]
    report = (tmp_path / "out/report.html").read_text("utf-8")
    for words in ("2 images predicted", "torn.png", "a/well.png", "b/well.png", "an empty well", "morula"):
        assert words in report
    assert 'class="flagged"' in report

    (tmp_path / "in/torn.png").unlink()
    features = rows(imaging.explain(classifier_run, tmp_path / "in", out=tmp_path / "why") / "features.csv")
    assert [(bool(row["fine"]), bool(row["saliency"])) for row in features] == [(1, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("Patient ID", {"Patient ID": "77"}, "names the patient"),
        ("cow", {"cow": "77"}, "names the donor"),
        ("embryo", {"embryo": "11", "patient": "AB"}, "differ in 'patient'"),
        ("group", {"group": "11", "label": "35"}, "differ in 'label'"),
    ],
)
def test_different_embryos_are_never_combined(
    column, cells, message, classifier_run, embryos, edited, tmp_path
):
    table = edited(
        embryos,
        lambda n, row: n < 2 and {"image": row["image"]} | {key: each[n] for key, each in cells.items()},
    )
    with pytest.raises(imaging.UserError, match=message):
        imaging.predict(classifier_run, table, combine=column, out=tmp_path / "out")
