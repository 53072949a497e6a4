import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as reference

import imaging
from imaging.config.settings import Settings, TaskSettings
from imaging.data.dataset import Dataset, Sample, read_dataset
from imaging.data.kromp import FILES
from imaging.data.options import Columns
from imaging.data.synthetic import write_graded_embryos
from imaging.inference.spec import ModelSpec
from imaging.tasks.gardner.grades import CLASSES, parse_grade
from imaging.tasks.gardner.targets import GardnerLabels
from imaging.tasks.multi_target import assessment

# Random convolutions are enough to tell the drawn traits apart.
HEAD = [
    "model.pretrained=false",
    "model.backbone=resnet10t",
    "model.stage=1",
    "model.span=1",
    "model.size=96",
]
HEAD += ["model.locate=false", "trainer.val_rounds=1"]


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    return write_graded_embryos(tmp_path_factory.mktemp("graded"), 240, size=96)


@pytest.fixture(scope="module")
def run(graded, tmp_path_factory):
    return imaging.cv(graded, "task=gardner", *HEAD, "split.folds=3", out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("imaging.tasks.classification.report._figure", lambda *_: "")
    monkeypatch.setattr(
        assessment.ClassificationReport, "_picture", lambda *_: (np.zeros((8, 8), np.uint8), "")
    )


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def labels_of(columns, chosen=None, **task):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    samples = [Sample(f"{n}.png", Path(f"{n}.png"), f"row {n}", row) for n, row in enumerate(rows, 2)]
    dataset = Dataset(Path(), samples, chosen=Columns(label=chosen))
    settings = Settings(task=TaskSettings(kind="gardner", **task))
    return GardnerLabels(ModelSpec.of(settings, GardnerLabels.output(settings, dataset)), dataset)


@pytest.mark.parametrize("part", CLASSES)
def test_each_trait_is_learnt_and_scored_as_scikit_learn_does(part, run, rows):
    found = metrics(run)["targets"][part]
    assert found["accuracy"]["ci_low"] > found["majority_baseline"]["value"] + 0.1
    both = [row for row in rows(run / "predictions.csv") if row[part] and row[f"true_{part}"]]
    truth, calls = (
        np.array([CLASSES[part].index(row[key]) for row in both]) for key in (f"true_{part}", part)
    )
    assert found["accuracy"]["value"] == pytest.approx(np.mean(truth == calls))
    assert found["within_one"]["value"] == pytest.approx(np.mean(abs(truth - calls) <= 1))
    kappa = reference.cohen_kappa_score(truth, calls, weights="quadratic")
    assert found["weighted_kappa"]["value"] == pytest.approx(kappa)


def test_an_early_blastocyst_has_no_icm_and_no_te(run, rows, tmp_path):
    table = rows(run / "predictions.csv")
    for row in table:
        assert row["grade"] == row["expansion"] + row["icm"] + row["te"]
        assert {bool(row[key]) for key in ("icm", "te", "p_icm_A", "p_te_C")} == {row["expansion"] > "2"}
    expected = np.mean([row["grade"] == row["input_grade"] for row in table])
    assert metrics(run)["grade"]["accuracy"]["value"] == pytest.approx(expected)
    assert metrics(run)["ranking"]["concordance"]["value"] > 0.7
    (board,) = rows(imaging.compare(run, out=tmp_path) / "leaderboard.csv")
    assert float(board["grade_accuracy"]) == pytest.approx(expected)
    assert float(board["targets_icm_accuracy"]) == pytest.approx(
        metrics(run)["targets"]["icm"]["accuracy"]["value"]
    )


def test_one_column_three_columns_and_graders_give_the_same_grades():
    expected = ["4AB", "2", "5C?", "1", ""]
    parts = {
        "te": ["b", "B", "", "", ""],
        "exp": ["4.0", "2", "HB", "EB", "NA"],
        "icm": ["A-", "B", "C", "", ""],
    }
    others = ["4A/B", "2BB", "5Cx", "eb", ""]
    for targets in [
        labels_of({"grade": others}),
        labels_of(parts),
        labels_of(
            {f"{key}_day5": cells for key, cells in parts.items()}, ["te_day5", "exp_day5", "icm_day5"]
        ),
        labels_of({"label_a": others, "label_b": expected, "label_c": ["3BB", "3AA", "", "", ""]}),
    ]:
        assert (list(map(str, targets.grades)), targets.problems()) == (expected, [])
    assert "Read EB as expansion 1, HB as expansion 5" in " ".join(labels_of(parts).notes())


def test_what_is_not_a_grade_gets_one_message_and_can_be_mapped():
    columns = {"grade": ["4AB", "M", "3BD", "M"]}
    (problem,) = labels_of(columns).problems()
    assert "row 3: 'M'" in problem and "'M' (2), '3BD' (1)" in problem and "task.aliases" in problem
    aliases = imaging.configure("task=gardner", "+task.aliases.m=none", "task.aliases.D=C").task.aliases
    assert list(map(str, labels_of(columns, aliases=aliases).grades)) == ["4AB", "", "3BC", ""]
    with pytest.raises(imaging.UserError, match="M=MORULA"):
        labels_of(columns, aliases={"M": "morula"})


def test_a_rare_grade_is_pooled_in_training_and_keeps_its_label():
    targets = labels_of({"grade": ["1"] * 5 + ["2"] + ["3AA", "4BA"] * 5 + ["6CA"]})
    classes = targets.spec.output.targets
    assert [each.pooled for each in classes.values()] == [{"2": "1", "6": "4"}, {"C": "B"}, {}]
    assert (str(targets.grades[-1]), targets.parts["icm"].shares[-1].argmax()) == ("6CA", 1)
    assert "ICM: Class C is too rare to learn. It is pooled with B" in " ".join(targets.notes())


def test_a_sweep_of_several_graders_is_scored_from_its_files(graded, edited, no_figures, tmp_path):
    def change(index, row):
        graders = {"label_ann": row["grade"], "label_bo": "3BB" if index % 5 == 0 else row["grade"]}
        return {"image": row["image"]} | graders if index < 40 else None

    words = ["task=gardner", *HEAD, "model.size=32", "split.folds=2", "trainer.epochs=1", "loss.l2=5,50"]
    found = metrics(imaging.cv(edited(graded, change), *words, multirun=True, out=tmp_path / "sweep"))
    assert len(found["trial_by_fold"]) == 2
    assert 0.8 <= found["targets"]["expansion"]["observers"]["observer_agreement"]["value"] < 1


def test_kromps_folder_is_read_as_published_and_scored_by_its_rule(graded, rows, no_figures, tmp_path):
    (tmp_path / "Images").mkdir()
    lines = {
        "silver": ["Image;EXP_silver;ICM_silver;TE_silver"],
        "gold": ["\ufeffImage;EXP_gold;ICM_gold;TE_gold;"],
    }
    for index, row in enumerate([row for row in rows(graded) if row["grade"][0] != "6"][:90]):
        file, grade = "silver" if index < 60 else "gold", parse_grade(row["grade"], {})
        name = f"{index // 3:04d}_{index:02d}.png" if index < 75 else f"{index - 75}_{index}.png"
        shutil.copy(graded.parent / row["image"], tmp_path / "Images" / name)
        codes = [
            str("ABC".index(each)) if each else {"silver": "3", "gold": "ND"}[file] for each in grade[1:]
        ]
        codes = ["3", "NA", "0"] if index == 60 else [str(int(grade.expansion) - 1), *codes]
        lines[file].append(";".join([name, *codes]) + ";" * (file == "gold"))
    lines["silver"] += ["0000_00.png;0;3;3", "0000_00.png;1;3;3"]
    for file, name in FILES.items():
        (tmp_path / name).write_text("\r\n".join(lines[file]), "utf-8")
    run = imaging.train(tmp_path, "experiment=kromp", *HEAD, "model.size=48", out=tmp_path / "run")
    published = {line.split(";")[0]: line.split(";")[1:4] for line in lines["gold"][1:]}
    table, found = rows(run / "predictions.csv"), metrics(run)["kromp"]
    for key, chosen in {"all": table, "new_patients": table[:15]}.items():
        pairs = [(row, *published[row["image"]]) for row in chosen]
        assert found[key]["expansion"]["count"] == sum(
            int(row["expansion"]) - 1 == int(exp) for row, exp, *_ in pairs
        )
        icm = [str("ABC".index(row["icm"])) == icm for row, exp, icm, _ in pairs if exp > "1" and row["icm"]]
        assert (found[key]["icm"]["count"], found[key]["icm"]["total"]) == (sum(icm), len(icm))
    assert "15 patients are on both sides, with 15 of the 30" in " ".join(metrics(run)["notes"])
    assert len(read_dataset(tmp_path / FILES["gold"])) == 30
    assert read_dataset(tmp_path / FILES["silver"])[0]["expansion"] == ""
