"""How often `imaging graph` and the PC algorithm recover known graphs, and how long a whole run takes.

    python scripts/benchmarks/graph.py recovery [--first-seed 0] [--seeds 20]
    python scripts/benchmarks/graph.py timing

Needs the `clinical` and `benchmarks` extras. The graphs are Figures 3a and 5e of Leahy, Racowsky and
Needleman as their text describes them, at their sample sizes. Conditional correlations are near the paper's
where it states one; the other strengths and all the curves are invented, and none is a polynomial.
"""

import argparse
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import imaging
from imaging.clinical.graph.independence import IndependenceTester
from imaging.clinical.graph.reading import SampleReader
from imaging.clinical.graph.search import find_graphs
from imaging.clinical.graph.settings import GraphSettings, TransferSettings
from imaging.clinical.graph.transfers import Terms, compare_inputs

Skeleton = set[frozenset[str]]
STIMULATION = {
    "Age": "",
    "BMI": "Age",
    "AMH": "Age",
    "FSH": "Age BMI AMH",
    "HMG": "Age AMH FSH",
    "Eggs": "AMH HMG",
    "E2": "Age BMI FSH HMG Eggs",
    "MII": "Eggs E2",
}
EMBRYOS = {"Age": "", "BMI": "Age", "MII": "Age", "Day3": "Age", "Day5": "Age Day3", "FH": "Age Day5"}
STIMULATION_TIERS = "Age,BMI,AMH; FSH,HMG; Eggs,E2,MII"


