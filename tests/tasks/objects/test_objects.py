import json

import numpy as np
import pytest

import imaging
from imaging.data.instances import Instance, Instances
from imaging.data.synthetic import write_groups
from imaging.tasks.objects.metrics import Matches, match_objects, object_metrics


def boxes(*places, shape=(40, 60)):
    return [Instance("", top, left, np.ones((height, width), bool)) for left, top, width, height in places]


def labelled(*places):
    return Instances((40, 60), boxes(*places), []).label_image()


def test_objects_match_one_to_one_from_half_their_union():
    marked = Instances((40, 60), boxes((0, 0, 10, 10), (20, 0, 10, 10), (30, 0, 10, 10), (0, 20, 10, 10)), [])
    # Half of the first, the next two as one, under half of the last, and one that is not there.
    case = match_objects(labelled((0, 0, 10, 5), (20, 0, 20, 10), (0, 20, 10, 4), (50, 30, 5, 5)), marked)
    assert case == Matches(4, 4, [pytest.approx(2 / 3)] * 2)


def test_what_is_found_in_an_ignored_region_is_not_counted():
    marked = Instances((40, 60), boxes((0, 0, 10, 10)), boxes((0, 0, 40, 20)))
    assert match_objects(labelled((0, 0, 10, 10), (20, 5, 10, 10), (45, 5, 5, 5)), marked) == Matches(
        2, 1, [1]
    )
    assert match_objects(labelled(), Instances((40, 60), [], [])).columns()["f1"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_are_those_of_comparing_every_pair_of_masks(seed):
    rng, cases, pairs, counts = np.random.default_rng(seed), [], [], []
    for _ in range(8):
        places = [(x, y, *rng.integers(6, 12, 2)) for x in (3, 22, 41) for y in (3, 22)]
        true = labelled(*(place for place in places if rng.random() < 0.8))
        found = labelled(*(place + rng.integers(-2, 3, 4) for place in places if rng.random() < 0.8))
        ours, theirs = ([each == n for n in range(1, each.max() + 1)] for each in (found, true))
        pairs += [(a, b) for a in ours for b in theirs if 2 * (a & b).sum() >= (a | b).sum()]
        counts.append((len(ours), len(theirs)))
        cases.append(
            match_objects(found, Instances((40, 60), [Instance.of("", m) for m in theirs], [])).columns()
        )
    metrics = object_metrics(
        {key: np.array([case[key] for case in cases], float) for key in cases[0]}, np.arange(8)
    )
    expected = {
        "f1": 2 * len(pairs) / np.sum(counts),
        "precision": len(pairs) / np.sum(counts, 0)[0],
        "recall": len(pairs) / np.sum(counts, 0)[1],
        "matched_dice": np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]),
        "count_error": -np.diff(counts).mean(),
        "absolute_count_error": abs(np.diff(counts)).mean(),
    }
    assert {key: metrics[key]["value"] for key in expected} == pytest.approx(expected)
    assert metrics["f1"]["ci_low"] < expected["f1"] < metrics["f1"]["ci_high"]


def test_it_learns_from_label_images_and_then_from_its_own_rois(tmp_path, rows):
    words = ["task=objects", "model.backbone=test_resnet", "model.pretrained=false", "model.size=32"]
    words += ["model.decoder=[32,16,8]", "model.test_views=1", "augment.views=8"]
    run = imaging.train(
        write_groups(tmp_path / "data", 20), *words, "trainer.epochs=16", out=tmp_path / "run"
    )
    metrics, table = json.loads((run / "metrics.json").read_bytes()), rows(run / "predictions.csv")
    assert metrics["f1"]["value"] > 0.6
    assert len(rows(run / "objects.csv")) == sum(int(row["objects"]) for row in table)
    assert float(
        rows(imaging.compare(run, out=tmp_path / "compare") / "leaderboard.csv")[0]["f1"]
    ) == pytest.approx(metrics["f1"]["value"])
    out = imaging.predict(run, write_groups(tmp_path / "new", 3, seed=1), rois=True, out=tmp_path / "predict")
    scored = imaging.evaluate(run, out / "corrections.csv", tmp_path / "again")
    assert {(row["f1"], row["matched_dice"]) for row in rows(scored / "predictions.csv")} == {("1", "1")}


def test_several_masks_for_an_image_are_refused(tmp_path, edited):
    table = edited(write_groups(tmp_path / "data", 10), lambda _, row: row | {"mask_b": row["mask"]})
    with pytest.raises(imaging.UserError, match="several masks"):
        imaging.check(table, "task=objects")
