import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import imaging
from imaging.config.multirun import plan_sweep
from imaging.sweeps.search import Pruned, Search


def test_validation_chooses_and_only_the_winner_meets_the_test_set(
    recipes, embryos, tmp_path, rows, monkeypatch
):
    from imaging.tasks.image_level import learner

    extracted, extract = [], learner.encode_samples
    monkeypatch.setattr(learner, "encode_samples", lambda *args: extracted.append(1) or extract(*args))
    sweep = imaging.train(embryos, *recipes["head"], "loss.l2=1e5,3,-1,1e4", multirun=True, out=tmp_path)
    trials = rows(sweep / "trials.csv")
    assert [row["status"] for row in trials] == ["done", "done", "failed", "done"]
    assert "loss.l2 is -1" in trials[2]["cause"]
    assert len(extracted) == 1
    assert "stayed closed" in (sweep / "trials/1/methods.md").read_text("utf-8")
    methods = (sweep / "methods.md").read_text("utf-8")
    assert "1 failed" in methods and "strength 3 " in methods and "nested" not in methods
    test = {row["image"] for row in rows(sweep / "splits.csv") if row["model"] == "test"}
    assert {row["image"] for row in rows(sweep / "predictions.csv")} == test
    for number in "124":
        seen = rows(sweep / "trials" / number / "predictions.csv")
        assert not test & {row["image"] for row in seen}
        loss = -np.mean(np.log([float(row["true_class_p"]) for row in seen]))
        assert float(trials[int(number) - 1]["validation_loss"]) == pytest.approx(loss)
    assert (sweep / "model/model.safetensors").read_bytes() == (
        sweep / "trials/2/model/model.safetensors"
    ).read_bytes()


@pytest.mark.parametrize(
    ("recipe", "word", "column"),
    [("head", "loss.l2=0.1,2,30", "p_3"), ("cumulus", "optim.lr=1e-3,2e-2", "area_px")],
)
def test_a_cross_validated_sweep_reports_nested_choices(
    recipe, word, column, recipes, embryos, complexes, tmp_path, rows
):
    data = embryos if recipe == "head" else complexes
    sweep = imaging.cv(data, *recipes[recipe], "split.folds=2", word, multirun=True, out=tmp_path)
    trials = sorted(sweep.glob("trials/*"))
    for place, row in enumerate(rows(sweep / "predictions.csv")):
        inner = [
            [each for each in rows(trial / "validation.csv") if each["model"] == f"fold {row['fold']}"]
            for trial in trials
        ]
        assert row["image"] not in {each["image"] for each in inner[0]}
        chosen = trials[np.argmin([np.mean([float(each["loss"]) for each in losses]) for losses in inner])]
        assert row[column] == rows(chosen / "predictions.csv")[place][column]
    methods = (sweep / "methods.md").read_text("utf-8")
    assert f"{len(trials)} trials of a grid over {word.partition('=')[0]}," in methods and "nested" in methods
    assert any(sweep.glob("figures/*.svg"))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_diverging_and_greedy_trials_are_recorded_and_the_rest_go_on(recipes, embryos, tmp_path, rows):
    cases = "sweep.cases=['optim=sgd optim.lr=1e9','model.hidden=[400000,400000]','seed=1']"
    sweep = imaging.train(embryos, *recipes["finetune"], cases, multirun=True, out=tmp_path)
    first, second, third = rows(sweep / "trials.csv")
    assert ("diverged" in first["cause"], "memory" in second["cause"], third["status"]) == (
        True,
        True,
        "done",
    )


def test_the_networks_that_score_a_trial_know_what_is_typical(recipes, embryos, tmp_path, rows, monkeypatch):
    from imaging.tasks.image_level.learner import FineTuner

    medians, predict = [], FineTuner.predict

    def record(learner, spec, network, indices):
        novelty = network.novelty(learner.features(network, indices))
        medians.append(float(novelty.median()) / spec.calibration["distance_limit"])
        return predict(learner, spec, network, indices)

    monkeypatch.setattr(FineTuner, "predict", record)
    sweep = imaging.train(embryos, *recipes["head"], "loss.l2=1,3", multirun=True, out=tmp_path)
    # The limit is at least twice the training images' median.
    assert len(medians) == 4
    assert all(0.1 < median < 0.7 for median in medians)
    flags = [row["flag"] for row in rows(sweep / "trials/1/predictions.csv")]
    assert sum("unlike" in flag for flag in flags) <= len(flags) / 10


def test_a_search_closes_in_on_the_best_and_prunes_the_hopeless():
    search, earlier = Search(plan_sweep(["loss.l2=interval(0,100)", "sweep.trials=30"]), adaptive=True), []
    for _ in range(30):
        words, pruner = search.draw(earlier)
        error = abs(float(words[0].partition("=")[2]) - 20) / 100
        curve = [{"val_score": 1 - error}] * 10
        try:
            pruner(curve[:5], 10)
            earlier.append(("done", error, curve))
        except Pruned:
            earlier.append(("pruned", error, []))
    pruned, done = (
        [error for status, error, _ in earlier if status == wanted] for wanted in ("pruned", "done")
    )
    assert np.median(pruned) > 3 * np.median(done)
    assert min(done) < 0.01


def test_jobs_through_submitit_give_what_one_process_gives(recipes, embryos, tmp_path):
    words = [*recipes["head"], "loss.l2=1,10", "trainer.device=cpu"]
    here = imaging.train(embryos, *words, multirun=True, out=tmp_path / "here")
    command = [
        sys.executable,
        "-m",
        "imaging",
        "train",
        embryos,
        "-m",
        *words,
        "hydra/launcher=submitit_local",
    ]
    subprocess.run([*command, "--out", tmp_path / "jobs (1)"], check=True, cwd=tmp_path)
    assert not (tmp_path / "multirun").exists()
    assert (here / "predictions.csv").read_bytes() == (tmp_path / "jobs (1)/predictions.csv").read_bytes()
    assert any((tmp_path / "jobs (1)/jobs").rglob("*_result.pkl"))


@pytest.mark.parametrize(
    ("script", "words", "result"),
    [
        ("search.sh", ["sweep.trials=2"], "metrics.json"),
        (
            "cross_validate.sh",
            ["split.folds=2", "model.stage=-1", "augment.views=2", "trainer.val_rounds=1"],
            "comparison/metrics.json",
        ),
    ],
)
def test_the_example_scripts_run(script, words, result, embryos, tmp_path):
    tiny = ["model.pretrained=false", "model.backbone=test_resnet", "model.size=32", "trainer.epochs=1"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [Path(__file__).parents[2] / "scripts" / script, embryos, tmp_path, *tiny, *words]
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)
    assert json.loads((tmp_path / result).read_bytes())
