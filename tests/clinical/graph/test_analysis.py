import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import imaging
from imaging.errors import UserError

ODD = "<b>$E_2^$"  # markup in HTML, and a broken formula in a figure


@pytest.fixture
def table():
    rng, size = np.random.default_rng(0), 600
    amh = rng.gamma(4, size=size)
    eggs = 1 + rng.poisson(6 * np.sqrt(amh))
    e2 = 20 * eggs + 60 * rng.normal(size=size)
    mii = rng.binomial(eggs, expit(1 + (e2 - 20 * eggs) / 100))
    embryos = rng.integers(1, 3, size)
    beats = rng.binomial(embryos, expit((eggs - 14) / 4))
    return pd.DataFrame({"AMH": amh, "Eggs": eggs, "MII": mii, "E2": e2, "N": embryos, "FH": beats})


@pytest.fixture
def run(tmp_path, monkeypatch):
    def analyse(table, *words, columns=None, drawn=False):
        if isinstance(table, pd.DataFrame):
            table.to_csv(tmp_path / "table.csv", index=False)
            table = tmp_path / "table.csv"
        if not drawn:  # the slowest step by far
            monkeypatch.setattr("imaging.clinical.graph.report.sections", lambda _: [])
        folder = imaging.graph(table, "checks.sets=0", *words, columns=columns, out=tmp_path / "out")
        return json.loads((folder / "metrics.json").read_bytes())

    return analyse


def test_every_analysis_through_the_command(table, run, rows, tmp_path):
    metrics = run(
        table.rename(columns={"E2": ODD}),
        f"tiers=amh; eggs, MII, {ODD}",
        "checks.sets=100",
        *("transfer.heartbeats=FH", "transfer.embryos=N", "transfer.inputs=AMH,Eggs"),
        *("eggs.count=Eggs", "eggs.mature=MII", f"eggs.given={ODD}", f"eggs.hormones={ODD}"),
        drawn=True,
    )
    assert metrics["graph"]["graphs"] == {"all": 543, "matching": 8, "within_tiers": 2}
    edges = {frozenset((row["from"], row["to"])): row["oriented"] for row in rows(tmp_path / "out/edges.csv")}
    assert edges.pop(frozenset(("MII", ODD))) == "False" and frozenset(("Eggs", "FH")) in edges
    assert list(edges.values()) == ["True"] * 4
    tests = rows(tmp_path / "out/independencies.csv")
    assert list(tests[0])[:7] == ["a", "b", "given", "r", "p", "n", "independent"]
    assert len(tests) == 24 and all(row["r_test"] for row in tests)
    assert (metrics["checks"]["n_train"], metrics["checks"]["n_test"]) == (450, 150)
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ODD not in report and "&lt;b&gt;" in report
    assert report.count('<div class="panels">') == 8


def test_a_run_is_repeated_from_its_config(table, run, tmp_path):
    run(table, "seed=3", "tiers=AMH; Eggs", columns=["AMH", "Eggs"])
    again = imaging.graph(tmp_path / "table.csv", config=tmp_path / "out/config.yaml", out=tmp_path / "again")
    assert (again / "independencies.csv").read_bytes() == (tmp_path / "out/independencies.csv").read_bytes()


def test_it_says_when_no_graph_fits(run, tmp_path):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    metrics = run(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}), "tiers=c; a, b", drawn=True)
    assert not metrics["graph"]["fits"] and metrics["graph"]["graphs"]["within_tiers"] == 0
    assert "No graph fits" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "checks" not in metrics and any("No check" in text for text in metrics["warnings"])


