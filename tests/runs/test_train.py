import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import imaging
from imaging.data import images
from imaging.data.dataset import Sample
from imaging.data.synthetic import write_embryos


def weights(run):
    return (run / "model/model.safetensors").read_bytes()


def metrics(run):
    return json.loads((run / "metrics.json").read_bytes())


@pytest.fixture
def data(embryos, complexes):
    return {"head": embryos, "finetune": embryos, "cumulus": complexes}


def test_the_run_folder_follows_the_contract(classifier_run, embryos, rows):
    predictions = rows(classifier_run / "predictions.csv")
    assert [row["image"] for row in predictions] == [row["image"] for row in rows(embryos)]
    assert list(predictions[0]) == [
        *["image", "fine", "coarse", "p_1", "p_2", "p_3", "p_4", "p_5", "p_non-blastocyst", "p_blastocyst"],
        *[
            "box",
            "flag",
            "objects",
            "fold",
            "true_class",
            "true_class_p",
            "suspect_label",
            "unit",
            "fingerprint",
            "label",
            "group",
        ],
    ]
    for row, roles in zip(predictions, rows(classifier_run / "splits.csv"), strict=True):
        assert float(row["p_blastocyst"]) == pytest.approx(sum(float(row[f"p_{k}"]) for k in "345"))
        assert roles[f"fold {row['fold']}"] == "test"
    found = metrics(classifier_run)
    assert found["fine"]["accuracy"]["count"] == sum(row["fine"] == row["label"] for row in predictions)
    missed = sum(row["label"] == "5" and row["coarse"] != "blastocyst" for row in predictions)
    assert found["critical_missed"]["count"] == missed
    files = {path.name for path in (classifier_run / "model").iterdir()}
    assert files == {"model.safetensors", "model.json", "README.md"}
    assert not (classifier_run / "UNFINISHED").exists()


@pytest.mark.parametrize("recipe", ["head", "finetune", "cumulus"])
def test_a_seed_repeats_a_run_and_leaves_the_split_alone(recipe, recipes, data, tmp_path):
    words = [*recipes[recipe], "trainer.device=cpu"]
    first = imaging.train(data[recipe], *words, "seed=0", out=tmp_path / "a")
    other = imaging.train(data[recipe], *words, "seed=1", out=tmp_path / "b")
    again = imaging.train(
        data[recipe], settings=imaging.configure(config=first / "config.yaml"), out=tmp_path / "c"
    )
    assert weights(first) == weights(again) != weights(other)
    assert (first / "predictions.csv").read_bytes() == (again / "predictions.csv").read_bytes()
    assert (first / "splits.csv").read_bytes() == (other / "splits.csv").read_bytes()


def test_loader_workers_change_nothing(recipes, embryos, tmp_path):
    words = [*recipes["finetune"], "trainer.device=cpu"]
    runs = [imaging.train(embryos, *words, f"trainer.workers={n}", out=tmp_path / str(n)) for n in (0, 2)]
    assert weights(runs[0]) == weights(runs[1])


@pytest.mark.parametrize("recipe", ["head", "finetune"])
def test_test_images_and_labels_have_no_effect_on_the_model(recipe, recipes, embryos, edited, tmp_path, rows):
    strangers = write_embryos(tmp_path / "other", 60, seed=5, size=64)

    def run(name, swap):
        def change(index, row):
            replaced = {"image": f"other/{rows(strangers)[index]['image']}", "label": "1"} if swap else {}
            return (
                row
                | {"group": index, "split": "train"}
                | (replaced | {"split": "test"} if index >= 45 else {})
            )

        return imaging.train(
            edited(embryos, change), *recipes[recipe], "trainer.device=cpu", out=tmp_path / name
        )

    first, second = run("a", False), run("b", True)
    assert weights(first) == weights(second)
    assert (first / "model/model.json").read_bytes() == (second / "model/model.json").read_bytes()


def test_epochs_do_not_decode_again(recipes, embryos, tmp_path, monkeypatch):
    decoded, read = [], Sample.read
    monkeypatch.setattr(Sample, "read", lambda sample: decoded.append(sample.path) or read(sample))
    imaging.train(embryos, *recipes["finetune"], "trainer.epochs=4", out=tmp_path)
    assert len(set(decoded)) == 60
    assert len(decoded) < 90  # the test images again, to predict and to picture them


def test_coarse_labels_train_and_score_at_the_coarse_level(recipes, embryos, edited, tmp_path, rows):
    def coarse(row):
        return row | {"label": "blastocyst" if row["label"] > "2" else "Non-Blastocyst"}

    run = imaging.train(edited(embryos, lambda _, row: coarse(row)), *recipes["head"], out=tmp_path / "a")
    assert "fine" not in metrics(run)
    first = rows(run / "predictions.csv")[0]
    assert (first["fine"], first["p_3"]) == ("", "")
    assert float(first["p_blastocyst"]) + float(first["p_non-blastocyst"]) == pytest.approx(1)

    mixed = edited(embryos, lambda index, row: coarse(row) if index % 3 == 0 else row)
    found = metrics(imaging.cv(mixed, *recipes["head"], "split.folds=2", out=tmp_path / "b"))
    assert (found["coarse"]["n"], found["fine"]["n"]) == (60, 40)