def z(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def stimulation(rng: np.random.Generator, cycles: int = 4910, random_signs: bool = False) -> pd.DataFrame:
    def effects(*terms: np.ndarray) -> np.ndarray:
        """Those that the paper gives no figure for. Their signs decide which paths cancel."""
        return sum(term * (rng.choice([-1, 1]) if random_signs else 1) for term in terms)

    def noise() -> np.ndarray:
        return rng.normal(size=cycles)

    age = (36.5 + 4.5 * noise()).clip(22, 46)
    bmi = 25 * np.exp(0.025 * z(age) + 0.2 * noise())
    amh = rng.gamma(1.5, 0.7 + 2.2 * expit((35 - age) / 3))
    reserve = z(np.log1p(amh))
    fsh = 300 + 60 * (effects(0.3 * z(np.exp(age / 12)), 0.2 * z(np.log(bmi)), -0.5 * reserve) + noise())
    hmg = 150 + 40 * (effects(0.25 * z(age), -0.25 * reserve, 0.5 * np.tanh(z(fsh))) + noise())
    eggs = 1 + rng.poisson((12 + 3.8 * reserve - 1.2 * np.tanh(z(hmg))).clip(1) * rng.gamma(7, 1 / 7, cycles))
    drive = effects(0.15 * z(age), -0.2 * z(np.log(bmi)), -0.2 * np.tanh(z(fsh)), 0.2 * z(hmg))
    e2 = 2200 + 600 * (0.9 * z(np.sqrt(eggs)) + drive + noise())
    mii = rng.binomial(eggs, expit(1.1 + 0.165 * np.tanh(z(e2)) + 0.6 * noise()))
    return pd.DataFrame(dict(zip(STIMULATION, [age, bmi, amh, fsh, hmg, eggs, e2, mii], strict=True)))


def embryos(rng: np.random.Generator, cycles: int = 7399, count: int = 57_827) -> pd.DataFrame:
    """A row for each embryo. Clinics culture to day 5 where the outlook is good, and transfer the best."""
    age = (36.5 + 4.5 * rng.normal(size=cycles)).clip(22, 46)
    bmi = 25 * np.exp(0.025 * z(age) + 0.2 * rng.normal(size=cycles))
    mii = 1 + rng.poisson((6 + 7 * expit((36 - age) / 3)) * rng.gamma(4, 1 / 4, cycles))
    cycle = np.sort(
        np.append(
            np.arange(cycles), rng.choice(np.arange(cycles).repeat(mii - 1), count - cycles, replace=False)
        )
    )
    older = z(np.logaddexp(0, (age - 35) / 3))[cycle]
    day3 = np.rint(7.3 - 0.17 * older + 2 * rng.normal(size=count)).clip(1, 14)
    day5 = np.rint(5 + 1.4 * np.tanh((day3 - 7) / 2) - 0.24 * older + 1.8 * rng.normal(size=count)).clip(1, 9)
    cultured = (rng.random(cycles) < expit(0.3 + z(np.log(mii)) - 0.6 * z(age) - 0.2 * z(bmi)))[cycle]
    recorded = cultured & (rng.random(count) < expit(2 + 0.5 * (day3 - 7)))
    table = pd.DataFrame(
        {"cycle": cycle, "Age": age[cycle], "BMI": bmi[cycle], "MII": mii[cycle], "Day3": day3}
    )
    table["Day5"] = np.where(recorded, day5, np.nan)
    looks = pd.Series(np.where(recorded, 20 + day5, day3) + 2 * rng.normal(size=count))
    wanted = 1 + rng.binomial(3, expit(z(age) - 1))
    chosen = (looks.groupby(cycle).rank(ascending=False) <= wanted[cycle]) & (recorded == cultured)
    implants = chosen & (rng.random(count) < expit(-1.3 - 0.6 * older + 1.2 * np.tanh((day5 - 5) / 3)))
    table["FH"] = implants.groupby(cycle).transform("sum").where(chosen)
    return table


def ours(path: Path, settings: GraphSettings) -> tuple[Skeleton, bool]:
    """The command's own steps, without its checks and report."""
    source = SampleReader(path, settings)
    sample = source.graph_sample()
    graphs = find_graphs(IndependenceTester(sample, settings.independence))
    found = {frozenset(sample.names_of((edge.source, edge.target))) for edge in graphs.edges}
    if settings.transfer.heartbeats:
        inputs = compare_inputs(source.transfers(), Terms(True, True))[1]["inputs"]
        found |= {frozenset((each["input"], "FH")) for each in inputs if each["order"]}
    return found, not graphs.conflicts


def pc_skeleton(table: pd.DataFrame, alpha: float) -> Skeleton:
    """Fisher's z, on the rows that have each test's variables. PC's skeleton makes no use of tiers."""
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery

    if "FH" in table:  # PC has no model of transfers, so an embryo gets its cycle's share of heartbeats
        table = table.assign(FH=table["FH"] / table.groupby("cycle")["FH"].transform("count")).drop(
            columns="cycle"
        )
    values = table.to_numpy(float)
    test = CIT(values, "mv_fisherz" if np.isnan(values).any() else "fisherz")
    marks = skeleton_discovery(values, alpha, test, show_progress=False).G.graph
    return {frozenset(table.columns[[a, b]]) for a, b in combinations(range(len(marks)), 2) if marks[a, b]}


def recovery(seeds: range, folder: Path) -> None:
    transfer = TransferSettings(heartbeats="FH", cycle="cycle")
    figures = {
        "3a": (stimulation, STIMULATION, GraphSettings(list(STIMULATION), STIMULATION_TIERS)),
        "3a, random signs": (
            partial(stimulation, random_signs=True),
            STIMULATION,
            GraphSettings(list(STIMULATION), STIMULATION_TIERS),
        ),
        "5e": (
            embryos,
            EMBRYOS,
            GraphSettings(list(EMBRYOS)[:-1], "Age,BMI; MII; Day3; Day5", transfer=transfer),
        ),
    }
    for name, (draw, parents, settings) in figures.items():
        truth = {frozenset((parent, child)) for child in parents for parent in parents[child].split()}
        results: dict[str, list[Skeleton]] = {}
        fitting = 0
        for seed in seeds:
            table = draw(np.random.default_rng(seed))
            table.to_csv(folder / "table.csv", index=False)
            skeleton, fits = ours(folder / "table.csv", settings)
            fitting += fits
            found = {"imaging graph": skeleton}
            if not settings.transfer.heartbeats:
                found["imaging graph, no tiers"] = ours(
                    folder / "table.csv", GraphSettings(settings.columns)
                )[0]
            found |= {f"PC, alpha {alpha}": pc_skeleton(table, alpha) for alpha in (0.05, 0.01, 0.001)}
            for method, edges in found.items():
                results.setdefault(method, []).append({edge for edge in edges if edge <= parents.keys()})
        print(f"Figure {name}: {len(truth)} edges; a graph fitted in {fitting} of {len(seeds)}")
        for method, skeletons in results.items():
            errors = Counter(
                ("-" if edge in truth else "+") + "/".join(sorted(edge))
                for each in skeletons
                for edge in each ^ truth
            )
            print(
                f"  {method:24} exact {skeletons.count(truth):2}, wrong edges {errors.total():3}: "
                f"{dict(errors)}",
                flush=True,
            )


def timing(folder: Path) -> None:
    stimulation(np.random.default_rng(0), 5000).to_csv(folder / "table.csv", index=False)
    for index, words in enumerate([[f"tiers={STIMULATION_TIERS}"], [], ["checks.sets=0"]]):
        start = time.process_time()
        imaging.graph(folder / "table.csv", *words, columns=list(STIMULATION), out=folder / str(index))
        print(
            f"{' '.join(words) or 'no tiers':45} {time.process_time() - start:5.1f} s of CPU time", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["recovery", "timing"])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "timing":
            timing(Path(scratch))
        else:
            recovery(range(options.first_seed, options.first_seed + options.seeds), Path(scratch))
