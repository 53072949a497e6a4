"""A task that another package registers."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import imaging
from imaging.data.synthetic import write_embryos

TASK = ["task=attributes", "columns.label=[Cavity,Thin zona]"]
HEAD = ["model.pretrained=false", "model.size=32", "model.backbone=test_resnet", "model.stage=-1"]


def with_attributes(index, row):
    stage = int(row.pop("label"))
    return row | {"Cavity": "Yes" if stage > 2 else "no", "Thin zona": int(stage > 3), "site": index % 2}


def test_every_command_works(example, embryos, edited, rows, tmp_path):
    table = edited(embryos, with_attributes)
    assert "No problems" in imaging.check(table, *TASK)
    # The default recipe, with a frozen backbone.
    quick = ["split.folds=2", "augment.views=1", "trainer.val_rounds=1", "trainer.epochs=2", "loss.l2=1,30"]
    sweep = imaging.cv(table, *TASK, *HEAD, *quick, multirun=True, out=tmp_path / "sweep")
    found, metrics = rows(sweep / "predictions.csv"), json.loads((sweep / "metrics.json").read_text())
    yes, folds = np.array([row["Cavity"] == "Yes" for row in found]), np.array([row["fold"] for row in found])
    p = np.array([float(row["p_cavity"]) for row in found])
    masks = [folds == name for name in set(folds)]  # images are compared within their fold
    aucs = [roc_auc_score(yes[mask], p[mask]) for mask in masks]
    expected = np.average(aucs, weights=[yes[mask].sum() * (~yes[mask]).mean() for mask in masks])
    assert metrics["attributes"]["cavity"]["AUC"]["value"] == pytest.approx(expected, abs=1e-5)
    right = [(float(row["p_thin_zona"]) > 0.5) == (row["Thin zona"] == "1") for row in found]
    assert metrics["attributes"]["thin_zona"]["accuracy"]["value"] == pytest.approx(np.mean(right))
    assert "site" in metrics["subgroups"]
    # A network of the user's own, trained whole.
    network = ["+network._target_=imaging_example.components.SmallClassifier", "+network.width=2"]
    run = imaging.train(table, *TASK, *network, "model.size=32", "trainer.epochs=1", out=tmp_path / "run")
    joined = imaging.ensemble(sweep, run, out=tmp_path / "joined")
    other = edited(write_embryos(tmp_path / "other", 10, seed=1, size=64), with_attributes, "other.csv")

    def probabilities(folder):
        return np.array([float(row["p_cavity"]) for row in rows(folder / "predictions.csv")])

    members = [*sorted(sweep.glob("trials/*")), run]
    each = [
        probabilities(imaging.predict(model, other, out=tmp_path / f"p{model.name}")) for model in members
    ]
    together = probabilities(imaging.evaluate(joined, other, out=tmp_path / "scores"))
    np.testing.assert_allclose(together, np.mean(each, 0), atol=1e-4)
    blank = imaging.open_model(run).predict(np.full((64, 64), 128, np.uint8))
    assert blank.flags == ["no embryo found"] and np.isnan(blank.probabilities).all()
    exported = imaging.predict(imaging.export(run), other, out=tmp_path / "exported")
    np.testing.assert_allclose(probabilities(exported), each[-1], atol=1e-3)


def test_its_problems_are_listed_with_the_others(example, embryos, edited):
    table = edited(
        embryos, lambda index, row: with_attributes(index, row) | ({} if index else {"Cavity": "?"})
    )
    with pytest.raises(imaging.UserError, match="row 2: 'cavity' must be yes or no"):
        imaging.check(table, *TASK)
    with pytest.raises(imaging.UserError, match="label_smoothing has no effect on task=attributes"):
        imaging.configure(*TASK, "loss.label_smoothing=0.1")
