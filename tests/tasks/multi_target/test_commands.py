import json

import numpy as np
import pytest
from sklearn import metrics as reference

import imaging
from imaging.data.synthetic import write_embryos
from imaging.data.tables import column_key, write_table

BOTH = "columns.label=[Stage,quality]"
HEAD = ["model.pretrained=false", "model.size=32", "model.backbone=test_resnet", "model.stage=-1"]
HEAD += ["trainer.val_rounds=2", "trainer.epochs=12", "loss.l2=200"]


@pytest.fixture(scope="module")
def tables(tmp_path_factory, rows):
    """A table to train on and one of other patients, each with blanks in both targets."""

    def write(count, seed):
        table = write_embryos(tmp_path_factory.mktemp("two"), count, seed, size=64)
        changed = [
            {
                "image": row["image"],
                "Stage": row["label"] * (n % 7 > 0),
                "patient": row["group"],
                "fold": n // 4 % 2,
            }
            | {"quality": ("good" if row["label"] > "3" else "poor") if n % 6 else "NA"}
            for n, row in enumerate(rows(table))
        ]
        write_table(table, changed)
        return table

    return write(56, 0), write(12, 1)


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    words = [
        BOTH,
        *HEAD,
        "task.balance=true",
        "task.positive=good",
        "task.sensitivity=0.6",
        "keep_folds=true",
    ]
    return imaging.cv(tables[0], *words, out=tmp_path_factory.mktemp("run"))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def test_each_target_is_scored_on_its_own_labels(run, rows):
    table = rows(run / "predictions.csv")
    for name, count in {"stage": 48, "quality": 46}.items():
        known = [row for row in table if row[f"true_{name}"]]
        truth, calls = ([row[key] for row in known] for key in (f"true_{name}", name))
        found = metrics(run)["targets"][name]
        assert found["n"] == count
        assert found["balanced_accuracy"]["value"] == pytest.approx(
            reference.balanced_accuracy_score(truth, calls)
        )
        assert f"{name}: Worst cases" in (run / "report.html").read_text("utf-8")
    assert all(row["stage"] for row in table)
    assert all(
        (float(r["p_quality_good"]) >= float(r["quality_threshold"])) == (r["quality"] == "good")
        for r in table
    )
    assert not metrics(run)["subgroups"].keys() & {"Stage", "quality"}


def test_a_target_learns_what_it_would_alone(run, tables, edited, rows, tmp_path):
    table = edited(tables[0], lambda _, row: row if row["Stage"] else None)
    alone = rows(
        imaging.cv(table, "task=flat", "columns.label=Stage", *HEAD, out=tmp_path / "run") / "predictions.csv"
    )
    joint = [row for row in rows(run / "predictions.csv") if row["true_stage"]]
    first, second = (
        [float(row[f"p_{key}{k}"] or 0) for row in each for k in "12345"]
        for key, each in [("", alone), ("stage_", joint)]
    )
    assert np.corrcoef(first, second)[0, 1] > 0.9


def test_an_ensemble_and_its_export_keep_the_decision_rules(run, tables, rows, tmp_path):
    joined = imaging.ensemble(run, out=tmp_path / "joined")
    exported = imaging.export(run, tmp_path / "model.onnx")
    image = tables[1].parent / rows(tables[1])[4]["image"]
    folder, file, mean = (imaging.open_model(each).predict(image) for each in (run, exported, joined))
    assert str(file) == str(folder)
    stored = [json.loads(path.read_bytes())["calibration"] for path in run.glob("folds/*/model.json")]
    assert mean.targets["quality"].threshold == pytest.approx(
        np.mean([each["quality.threshold"] for each in stored])
    )
    decoder = (spec := imaging.open_model(run).spec).parts.decoder(spec)
    cells = {
        column_key(key): "" if cell is None else str(cell) for key, cell in decoder.columns(folder).items()
    }
    assert decoder.parse(cells, folder.flags) == folder
    assert str(decoder.combine([folder, folder])) == str(folder)


def test_evaluate_takes_a_table_with_one_of_the_targets(run, tables, edited, tmp_path):
    table = edited(tables[1], lambda _, row: {key: cell for key, cell in row.items() if key != "quality"})
    found = metrics(imaging.evaluate(run, table, out=tmp_path / "out"))["targets"]
    assert found["stage"]["n"] == 10 and "n" not in found["quality"]
    assert (
        metrics(imaging.compare(tmp_path / "out", out=tmp_path / "compared"))["ranked_by"] == "mean_accuracy"
    )


def test_compare_recomputes_each_targets_figures(run, rows, tmp_path):
    (row,) = rows(imaging.compare(run, out=tmp_path) / "leaderboard.csv")
    for name, key in [("stage", "balanced_accuracy"), ("quality", "sensitivity"), ("quality", "macro_auc")]:
        assert float(row[f"targets_{name}_{key}"]) == pytest.approx(
            metrics(run)["targets"][name][key]["value"]
        )


def test_a_tasks_classes_go_to_the_columns_that_they_fit(tables):
    targets = imaging.DataModule(tables[0], imaging.configure(BOTH, "task=blastocyst", *HEAD)).classes.targets
    assert targets["stage"].coarse == ["non-blastocyst", "blastocyst"]
    assert (targets["quality"].coarse, targets["quality"].ordinal) == (["good", "poor"], False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["columns.label=[Stage,stage]"], "two columns named"),
        ([BOTH, "task.positive=god"], "task.positive fits none"),
        ([BOTH, "+loss_fn._target_=torch.nn.CrossEntropyLoss"], "takes one target"),
    ],
)
def test_mistakes_are_named(words, message, tables):
    with pytest.raises(imaging.UserError, match=message):
        imaging.check(tables[0], *words)
