import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics as reference

import imaging
from imaging.cli.main import main
from imaging.clinical.outcome.settings import MODELS
from imaging.data.tables import write_table
from imaging.errors import UserError

NAMES = [*MODELS, "age_only", "best"]


def measured(run):
    return json.loads((run / "metrics.json").read_bytes())


def chances(rows):
    return np.array([[float(cell) for key, cell in row.items() if key.startswith("p_")] for row in rows])


def test_metrics_are_those_of_the_written_predictions(run, rows):
    predictions, scores = rows(run / "predictions.csv"), measured(run)["cross_validation"]
    assert list(predictions[0])[5:] == ["Live birth", *(f"p_{name}" for name in NAMES)]
    assert predictions[0]["patient"] == "000" and scores["patients"] == 120
    y = np.array([int(row["Live birth"]) for row in predictions])
    folds = np.array([row["repeat 1"] for row in rows(run / "splits.csv")])
    for name, chance in zip(NAMES, chances(predictions).T, strict=True):
        ours = scores["models"][name] | scores["models"][name]["at_half"]
        expected = {
            "balanced_accuracy": reference.balanced_accuracy_score(y, chance >= 0.5),
            "brier": reference.brier_score_loss(y, chance),
            "log_loss": reference.log_loss(y, chance),
            "ppv": reference.precision_score(y, chance >= 0.5),
            "npv": reference.precision_score(y, chance >= 0.5, pos_label=0),
        }
        assert {key: ours[key]["value"] for key in expected} == pytest.approx(expected, abs=1e-4)
        by_fold = np.mean([reference.roc_auc_score(y[folds == f], chance[folds == f]) for f in "123"])
        assert ours["auc"]["value"] == pytest.approx(by_fold, abs=1e-3) and by_fold > 0.6
    male = np.array([row["Cause"] == "male" for row in predictions])
    subgroup = scores["subgroups"]["Cause"]["male"]
    assert (subgroup["n"], subgroup["observed"]["value"]) == (male.sum(), y[male].mean())
    assert subgroup["predicted"] == pytest.approx(chance[male].mean())
    assert float(rows(run / "odds_ratios.csv")[0]["adjusted_ci_high"]) < 1  # of age
    assert next(iter(measured(run)["importance"])) == "Age"


def test_patients_stay_in_one_fold_and_are_never_their_own_similar_case(run, rows):
    splits = {row["row"]: row for row in rows(run / "splits.csv")}
    for repeat in ("repeat 1", "repeat 2"):
        assert len({(row["unit"], row[repeat]) for row in splits.values()}) == 120
    assert 0 < measured(run)["stability"]["models"]["lvq"]["calls_changed"] < 1
    reasons, vectors = rows(run / "justifications.csv"), rows(run / "codebook.csv")
    assert len(reasons) == 240
    for reason in reasons:
        assert splits[reason["row"]]["repeat 1"] not in {
            splits[n]["repeat 1"] for n in reason["similar_rows"].split()
        }
        assert any(all(v[key] == reason[key] for key in ("fit", "vector", "vector_outcome")) for v in vectors)


def test_users_text_stays_text(run):
    report = (run / "report.html").read_text(encoding="utf-8")
    assert "AMH &lt;i&gt;$x$" in report and "<i>" not in report and "<b>" not in report
    assert "<b>" not in (run / "model/README.md").read_text(encoding="utf-8")
    assert not any(",=" in path.read_text(encoding="utf-8") for path in run.glob("*.csv"))