def test_a_level_with_one_class_is_neither_scored_nor_predicted(recipes, embryos, edited, tmp_path, rows):
    table = edited(embryos, lambda _, row: row["label"] > "2" and row)
    run = imaging.train(table, *recipes["head"], out=tmp_path / "run")
    assert ("coarse" not in metrics(run), metrics(run)["fine"]["classes"]) == (True, ["3", "4", "5"])
    card = (run / "model/README.md").read_text("utf-8")
    assert ("2-class" in card, "3-class majority baseline" in card) == (False, True)
    degenerate = embryos.parent / rows(embryos)[0]["image"]
    (row,) = rows(imaging.predict(run, degenerate, out=tmp_path / "out") / "predictions.csv")
    assert [row[key] for key in ("coarse", "p_1", "p_blastocyst")] == ["", "", ""]
    assert "No training image is of class 1, 2" in (tmp_path / "out/report.html").read_text("utf-8")
    assert sum(float(row[f"p_{name}"]) for name in "345") == pytest.approx(1)
    (outputs,) = imaging.open_model(run).run([images.read_image(degenerate)])  # as an export gives them
    assert ("coarse" in outputs, outputs["fine"][:2].tolist()) == (False, [0, 0])
    assert metrics(imaging.compare(run, out=tmp_path / "board"))["ranked_by"] == "fine.accuracy"
    assert images.read_image(
        next(imaging.explain(run, degenerate, out=tmp_path / "why").glob("saliency/*"))
    ).any()


def test_another_hierarchy_needs_only_yaml_and_its_names_stay_text(recipes, embryos, edited, tmp_path):
    names = {"1": "<b>dead</b>", "2": "$x_$", "3": "=early", "4": "=early", "5": "full"}
    (tmp_path / "conf/task").mkdir(parents=True)
    (tmp_path / "conf/task/mine.yaml").write_text(
        "# @package _global_\ndefaults: [flat]\n"
        "task: {name: mine, hierarchy: {discard: ['<b>dead</b>', '$x_$'], keep: ['=early', full]}}"
    )
    settings = imaging.configure("task=mine", *recipes["head"], config_dir=tmp_path / "conf")
    table = edited(embryos, lambda _, row: row | {"label": names[row["label"]]})
    run = imaging.train(table, settings=settings, out=tmp_path / "run")
    assert metrics(run)["coarse"]["classes"] == ["discard", "keep"]
    assert "weighted_kappa" not in metrics(run)["fine"]
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in report
    assert "&lt;b&gt;dead" in report
    assert ",=" not in (run / "predictions.csv").read_text(encoding="utf-8")


def test_subgroups_are_scored_on_their_own_images(recipes, embryos, edited, tmp_path, rows):
    table = edited(
        embryos,
        lambda index, row: row | {"Clinic": "AB"[index < 24], "age": 25 + index % 19, "note": index * "x"},
    )
    run = imaging.cv(table, *recipes["head"], "split.folds=2", out=tmp_path / "run")
    by, predictions = metrics(run)["subgroups"], rows(run / "predictions.csv")
    assert list(by) == ["fold", "Clinic", "age"]
    right = [row["fine"] == row["label"] for row in predictions if row["Clinic"] == "B"]
    assert (by["Clinic"]["B"]["n"], by["Clinic"]["B"]["5-class accuracy"]["count"]) == (24, sum(right))
    assert len(by["age"]) == 4
    assert sum(each["n"] for each in by["age"].values()) == 60


def test_a_wrong_label_is_named(demo, edited, tmp_path, rows):
    table = edited(
        demo / "blastocyst/new-data/labels.csv",
        lambda index, row: row | ({"label": "1"} if index == 4 else {}),
    )
    found = rows(imaging.evaluate(demo / "blastocyst/train", table, tmp_path / "out") / "predictions.csv")
    assert found[4]["suspect_label"] == "yes"
    assert sum(bool(row["suspect_label"]) for row in found) < 10