def test_missing_values_groups_and_far_values(table, run):
    table.loc[table["Eggs"] + np.arange(600) % 7 < 12, "MII"] = np.nan
    table.loc[:4, "AMH"], table.loc[9, "AMH"] = np.nan, 500
    metrics = run(table.assign(Patient=np.arange(600) // 2), "checks.sets=100", columns="AMH,Eggs,MII")
    assert metrics["graph"]["variables"][-1] == "MII recorded" and metrics["graph"]["n"] == 595
    assert metrics["group"] == "Patient" and metrics["checks"]["ranks"]["independencies"]
    assert any("row 11: 'AMH' is over 10" in text for text in metrics["warnings"])


def test_patients_are_found_by_the_shared_rule(table, run):
    ids = [f"{index // 2:03}" if index % 2 else f"{index // 2}.0" for index in range(600)]
    table = table.assign(Group=np.arange(600) // 2 % 2, patient_id=ids)
    metrics = run(table, "rows.one_per_group=true", columns="AMH,Eggs")
    assert (metrics["group"], metrics["graph"]["n"]) == ("patient_id", 300)


def test_a_row_for_each_embryo_equals_a_row_for_each_cycle(table, run, tmp_path):
    by_cycle = run(table, "transfer.heartbeats=FH", "transfer.embryos=N", columns="Eggs")["transfer"]
    (tmp_path / "out").rename(tmp_path / "first")
    table["id"] = table.index
    embryos = pd.concat([table.loc[table.index.repeat(table["N"])], table.assign(FH=np.nan)])
    by_embryo = run(
        embryos.sample(frac=1, random_state=0), "transfer.heartbeats=FH", "transfer.cycle=id", columns="Eggs"
    )["transfer"]
    assert by_embryo["log_evidence"] == pytest.approx(by_cycle["log_evidence"], abs=1e-3)
    assert by_embryo["embryos"] == table["N"].sum()


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (lambda t: t[:20], [], "too few rows.*has 20"),
        (lambda t: t.assign(AMH=3), [], "'AMH' is constant"),
        (lambda t: t.assign(AMH="high"), [], "'AMH' holds text"),
        (lambda t: t.assign(AMH=["?x", *t["AMH"][1:]]), [], r"'\?x' in row 2"),
        (lambda t: t.assign(AMH=np.nan), [], "'AMH' has 0 values"),
        (lambda t: t.assign(AMH=t["Eggs"] - t["MII"]), [], "copy, multiple or sum"),
        (lambda t: t.assign(AMH=t["AMH"][:300], MII=t["MII"][300:]), [], "both recorded in 0 rows"),
        (lambda t: t.assign(patient=[None, *range(599)]), [], "row 2: 'patient' is empty"),
        (lambda t: t.assign(AMH=[999, *t["AMH"][1:]]), [], "table.missing"),
        (lambda t: t, ["columns=AMH"], "two or more columns"),
        (lambda t: t, ["columns=AMH,amh"], "named twice"),
        (lambda t: t, ["tiers=AMH; Eggs"], "does not for MII"),
        (lambda t: t, ["eggs.count=MII", "eggs.mature=Eggs"], "more mature eggs than eggs"),
        (lambda t: t, ["transfer.heartbeats=FH"], "needs either"),
        (lambda t: t, ["transfer.heartbeats=E2", "transfer.embryos=N"], "'E2' is not a count"),
        (
            lambda t: t.assign(id=t.index // 2),
            ["transfer.heartbeats=FH", "transfer.cycle=id"],
            "different counts",
        ),
    ],
)
def test_mistakes(table, run, tmp_path, change, words, message):
    with pytest.raises(UserError, match=message):
        run(change(table), "columns=AMH,Eggs,MII", *words)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(table, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(UserError, match=r"pip install .*clinical"):
        run(table, columns="AMH,Eggs", drawn=True)


def test_kromp(shared, run, rows, tmp_path):
    metrics = run(shared / "clinical/kromp_2023.csv", "experiment=kromp")
    found = {
        row["given"]: (round(float(row["r"]), 3), row["n"])
        for row in rows(tmp_path / "out/independencies.csv")
        if row["given"]
    }
    assert found == {"COC": (-0.005, "565"), "AMH": (0.848, "565"), "MII": (0.176, "565")}
    assert round(metrics["maturation"]["fraction_against_eggs"]["r"], 2) == -0.28


def test_stimulation(shared, run):
    assert (
        run(shared / "clinical/stimulation.csv", "experiment=stimulation")["hormones"]["MaxE2"]["mean"][
            "order"
        ]
        == 2
    )


def test_hfea_twins_need_the_extra_terms(shared, run):
    twins = run(shared / "clinical/hfea_2015_2016.zip", "experiment=hfea_transfers")["transfer"][
        "held_out_twins"
    ]
    plain, *_, both = (row for row in twins if row["embryos"] == "all")
    assert abs(both["expected"] - both["observed"]) < 2 * both["sd"]
    assert plain["expected"] < 0.7 * plain["observed"] and both["brier"] < plain["brier"]