@pytest.mark.usefixtures("undrawn")
def test_held_out_rows_choose_nothing(fit, table, rows):
    """Rows 0 to 59 are a fold, and those from 180 the test set. Each is spoilt in turn."""

    def place(index):
        return {"fold": min(index // 60, 2), "split": "test" if index >= 180 else "train"}

    def spoilt(first):
        def change(index, row):
            wrong = {"Live birth": 1 - row["Live birth"]} if first <= index < first + 60 else {}
            wild = {"Age": 90, "AMH <i>$x$": "", "Cause": "new"} if first + 30 <= index < first + 60 else {}
            return place(index) | wrong | wild

        return fit(table(change), "prepare.impute=[median,mean]")

    clean, fold, test = spoilt(1000), spoilt(0), spoilt(180)
    for run, name in [(fold, "predictions.csv"), (test, "test_predictions.csv")]:
        assert (chances(rows(run / name))[:30] == chances(rows(clean / name))[:30]).all()
    assert (
        chances(rows(fold / "predictions.csv"))[60:] != chances(rows(clean / "predictions.csv"))[60:]
    ).any()
    assert (test / "model/model.safetensors").read_bytes() == (clean / "model/model.safetensors").read_bytes()


@pytest.mark.usefixtures("undrawn")
def test_what_images_add_and_predicting_with_them(fit, table, rows, tmp_path):
    path, rng = table(lambda i, _: {"id": f"e{i}"}), np.random.default_rng(0)
    images = [{"id": row["id"], "p_good": rng.normal(int(row["Live birth"]), 0.8)} for row in rows(path)]
    write_table(joined := tmp_path / "images.csv", images)
    run, without = (
        fit(path, f"images.table={joined}", "images.id=id", "models=logistic"),
        fit(path, "models=logistic"),
    )
    scores = measured(run)["cross_validation"]
    assert (
        scores["models"]["clinical_only"]["auc"]
        == measured(without)["cross_validation"]["models"]["best"]["auc"]
    )
    assert scores["best_minus"]["clinical_only"]["auc"]["ci_low"] > 0
    assert "without images, the AUC is higher" in (run / "report.html").read_text(encoding="utf-8")
    with pytest.raises(UserError, match=r"images\.table"):
        imaging.outcome_predict(run, path, out=tmp_path / "p")
    assert (
        len(
            rows(
                imaging.outcome_predict(run, path, f"images.table={joined}", out=tmp_path / "p")
                / "predictions.csv"
            )
        )
        == 240
    )


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("models", ["svm", "logistic,svm"])
def test_the_published_protocol_and_its_exact_svm(fit, table, rows, models):
    def columns(index, row):
        history = {
            f"Previous {what}": index % n % 2
            for n, what in enumerate(["live birth", "miscarriage", "abortion"], 3)
        }
        return history | {"BMI": 19 + index % 13, "Duration of infertility": index % 7}

    rename = "table.rename=AMH <i>$x$ = AMH; Cause = Type of infertility"
    run = fit(table(columns), "experiment=qiu", rename, "split.repeats=2", f"models={models}", "svm.C=[1e-6]")
    found = measured(run)
    assert len(found["features"]) == 8 and len(rows(run / "predictions.csv")) == 218
    assert found["test"]["n"] == pytest.approx(0.3 * 218, abs=4)
    assert found["best"] == models.split(",")[0]
    stored = "Kernel" in (run / "model/model.json").read_text(encoding="utf-8")
    assert (
        stored
        == ("holds training patients' rows" in (run / "model/README.md").read_text("utf-8"))
        == (models == "svm")
    )


@pytest.mark.usefixtures("undrawn")
def test_a_run_is_repeated_from_its_config_and_never_overwritten(run, table, tmp_path):
    words = ["outcome", "fit", str(table()), "--config", str(run / "config.yaml"), "--out", str(tmp_path)]
    assert main([*words, "split.repeats=1"]) == 0
    assert (tmp_path / "predictions.csv").read_bytes() == (run / "predictions.csv").read_bytes()
    assert main(words) == 2


def test_a_missing_extra_says_how_to_install_it(fit, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(UserError, match=r"pip install 'imaging\[clinical\]'"):
        fit(table())


def test_xgboost_without_openmp_on_macos_stops_before_any_work(tmp_path, monkeypatch):
    message = (
        "XGBoost Library (libxgboost.dylib) could not be loaded. Library not loaded: @rpath/libomp.dylib"
    )
    (tmp_path / "xgboost.py").write_text(
        f"class XGBoostError(ValueError): ...\nraise XGBoostError({message!r})"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    monkeypatch.setattr("imaging.clinical.extra.sys", SimpleNamespace(platform="darwin"))
    with pytest.raises(UserError, match=r"brew install libomp\n.*models=logistic"):
        imaging.outcome_fit(tmp_path / "not even read.csv", target="LB", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_predicting_imports_nothing_heavy():
    code = "import sys, imaging.clinical.outcome.predict\n"
    code += "sys.exit(bool({'torch', 'sklearn', 'xgboost'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
