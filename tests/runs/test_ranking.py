import json
from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import imaging
from imaging.config.settings import TaskSettings
from imaging.data.cohorts import find_cohorts
from imaging.data.dataset import read_dataset
from imaging.data.images import write_png
from imaging.evaluation.ranking import concordance, ranking_metrics
from imaging.tasks.classification.hierarchy import Hierarchy


def exact(values):
    return np.c_[values, values].astype(float)


def test_concordance_of_two_classes_is_the_auc():
    rng = np.random.default_rng(0)
    for _ in range(20):
        scores, truth = rng.integers(0, 4, 9) / 4, rng.permutation(9) < 4
        assert concordance(scores, exact(truth)) == pytest.approx(roc_auc_score(truth, scores))


def test_every_order_in_turn_scores_as_a_random_choice():
    patients = [(np.array(order), exact([2, 2, 1, 0])) for order in permutations(range(4))]
    patients += [(np.arange(3), exact([1, 1, 1])), (np.arange(2), np.array([[3, 5], [4, 4]]))]  # no choice
    metrics = ranking_metrics(patients, np.arange(26))
    assert metrics.pop("patients") == 24
    assert [each["value"] for each in metrics.values()] == pytest.approx([0.5, 0.5, 0.5, 0])


def test_equal_scores_gain_nothing_from_the_order_of_the_rows():
    metrics = ranking_metrics([(np.zeros(4), exact([1, 0, 0, 0]))] * 5, np.arange(5))
    assert (metrics["concordance"]["value"], metrics["top_is_best"]["value"]) == (0.5, 0.25)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({}, None),
        ({"positive": "b"}, [0, 1, 0]),
        ({"ordinal": True}, [1, 2, 3]),
        ({"ordinal": True, "positive": "a"}, [3, 2, 1]),
    ],
)
def test_the_order_of_classes(task, expected):
    scores = Hierarchy.of(TaskSettings(hierarchy={"a": [], "b": [], "c": []}, **task), []).class_scores
    assert expected == (scores if scores is None else scores.tolist())


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("PatientID", "007 7 8 8", {"007": [[0], [1]], "8": [[2], [3]]}),
        ("patient,Embryo no.", "a,1 a,1 a,2 b,1", {"a": [[0, 1], [2]], "b": [[3]]}),
        ("patient,cycle,embryo", "a,1,1 a,2,1 a,2, a,2,", {"a": [[0], [1], [2], [3]]}),
        ("group,focal_plane", "a,0 a,15 b,0 b,15", {"a": [[0, 1]], "b": [[2, 3]]}),
        ("patient,group,plane", "a,x,0 a,x,15 a,y,0 a,y,15", {"a": [[0, 1], [2, 3]]}),
        ("patient,plane", "a,0 a,15 a,0 a,15", {}),
    ],
)
def test_planes_and_repeat_shots_are_one_embryo(tmp_path, header, cells, expected):
    lines = [f"{number}.png,{row}" for number, row in enumerate(cells.split())]
    (tmp_path / "t.csv").write_text("\n".join([f"image,{header}", *lines]))
    assert find_cohorts(read_dataset(tmp_path / "t.csv")).embryos == expected


def test_cv_ranks_the_out_of_fold_predictions(classifier_run, rows):
    predicted = {row["image"]: row for row in rows(classifier_run / "predictions.csv")}
    patients = {}
    for row in rows(classifier_run / "ranking.csv"):
        own = predicted[row["image"]]
        assert float(row["score"]) == pytest.approx(sum(k * float(own[f"p_{k}"]) for k in range(1, 6)))
        assert row["group"] == own["group"]
        patients.setdefault(row["group"], []).append(
            (int(row["rank"]), float(row["score"]), int(own["label"]))
        )
    for embryos in patients.values():
        assert embryos == sorted(embryos) == sorted(embryos, key=lambda each: -each[1])
    hits = [each[0][2] == max(label for *_, label in each) for each in patients.values()]
    metrics = json.loads((classifier_run / "metrics.json").read_text())["ranking"]
    assert metrics["top_is_best"]["value"] == pytest.approx(np.mean(hits))
    assert "embryos in order" in (classifier_run / "report.html").read_text("utf-8")


def test_predict_joins_planes_marks_ties_and_leaves_out_an_empty_well(
    classifier_run, embryos, tmp_path, rows
):
    write_png(tmp_path / "empty.png", np.full((64, 64), 150, np.uint8))
    first, second, third = sorted((embryos.parent / "images").iterdir())[:3]
    lines = [f"{first},a,1", f"{second},a,1", f"{third},a,2", "empty.png,a,3", f"{first},b,1", f"{first},b,2"]
    (tmp_path / "t.csv").write_text("\n".join(["image,patient,embryo", *lines]), "utf-8")
    out = imaging.predict(classifier_run, tmp_path / "t.csv", out=tmp_path / "out")
    ranked = rows(out / "ranking.csv")
    assert sorted((row["embryo"], row["images"]) for row in ranked[:2]) == [("1", "2"), ("2", "1")]
    assert [(row["group"], row["rank"], row["near_tie"]) for row in ranked[2:]] == [("b", "1", "yes")] * 2
    assert "Not ranked" in (out / "report.html").read_text("utf-8")
