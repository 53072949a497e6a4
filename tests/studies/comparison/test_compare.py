import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

import imaging
from imaging import UserError
from imaging.data.tables import write_table
from imaging.evaluation.classification import level_metrics
from imaging.evaluation.intervals import Jackknife
from imaging.files import write_json
from imaging.studies.comparison import compare as workflow
from imaging.tasks.regression.decode import COLUMNS
from imaging.tasks.regression.metrics import regression_metrics

FINE, COARSE = ["a", "b", "c"], ["No", "Yes $_"]
MEMBERSHIP = np.array([[1, 0], [1, 0], [0, 1]])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


@pytest.fixture
def made(tmp_path):
    """Writes a classifier's run folder without training."""

    def write(name, seed=0, skill=1, images=range(24), method="training", **changes):
        images, names = np.array(images), changes.get("fine", FINE)
        truth, units = (
            (images + changes.get("shift", 0)) % changes.get("present", 3),
            images // changes.get("group_size", 4),
        )
        noise = np.random.default_rng([seed, skill]).dirichlet([1] * 3, 100)[images]
        fine = (noise + 0.15 * skill * np.eye(3)[truth]) / (1 + 0.15 * skill)
        coarse, coarse_truth = fine @ MEMBERSHIP, MEMBERSHIP[truth].argmax(1)
        exact = images > 0  # the first has only a coarse label
        rows = [
            {"image": f"{image}.png", "unit": unit, "patient": f"{'pP'[image % 2]}{unit}"}
            | {"true_class": names[true] if image else COARSE[true // 2], **changes.get("cells", {})}
            | {f"p_{name}": value for name, value in zip(names + COARSE, p, strict=True)}
            for image, unit, true, p in zip(images, units, truth, np.c_[fine, coarse], strict=True)
        ]
        write_table(tmp_path / name / "predictions.csv", rows)
        stored = {"task": changes.get("task", "toy"), "kind": "classification", "positive": COARSE[1]}
        stored |= {"method": method, "seconds": None if seed else 2.0}
        stored["coarse"] = level_metrics(coarse_truth, coarse, COARSE, units, True)
        stored["coarse"] |= stored["coarse"]["per_class"][COARSE[1]]
        stored["fine"] = level_metrics(truth[exact], fine[exact], names, units[exact], True)
        write_json(tmp_path / name / "metrics.json", stored)
        config = {"model": {"backbone": "net", "skill": skill, **changes.get("model", {})}, "seed": seed}
        config |= {"note": name, "trainer": {"workers": seed}}
        config["provenance"] = {"data_sha256": changes.get("data", "0")}
        (tmp_path / name / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return tmp_path / name

    return write


@pytest.fixture
def compared(tmp_path_factory, monkeypatch):
    """The content of metrics.json. The report is put together, but not drawn, which takes most time."""
    monkeypatch.setattr(workflow, "write_report", lambda *_: None)
    return lambda *runs, by=None: metrics(workflow.compare(*runs, out=tmp_path_factory.mktemp("out"), by=by))


def assert_as_the_runs_report(results):
    for entry in results["recipes"]:
        for key in entry["measures"].keys() - {"val_loss", "val_score", "seconds"}:
            own = [metrics(Path(run)) for run in entry["runs"]]
            expected = [reduce(getitem, key.split("."), each)["value"] for each in own]
            assert entry["measures"][key]["values"] == pytest.approx(expected, abs=1e-6), key


def test_a_cross_validated_sweep(embryos, recipes, rows, tmp_path):
    grid = ["split.folds=2", "trainer.val_rounds=1", "loss.l2=1,-1,30", "seed=0,1", "model.locate=false"]
    sweep = imaging.cv(embryos, *recipes["head"], *grid, multirun=True, out=tmp_path / "sweep")
    out = imaging.compare(sweep, sweep / "trials" / "1", out=tmp_path / "out")
    results, board = metrics(out), {row["recipe"]: row for row in rows(out / "leaderboard.csv")}
    assert {name: row["seeds"] for name, row in board.items()} == {"loss.l2=1.0": "2", "loss.l2=30.0": "2"}
    assert_as_the_runs_report(results)
    kept = [
        float(row["val_loss"])
        for trial in "12"
        for row in rows(sweep / "trials" / trial / "history.csv")
        if (row["model"], row["round"], row["kept"]) == ("model", "1", "1")
    ]
    assert float(board["loss.l2=1.0"]["val_loss"]) == pytest.approx(np.mean(kept))
    assert float(board["loss.l2=1.0"]["val_loss_se"]) == pytest.approx(stats.sem(kept))
    assert [each["why"].split()[0] for each in results["left_out"]] == ["Failed", "Failed", "The"]
    assert results["nested"][0]["value"] == metrics(sweep)["coarse"]["accuracy"]["value"]
    report = (out / "report.html").read_text("utf-8")
    for words in ("flattered", "Nested cross-validation", "Games-Howell", "Learning curves", "ROC curves"):
        assert words in report


def test_segmenters(complexes, recipes, compared, tmp_path):
    run = imaging.train(complexes, *recipes["cumulus"], "trainer.epochs=1", out=tmp_path / "run")
    bare = shutil.copytree(run, tmp_path / "bare")  # as evaluate leaves it for an exported model
    (bare / "history.csv").unlink()
    (bare / "config.yaml").unlink()
    results = compared(run, bare)
    assert_as_the_runs_report(results)
    assert results["ranked_by"] == "dice"
    assert results["tests"]["dice"]["differences"][0]["value"] == 0
    assert "undefined" in results["stability"]


def test_seeds_are_pooled_and_recipes_tested(made, compared):
    runs = [made(f"{skill}-{seed}", seed, skill) for skill in (0, 3) for seed in range(3)]
    results = compared(*runs)
    assert_as_the_runs_report(results)
    best, other = results["recipes"]
    assert (best["recipe"], best["seeds"], other["rank"]) == ("model.skill=3", [0, 1, 2], 2)
    assert best["measures"]["seconds"] == {"mean": 2, "se": None, "n": 1, "values": [2, None, None]}
    samples = [entry["measures"]["fine.accuracy"]["values"] for entry in (best, other)]
    (difference,) = results["tests"]["fine.accuracy"]["differences"]
    assert 0 < difference["ci_low"] < difference["value"] < difference["ci_high"]
    assert difference["tukey"]["p"] == pytest.approx(stats.ttest_ind(*samples).pvalue)
    assert results["stability"] == {"column": "patient", "patients": 6, "ordered_by": "expected class"}
    assert best["stability"]["kendalls_w"]["value"] > other["stability"]["kendalls_w"]["value"]
    assert compared(*reversed(runs)) == results


def test_a_level_with_one_class_does_not_rank(made, compared):
    results = compared(*(made(str(skill), skill=skill, present=2) for skill in (0, 6)))
    assert (results["ranked_by"], results["recipes"][0]["recipe"]) == ("fine.accuracy", "model.skill=6")
    assert not any(key.startswith("coarse") for key in results["recipes"][0]["measures"])


def test_ranking_by_another_measure(made, compared):
    runs = [made(str(skill), skill=skill) for skill in (0, 6)]
    for by, key in {"fine_log_loss": "fine.log_loss", "Macro AUC": "coarse.macro_auc"}.items():
        results = compared(*runs, by=by)
        assert (results["ranked_by"], results["recipes"][0]["recipe"]) == (key, "model.skill=6")
        assert next(iter(results["tests"])) == key
    with pytest.raises(UserError, match=r"no measure 'dice'.*coarse_balanced_accuracy"):
        compared(*runs, by="dice")


def test_a_repeated_run_or_seed_counts_once(made, compared):
    run = made("run")
    results = compared(run, run, made("again"))
    (entry,) = results["recipes"]
    assert (entry["seeds"], entry["measures"]["coarse.accuracy"]["se"]) == ([0], None)
    assert len(results["left_out"]) == 2
    assert results["corrected_for_picking"] is None


def test_validation_trials_are_scored_on_their_common_images(made, compared):
    first = made("first", method="validation", images=range(20))
    results = compared(first, made("second", skill=2, method="validation", images=range(8, 30)))
    assert (results["scored_on"], results["images"], results["units"]) == ("validation", 12, 3)
    alone = metrics(made("alone", images=range(8, 20)))["fine"]["log_loss"]["value"]
    entry = next(entry for entry in results["recipes"] if entry["runs"] == [str(first)])
    assert entry["measures"]["fine.log_loss"]["mean"] == pytest.approx(alone)
    assert "not for reporting" in results["notes"][0]
    assert results["corrected_for_picking"] is None
    with pytest.raises(UserError, match="no validation image in common"):
        compared(first, made("third", skill=3, method="validation", images=range(30, 40)))


def test_images_that_a_model_chose_are_not_compared(made, compared, rows):
    runs, drawn = [made("a"), made("b", skill=2)], range(0, 24, 2)
    shares = [made("c", images=drawn), made("d", skill=2, images=drawn)]
    for run, share in zip(runs, shares, strict=True):
        write_json(run / "metrics.json", metrics(run) | {"random_share": metrics(share)})
        marked = [
            row | {"selection": "random" if index in drawn else "chosen"}
            for index, row in enumerate(rows(run / "predictions.csv"))
        ]
        write_table(run / "predictions.csv", marked)
    results, alone = compared(*runs), compared(*shares)
    assert results["images"] == 12 and results["tests"] == alone["tests"]
    assert [each["measures"] for each in results["recipes"]] == [
        each["measures"] for each in alone["recipes"]
    ]
    assert "chose 12 of the 24" in results["notes"][0] and results["notes"][1:] == alone["notes"]


def test_a_setting_that_an_earlier_release_lacked_has_its_default(made, compared):
    runs = made("old"), made("new", seed=1, model={"span": 1}), made("other", model={"span": 2})
    seeds = {entry["recipe"]: entry["seeds"] for entry in compared(*runs)["recipes"]}
    assert seeds == {"model.span=1": [0, 1], "model.span=2": [0]}


def test_large_values_rounded_in_the_table_are_no_damage(compared, tmp_path):
    truth, units = np.random.default_rng(0).uniform(1e7, 2e7, 20), np.arange(20)
    predicted = 0.999 * truth[:, None] + [0, -1e6, 1e6]
    rows = [
        {"image": unit, "unit": unit, "true_value": value} | dict(zip(COLUMNS, each, strict=True))
        for unit, value, each in zip(units, truth, predicted, strict=True)
    ]
    write_table(tmp_path / "predictions.csv", rows)
    about = {"task": "regression", "kind": "regression", "method": "training", "quantity": "area"}
    write_json(tmp_path / "metrics.json", about | regression_metrics(Jackknife(units), truth, predicted))
    assert compared(tmp_path)["recipes"][0]["measures"]["mae"]["mean"] == pytest.approx(truth.mean() / 1000)


def test_names_stay_brief_and_stay_text(made, tmp_path):
    odd = {"backbone": r"<b>$\x$", "a": 1, "b": 1, "c": 1}
    out = imaging.compare(made("1"), made("2", skill=2), made("3", model=odd), out=tmp_path / "out")
    assert {entry["recipe"] for entry in metrics(out)["recipes"]} == {
        r"model.backbone=<b>$\x$",
        "model.backbone=net model.skill=1",
        "model.backbone=net model.skill=2",
    }
    assert "<b>" not in (out / "report.html").read_text("utf-8")


def test_many_recipes_are_set_against_the_leader_only(made, compared):
    results = compared(*(made(str(skill), skill=skill) for skill in range(13)))
    differences = results["tests"]["coarse.accuracy"]["differences"]
    assert [each["first"] for each in differences] == [results["recipes"][0]["recipe"]] * 12
    assert [entry["rank"] for entry in results["recipes"][:2]] == [1, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"images": range(23)}, "different images: only one of them has 23.png"),
        ({"shift": 1}, "different labels"),
        ({"fine": ["a", "b", "z"]}, "different classes"),
        ({"task": "other"}, "different tasks"),
        ({"group_size": 2}, "different groups"),
        ({"method": "validation"}, "cannot stand beside test figures"),
    ],
)
def test_runs_that_do_not_match_are_refused(made, tmp_path, changes, cause):
    with pytest.raises(UserError, match=f"left and .*right.*{cause}"):
        imaging.compare(made("left"), made("right", **changes), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_fingerprints_settle_whether_the_pictures_are_the_same(made, compared):
    first = made("first", cells={"fingerprint": "x"})
    results = compared(first, made("more data", data="1", cells={"fingerprint": "x"}))
    assert {entry["recipe"] for entry in results["recipes"]} == {"training_data=0", "training_data=1"}
    with pytest.raises(UserError, match="different pictures under the same names"):
        compared(first, made("other", cells={"fingerprint": "y"}))


def test_folders_that_are_no_finished_runs_are_refused_together(made, compared, tmp_path):
    unfinished, cut, broken = map(made, ["unfinished", "cut", "broken"])
    (unfinished / "UNFINISHED").touch()
    (cut / "predictions.csv").write_text("\n".join((cut / "predictions.csv").read_text().split("\n")[:9]))
    (broken / "metrics.json").write_text("{")
    with pytest.raises(UserError) as error:
        compared(unfinished, cut, broken, tmp_path, tmp_path / "absent")
    causes = [
        "is unfinished",
        "predictions.csv is damaged",
        "metrics.json is damaged",
        "not a run",
        "not exist",
    ]
    for cause, problem in zip(causes, error.value.problems, strict=True):
        assert cause in problem
    with pytest.raises(UserError, match="at least one"):
        compared()
