import shutil

import numpy as np
import pytest
import torch

import imaging
from imaging.cli.main import main
from imaging.data.images import read_image, write_png
from imaging.inference.store import load_pipeline
from imaging.studies.labelling import survey
from imaging.studies.labelling.selection import RIDGE, directions, fit_head, most_useful
from imaging.transforms.geometry import as_images


@pytest.fixture(scope="module")
def embedded(embryos, recipes, tmp_path_factory):
    home = tmp_path_factory.mktemp("embed")
    images = shutil.copytree(embryos.parent / "images", home / "a=b")
    shutil.copy(images / "embryo_0003.png", images / "z_copy.png")
    write_png(images / "z_empty.png", np.full((64, 64), 140, np.uint8))
    (images / "embryo_0001b.png").write_text("not a picture")
    assert main(["embed", str(images), *recipes["head"], "--out", str(home / "out")]) == 0
    return home / "out"


def test_the_features_are_those_that_the_trained_head_takes(embedded, classifier_run, few, rows, tmp_path):
    features, table = np.load(embedded / "embeddings.npy"), rows(embedded / "images.csv")
    assert len(features) == len(table) == 63 and features.dtype == np.float32
    pipeline = load_pipeline(classifier_run / "model")
    with torch.no_grad():
        crops, _ = pipeline.cropper(as_images([read_image(embedded / table[5]["image"])]))
        np.testing.assert_allclose(features[5], pipeline.features(crops)[0][0], atol=1e-4)
    stored = imaging.embed(few, model=classifier_run, out=tmp_path / "out")
    np.testing.assert_allclose(np.load(stored / "embeddings.npy")[4], features[5], atol=1e-4)
    assert "at least 10 different images" in (stored / "report.html").read_text("utf-8")


def test_copies_empty_and_unreadable_files_are_marked_and_not_among_the_first(embedded, rows):
    table = {row["image"].rpartition("/")[2]: row for row in rows(embedded / "images.csv")}
    assert table["z_copy.png"]["copy_of"].endswith("embryo_0003.png")
    assert table["z_empty.png"]["flag"] == "no embryo found"
    assert table["embryo_0001b.png"]["flag"].startswith("not read")
    assert np.isnan(np.load(embedded / "embeddings.npy")).any(1).nonzero()[0].tolist() == [2]
    first = [table[row["image"].rpartition("/")[2]] for row in rows(embedded / "first.csv")]
    assert [int(row["label_first"]) for row in first] == list(range(1, 51))
    assert not any(row["flag"] for row in first)


def test_the_first_images_stay_marked_as_chosen_when_all_are_labelled(embedded, rows, tmp_path):
    out = tmp_path / "labels.csv"
    with imaging.grading_session(embedded / "first.csv", "model.backbone=missing", out=out) as session:
        session.adviser.wait()
        assert "random, since the model failed" in session.adviser.failure
        while session.current:
            session.answer("1")
    assert sorted(row["selection"] for row in rows(out)) == sorted(
        row["selection"] for row in rows(embedded / "first.csv")
    )


@pytest.mark.parametrize(
    ("word", "stored", "message"),
    [("task=cumulus", False, "no features"), ("model=resnet18", True, "no effect beside")],
)
def test_settings_that_cannot_apply_are_refused(word, stored, message, few, classifier_run, tmp_path):
    with pytest.raises(imaging.UserError, match=message):
        imaging.embed(few, word, model=classifier_run if stored else None, out=tmp_path / "out")


def test_images_beyond_the_reference_get_their_cluster_and_outliers_are_found(monkeypatch):
    rng, kinds = np.random.default_rng(0), np.arange(300) % 2
    features = rng.normal(size=(300, 20)) + 8 * kinds[:, None]
    features[[7, 250]] += 30 * rng.normal(size=(2, 20))
    monkeypatch.setattr(survey, "REFERENCE", 40)
    found = survey.survey(features, np.arange(300))
    assert np.flatnonzero(found.outliers).tolist() == [7, 250]
    assert set(found.clusters[~found.outliers & (kinds == 0)]).isdisjoint(found.clusters[kinds == 1][10:100])


@pytest.mark.parametrize("count", [12, 60])
def test_the_head_is_ridge_regression(count):
    from sklearn.linear_model import Ridge

    vectors = directions(np.random.default_rng(0).normal(size=(count + 9, 20)))
    targets = np.eye(3)[np.arange(count) % 3]
    ridge = Ridge(RIDGE, fit_intercept=False).fit(vectors[:count], targets - 1 / 3)
    scores = ridge.predict(vectors[count + 1 :])
    classes, margins = fit_head(vectors[: count + 1], [*"abc" * (count // 3), ""], vectors[count + 1 :])
    assert classes.tolist() == ["abc"[k] for k in scores.argmax(1)]
    np.testing.assert_allclose(margins, np.diff(np.sort(scores))[:, -1])


def test_picks_cover_what_is_unseen_and_favour_doubt():
    kinds = np.arange(80) % 4
    vectors = directions(np.eye(4)[kinds].repeat(5, 1) + np.random.default_rng(0).normal(0, 0.1, (80, 20)))
    assert set(kinds[most_useful(vectors, vectors[:1], np.zeros(80), 3)]) == {1, 2, 3}
    assert kinds[most_useful(vectors, vectors[:0], 1.0 * (kinds != 2), 1)] == [2]
