import csv
import json
from pathlib import Path

import pytest

from imaging.errors import UserError
from imaging.studies.agreement.study import agreement

OBSERVERS = Path(__file__).parents[4] / "shared" / "data" / "observers"
needs_workbooks = pytest.mark.skipif(
    not OBSERVERS.is_dir(), reason="the workbooks of Raes et al. are not in shared/data beside the repository"
)
# Table 2 of Shrout and Fleiss (1979).
JUDGES = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]


def tidy(folder, **methods):
    lines = [
        f"{method},{subject},_<b>$\\x{observer}$,{value}"
        for method, rows in methods.items()
        for subject, row in enumerate(rows)
        for observer, value in enumerate(row)
    ]
    path = folder / "ratings.csv"
    path.write_text("\n".join(["method,id,observer,value", *lines]))
    return path


def results(folder):
    rows = list(csv.DictReader((folder / "agreement.csv").read_text().splitlines()))
    metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    return rows, metrics, (folder / "report.html").read_text(encoding="utf-8")


def test_a_tidy_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = agreement(tidy(tmp_path, score=JUDGES))
    [row], metrics, report = results(folder)
    assert folder == Path("runs/agreement")
    assert list(row)[:7] == ["method", "comparison", "icc", "ci_low", "ci_high", "n", "band"]
    assert (float(row["icc"]), row["band"]) == (pytest.approx(0.29, abs=0.005), "fair")
    assert metrics["methods"]["score"]["distribution"]["median"] == 6
    assert not metrics["warnings"]
    assert "0.290 (no interval: fewer than 10 subjects), fair" in report
    assert "0.019 to 0.761" in report and "<b>" not in report


def test_a_method_without_an_icc_says_why(tmp_path, caplog):
    table = tidy(tmp_path, score=JUDGES, flat=[[2, 2]] * 3, alone=[[1], [2]], blank=[["", ""]])
    rows, _, _ = results(agreement(table, tmp_path / "out"))
    assert [(row["method"], row["icc"], row["band"]) for row in rows[1:]] == [("flat", "", "")]
    for text in ("flat: the ICC is undefined", "alone has no ICC", "blank has no ICC"):
        assert text in caplog.text


def test_a_reversed_scale_is_named(tmp_path):
    _, metrics, _ = results(
        agreement(tidy(tmp_path, score=[[n, n, 4 - n] for n in range(5)] * 4), tmp_path / "out")
    )
    [warning] = metrics["warnings"]
    assert "x2$ rates high" in warning


@pytest.mark.parametrize("ratings", [[[1], [2]], [[1, 2]], [[1, ""], ["", 2]]])
def test_nothing_to_compare(tmp_path, ratings):
    with pytest.raises(UserError, match="nothing to compare"):
        agreement(tidy(tmp_path, score=ratings), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@needs_workbooks
def test_the_papers_values(tmp_path):
    rows, metrics, _ = results(agreement(OBSERVERS / "expansion_232.xlsx", tmp_path))
    area = [0.8983, 0.9013, 0.8998, 0.8725, 0.9008, 0.9632]
    distance = [0.5657, 0.5184, 0.5421, 0.6158, 0.5935, 0.6418]
    score = [0.2307, 0.3884, 0.3096, 0.6998, 0.1164, 0.5132]
    assert [float(row["icc"]) for row in rows] == pytest.approx(area + distance + score, abs=1e-4)
    overall = [float(row[limit]) for row in rows[2::6] for limit in ("ci_low", "ci_high")]
    assert overall == pytest.approx([0.85, 0.93, 0.44, 0.63, 0.12, 0.47], abs=0.005)
    assert not any(method["influential_values"] for method in metrics["methods"].values())


@needs_workbooks
def test_the_one_value_that_ruins_the_larger_workbook(tmp_path, caplog):
    rows, metrics, report = results(agreement(OBSERVERS / "expansion_260.xlsx", tmp_path))
    [found] = [value for method in metrics["methods"].values() for value in method["influential_values"]]
    assert (found["id"], found["observer"], found["repetition"]) == ("22.16", "3", "1")
    assert abs(float(rows[0]["icc"])) < 0.01 and float(rows[0]["icc_without_influential"]) > 0.9
    assert all("177111 (id 22.16" in text for text in (caplog.text, report))


@needs_workbooks
def test_alpha_of_twelve_embryologists_who_shared_the_embryos(tmp_path):
    rows, _, _ = results(agreement(OBSERVERS.parent / "gardner" / "ratings.csv", tmp_path))
    assert [float(row["alpha_ordinal"]) for row in rows] == pytest.approx([0.4305, 0.2297, 0.3431], abs=1e-4)
    assert all(row["robust_ci_low"] for row in rows) and (tmp_path / "kappa.csv").exists()
