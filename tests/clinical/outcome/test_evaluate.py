import json
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

from imaging.clinical.outcome.evaluate import outcome_evaluate
from imaging.clinical.outcome.predict import outcome_predict
from imaging.errors import UserError

pytestmark = pytest.mark.usefixtures("undrawn")


def elsewhere(index, row):
    return {"patient": f"B{row['patient']}"}


def scores(folder):
    return json.loads((folder / "metrics.json").read_bytes())["test"]


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_another_clinic_is_scored_as_predict_would(stored, table, rows, tmp_path):
    model = Path(__file__).parent / stored
    path = table(lambda i, row: {"Site": "AB"[i % 2], "Births": i % 3}, seed=1)
    path.write_text(path.read_text().replace("Age", "Alter"))
    found = outcome_evaluate(model, path, "table.rename=Alter = Age", "subgroups=Site", out=tmp_path / "e")
    predicted = rows(
        outcome_predict(model, path, "table.rename=Alter = Age", out=tmp_path / "p") / "predictions.csv"
    )
    y, chance = ([float(row[key]) for row in predicted] for key in ("Live birth", "p_best"))
    assert scores(found)["models"]["best"]["auc"]["value"] == pytest.approx(roc_auc_score(y, chance))
    site = scores(found)["subgroups"]["Site"]["B"]
    assert site["auc"]["value"] == pytest.approx(roc_auc_score(y[1::2], chance[1::2]))
    assert "holds no patient ids" in (found / "report.html").read_text(encoding="utf-8")
    assert "grouped by &#39;patient&#39;" in (found / "report.html").read_text(encoding="utf-8")


def test_the_training_filters_and_outcome_rule_apply(fit, table, rows, tmp_path):
    def twins(index, row):
        return {"Live birth": row["Live birth"] * (1 + index % 2)}

    run = fit(table(twins), "models=logistic", "positive=>0", "table.filters=Cause != male")
    path = table(lambda i, row: twins(i, row) | elsewhere(i, row), seed=1)
    kept = [row["Live birth"] != "0" for row in rows(path) if row["Cause"] != "male"]
    found = scores(outcome_evaluate(run, path, out=tmp_path))
    assert (found["n"], found["events"]) == (len(kept), sum(kept))


def test_training_patients_are_not_scored(run, table, tmp_path):
    shutil.copytree(run / "model", shared := tmp_path / "shared")
    with pytest.raises(UserError, match="is the table that the model was trained on"):
        outcome_evaluate(shared, table(elsewhere), out=tmp_path / "e")
    for path in (table(seed=1), table(elsewhere, count=400)):  # their ids; their rows under other ids
        with pytest.raises(UserError, match="trained on these patients"):
            outcome_evaluate(run / "model", path, out=tmp_path / "e")
    dropped = outcome_evaluate(run, table(seed=1, count=400), "test.shared_patients=drop", out=tmp_path / "d")
    distinct = outcome_evaluate(run, table(seed=1), "test.shared_patients=distinct", out=tmp_path / "e")
    assert (scores(dropped)["n"], scores(distinct)["n"]) == (160, 240)