def test_the_papers_public_layout_trains_as_it_is(recipes, embryos, tmp_path, rows):
    lists = {"train": [], "val": [], "test": []}
    for index, row in enumerate(rows(embryos)):
        (folder := tmp_path / "ED4" / row["label"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(embryos.parent / row["image"], folder / f"{index}.png")
        side = "train" if index < 35 else "val" if index < 45 else "test"
        lists[side].append(f"../data/ed4/{row['label']}/{index}.png {int(row['label']) - 1}")
    for side, lines in lists.items():
        (tmp_path / f"ED4/ed4_{side}.txt").write_text("\n".join(lines))
    found = rows(imaging.train(tmp_path / "ED4", *recipes["head"], out=tmp_path / "run") / "predictions.csv")
    assert sorted(f"{row['label']}/{Path(row['image']).name}" for row in found) == sorted(
        f"{n % 5 + 1}/{n}.png" for n in range(45, 60)
    )


def test_only_the_last_layers_train_when_asked(recipes, embryos, tmp_path):
    from safetensors.torch import load

    words = [*recipes["finetune"], "model.train_last=2"]
    short, long = (
        load(
            weights(
                imaging.train(
                    embryos, *words, f"trainer.epochs={n}", "trainer.keep=last", out=tmp_path / str(n)
                )
            )
        )
        for n in (1, 2)
    )
    changed = {
        key.rpartition(".")[0]
        for key in short
        if key.startswith("backbone") and not torch.equal(short[key], long[key])
    }
    assert len(changed) == 2


def test_an_existing_run_is_not_overwritten(classifier_run, embryos, recipes):
    before = weights(classifier_run)
    with pytest.raises(imaging.UserError, match="already exists"):
        imaging.train(embryos, *recipes["head"], out=classifier_run)
    assert weights(classifier_run) == before


def test_starting_from_another_run(recipes, embryos, tmp_path):
    from safetensors.torch import load

    source = imaging.train(embryos, *recipes["finetune"], out=tmp_path / "pre (1)")
    words = [*recipes["finetune"], f"init_from={source}", "optim.lr=1e-12", "seed=3"]
    with pytest.raises(imaging.UserError, match="flatter"):
        imaging.cv(embryos, *words, out=tmp_path / "leak")
    run = imaging.train(write_embryos(tmp_path / "new", 40, seed=7, size=64), *words, out=tmp_path / "run")
    key = "backbone.layer1.0.conv1.weight"
    assert torch.allclose(load(weights(run))[key], load(weights(source))[key])
    with pytest.raises(imaging.UserError, match="flatter"):
        imaging.evaluate(run, embryos, tmp_path / "inherited")


def test_a_failed_download_is_an_error_and_not_a_random_start(embryos, tmp_path):
    command = [sys.executable, "-m", "imaging", "train", embryos, "model=resnet18", "--out", tmp_path / "run"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert "model.weights=FILE" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.download
@pytest.mark.parametrize("words", [[], ["experiment=fast"]])
def test_pretrained_recipes_learn(words, tmp_path):
    run = imaging.train(write_embryos(tmp_path / "data", 50), *words, "augment.views=2", out=tmp_path / "run")
    assert metrics(run)["fine"]["accuracy"]["value"] >= 0.8


@pytest.mark.download
def test_the_pretrained_segmenter_learns(complexes, tmp_path):
    run = imaging.train(complexes, "task=cumulus", "trainer.epochs=12", out=tmp_path)
    assert metrics(run)["dice"]["value"] > 0.85


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("recipe", ["head", "finetune", "cumulus"])
def test_a_model_trained_on_cuda_predicts_the_same_on_the_cpu(recipe, recipes, data, tmp_path):
    run = imaging.train(data[recipe], *recipes[recipe], out=tmp_path)
    assert "device: CUDA" in (run / "config.yaml").read_text(encoding="utf-8")
    pixels = [images.read_image(path) for path in sorted(data[recipe].parent.glob("images/*"))[:3]]
    on_cpu, on_cuda = (imaging.open_model(run, device).run(pixels) for device in ("cpu", "cuda"))
    for first, second in zip(on_cpu, on_cuda, strict=True):
        assert all(np.abs(first[name].astype(float) - second[name]).mean() < 1e-2 for name in first)


@pytest.mark.parametrize(("recipe", "column"), [("head", "p_3"), ("cumulus", "area_px")])
def test_images_side_by_side_repeat_and_give_what_each_gives_alone(
    recipe, column, recipes, embryos, complexes, tmp_path, rows, four_threads
):
    data = complexes if recipe == "cumulus" else embryos
    runs = [imaging.train(data, *recipes[recipe], "trainer.device=cpu", out=tmp_path / name) for name in "ab"]
    assert (runs[0] / "predictions.csv").read_bytes() == (runs[1] / "predictions.csv").read_bytes()
    model = imaging.open_model(runs[0], "cpu")
    for row in rows(imaging.predict(runs[0], data, out=tmp_path / "all", device="cpu") / "predictions.csv"):
        alone = model.predict(data.parent / row["image"])
        expected = alone.area_px or 0 if recipe == "cumulus" else alone.probabilities["3"]
        assert float(row[column] or 0) == pytest.approx(expected, rel=1e-3, abs=1e-5)
