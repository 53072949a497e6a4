import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import imaging
from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.justify import Cases
from imaging.clinical.outcome.store import load_model
from imaging.clinical.outcome.unseen import UnseenCombinations
from imaging.errors import UserError

# Models of each format, trained on synthetic cycles. Users hold such models: never write them again.
STORED = Path(__file__).parent / "format_1"
HEADER = "cause;AGE;past_cycles;AMH <i>$x$"


@pytest.fixture
def predict(run, tmp_path, rows):
    def call(*lines, header=HEADER, words=(), model=run):
        (path := tmp_path / "new.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return rows(imaging.outcome_predict(model, path, *words, out=tmp_path / "out") / "predictions.csv")

    return call


@pytest.mark.parametrize("stored", [STORED, STORED.with_name("format_2")])
def test_a_stored_model_still_gives_its_numbers(tmp_path, rows, stored):
    out = imaging.outcome_predict(stored, stored / "expected.csv", out=tmp_path)
    for row in rows(out / "predictions.csv"):
        for key in (key for key in row if key.startswith(("p_", "best_"))):
            assert float(row[key]) == pytest.approx(float(row[f"input_{key}"]), abs=1e-8)
        assert row["flag"] == row["input_flag"] and float(row["best_ci_low"]) < float(row["p_best"])


def test_spelling_order_and_other_rows_change_nothing(predict):
    banded, exact, _ = predict("male;30;1-2;2.5", "MALE;30.0;2;2,5", "tubal;44;>2;9")
    (alone,) = predict("2.5;x;30;1-2;male", header="AMH <i>$x$;note;Age;Past cycles;Cause")
    assert banded["p_best"] == exact["p_best"] == alone["p_best"] and not exact["flag"]


def test_doubtful_rows_are_flagged(predict, fit, table, undrawn):
    old, new, gap, empty = predict("male;52;0;2", "uterine;30;0;2", "male;;0;2", "NA;;;")
    assert old["flag"] == "Age is outside the training range (24 to 44)"
    assert "seldom or never" in new["flag"] and gap["flag"] == "Age is missing" and gap["p_best"]
    assert (empty["p_best"], empty["flag"]) == ("", "no input is known")
    model = fit(table(), "models=logistic", "table.filters=Cause != male", "table.missing=999")
    (row,) = predict("male;999;0;2", model=model)
    assert "Age is missing" in row["flag"] and "training had only Cause != male" in row["flag"]
    both = predict("male;999;0;2", "male;-1;0;2", model=model, words=["table.missing=-1"])
    assert [row["p_best"]] * 2 == [each["p_best"] for each in both]


def test_combinations_that_training_never_saw_are_flagged():
    rng = np.random.default_rng(0)
    values = np.c_[rng.integers(0, 3, (3000, 4)), rng.normal(size=3000)]
    values[values[:, 0] == 0, 1] = 0  # no births without cycles
    values[(values[:, 0] == 1) & (values[:, 2] == 1) & (values[:, 3] == 1), 3] = np.nan
    inputs = [Input(name, False, {}, -9, 9) for name in "abcde"]
    unseen = UnseenCombinations.of(inputs, values)
    assert not any(unseen.flags(inputs, values))
    flags = unseen.flags(inputs, np.array([[0, 2, 0, 0, 0], [1, 0, 1, 1, 0], [0, np.nan, 0, 0, 0]]))
    assert [flag.partition(" of ")[2] for flag in flags] == ["a and b", "a and c and d", ""]


def test_common_values_that_never_occur_together_are_flagged_though_each_pair_does():
    values = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1], [0, 1, 1]], float)
    inputs = [Input(name, False, {}, 0, 9) for name in ("IVF cycles", "DI cycles", "births")]
    unseen = UnseenCombinations.of(inputs, values.repeat([600, 20, 100, 200, 1], 0))
    assert unseen.flags(inputs, np.array([[0.0, 0, 1]]))[0].endswith("IVF cycles and DI cycles and births")


def test_unreadable_cells_stop_it_until_they_are_explained(predict):
    with pytest.raises(UserError, match=r"'Feb\.50' in row 2"):
        predict("male;30;0;Feb.50")
    with pytest.raises(UserError, match="missing='AGE = 999'"):
        predict("male;999;0;2")
    repaired, typed = predict("male;30;0;Feb.50", "male;30;0;2.5", words=["table.excel_dates=repair"])
    assert repaired["p_best"] == typed["p_best"]
    with pytest.raises(UserError, match="columns: Age"):
        predict("male;0;2", header="Cause;Past cycles;AMH <i>$x$")
    with pytest.raises(UserError, match="not a setting"):
        predict("male;30;0;2", words=["seed=1"])


def test_similar_cases_come_from_the_run_and_not_from_the_model(predict, run, rows, tmp_path):
    patient = rows(run / "predictions.csv")[5]
    line = ";".join(patient[key] for key in ("Cause", "Age", "Past cycles", "AMH <i>$x$"))
    predict(line)
    assert rows(tmp_path / "out/justifications.csv")[0]["similar_rows"].startswith("7 ")
    predict(line, model=run / "model")
    assert list(rows(tmp_path / "out/justifications.csv")[0]) == [
        "row",
        "vector",
        "vector_outcome",
        "distance",
    ]


def test_the_model_folder_holds_no_training_row(run):
    model, cases = load_model(run), Cases.read(run, 4)
    encoded = model.predictors["svm"].encoder(cases.values)
    points = [
        a for a in load_file(run / "model/model.safetensors").values() if a.shape[1:] == encoded.shape[1:]
    ]
    assert points and np.linalg.norm(np.vstack(points)[:, None] - encoded, axis=2).min() > 0.05


def edit(change):
    return lambda content: json.dumps(json.loads(content) | change).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", edit({"format_version": 3}), "Upgrade"),
        ("model.json", edit({"kind": "classification"}), "not an outcome model"),
        ("model.json", lambda content: content.replace(b'"high": 44.0', b'"high": 45.0'), "damaged"),
        ("model.json", lambda content: content[:-40], "damaged"),
        ("model.json", lambda content: b"[]", "damaged"),
        ("model.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
    ],
)
def test_damaged_and_newer_models_are_refused(tmp_path, name, damage, message):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(damage((STORED / name).read_bytes()))
    with pytest.raises(UserError, match=message):
        load_model(tmp_path)
