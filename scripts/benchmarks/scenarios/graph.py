"""`imaging graph`: the verdict "No graph fits", tests of independence, and the other intervals."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import expit

from imaging.clinical.graph.eggs import hormone, maturation
from imaging.clinical.graph.independence import IndependenceTester
from imaging.clinical.graph.sample import Sample
from imaging.clinical.graph.search import find_graphs
from imaging.clinical.graph.settings import IndependenceSettings
from imaging.clinical.graph.transfers import Terms, Transfers, compare_inputs
from scenarios import Outcome, Scenario, covers

Table = tuple[list[np.ndarray], list[int]]  # columns and their tiers


def sample(columns: list[np.ndarray], tiers: list[int], groups: np.ndarray | None = None) -> Sample:
    return Sample(list("abcdefgh"[: len(columns)]), np.column_stack(columns) * 1.0, tiers, groups)


def tree(rows: int, rng: np.random.Generator) -> Table:
    """Age, AMH, eggs, mature eggs and estradiol, with skewed values."""
    age = np.rint(rng.normal(35, 4.5, rows))
    amh = np.exp(0.8 - 0.08 * (age - 35) + 0.7 * rng.normal(size=rows))
    eggs = 1 + rng.poisson(6 * np.sqrt(amh) * rng.gamma(10, 0.1, rows))
    return [age, amh, eggs, rng.binomial(eggs, 0.8), rng.gamma(eggs, 250)], [0, 0, 1, 1, 1]


def random_graph(rows: int, rng: np.random.Generator) -> Table:
    """Five variables; half of the pairs have an edge, of either sign."""
    values = rng.normal(size=(5, rows))
    weights = rng.uniform(0.2, 0.8, (5, 5)) * rng.choice([-1, 0, 0, 1], (5, 5))
    for node in range(5):
        values[node] += weights[node, :node] @ values[:node]
    return list(values), [0, 0, 1, 1, 2]


def wrong_tiers(rows: int, rng: np.random.Generator) -> Table:
    """An effect is put before its two causes."""
    a, b, noise = rng.normal(size=(3, rows))
    return [a + b + noise, a, b], [0, 1, 1]


def hidden_cause(rows: int, rng: np.random.Generator) -> Table:
    """a → b ← hidden → c ← d."""
    a, b, c, d, hidden = rng.normal(size=(5, rows))
    return [a, d, a + hidden + b, d + hidden + c], [0, 0, 1, 1]


def verdict(draw: Callable[..., Table], rows: int, rng: np.random.Generator) -> dict[str, Outcome]:
    found = find_graphs(IndependenceTester(sample(*draw(rows, rng)), IndependenceSettings()))
    return {
        "No graph fits": bool(found.conflicts),
        "Only: too few rows": bool(found.unresolved and not found.conflicts),
        "False U shape": any(edge.result and edge.result.u_shaped for edge in found.edges),
    }


def eggs_and_hormone(patients: int, cycles: int, rng: np.random.Generator) -> dict[str, Outcome]:
    """Eggs mature alone, and follicles make hormone alone. A patient's cycles share part of each value."""
    groups = np.arange(patients).repeat(cycles)
    eggs = 1 + rng.poisson(10 * rng.gamma(4, 0.25, patients)[groups])
    level = rng.gamma(eggs, 0.5) + rng.gamma(2, 0.5, patients)[groups]  # variance eggs / 4 + 1 / 2
    other = np.sqrt(eggs) * (rng.gamma(2, size=patients)[groups] + rng.gamma(2, size=len(eggs)))
    table = partial(sample, tiers=[0, 0, 0], groups=groups if cycles > 1 else None)
    test = IndependenceTester(table([level, other, eggs]), IndependenceSettings()).test(0, 1, frozenset([2]))
    mature = maturation(table([eggs, rng.binomial(eggs, 0.8)]), 0.05).metrics
    fit = hormone(table([eggs, level]), 0, 0.05)
    mean, variance = fit.metrics["mean"], fit.metrics["variance"]
    at = np.array([5.0, 10, 15])
    low, high = fit.mean.band(np.c_[at, at], fit.mean.robust_covariance(level, groups))
    return {
        "Independence test": test and test.p < 0.05,
        "Dispersion test": mature["wider_than_binomial"],
        "Curved mean test": mean["p_curved"] < 0.05,
        "Curved variance test": variance["p_curved"] < 0.05,
        "Dispersion": covers(mature["dispersion"], 1),
        "Slope of mean": covers(mean["slope"], 0.5),
        "Slope of variance": covers(variance["slope"], 0.25),
        "Curve's band": float(np.mean((low < at / 2 + 1) & (at / 2 + 1 < high))),
    }


def transfers(cycles: int, receptive: float, each: int, rng: np.random.Generator) -> dict[str, Outcome]:
    """With several cycles a patient, her own chance is shared by them, and the input has no effect."""
    groups = np.arange(cycles) // each
    age, embryos = rng.normal(size=cycles)[groups], rng.integers(1, 3, cycles)
    age = (age - age.repeat(embryos).mean()) / age.repeat(embryos).std()
    slope, own = (-0.4, 0) if each == 1 else (0, rng.normal(size=cycles)[groups])
    implanted = rng.binomial(embryos, expit(-0.7 + slope * age + own)) * (rng.random(cycles) < receptive)
    beats = implanted + rng.binomial(implanted, 0.015)
    data = Transfers(["age"], age.repeat(embryos)[:, None], embryos, beats, groups)
    found = compare_inputs(data, Terms(True, True))[1]
    return {
        "Cycle effect reported": found["cycle_effect"] if each == 1 else None,
        "Cycle's chance": covers(found["chances"]["cycle"], receptive) if each == 1 else None,
        "Twinning": covers(found["chances"]["twinning"], 0.015),
        "Log odds": covers(found["inputs"][0]["logit_per_sd"], slope),
    }


def scenarios() -> Iterator[Scenario]:
    designs = {
        "True tree": tree,
        "True random graph": random_graph,
        "Misfit: wrong tiers": wrong_tiers,
        "Misfit: hidden cause": hidden_cause,
    }
    for name, draw in designs.items():
        for rows in (200, 565, 2000):
            yield Scenario(f"{name}, {rows} rows", partial(verdict, draw, rows), 200)
    for patients, cycles in ((60, 1), (200, 1), (565, 1), (50, 4)):
        design = f"{patients} patients, {cycles} each"
        yield Scenario(f"Cycles of {design}", partial(eggs_and_hormone, patients, cycles), 800)
    for cycles, receptive in ((200, 1), (1000, 1), (300, 0.6), (1000, 0.6)):
        yield Scenario(
            f"{cycles} transfers, cycle's chance {receptive}", partial(transfers, cycles, receptive, 1), 200
        )
    yield Scenario("400 transfers, 4 a patient", partial(transfers, 400, 1, 4), 200)
