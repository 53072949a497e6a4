"""Checks of a graph found on training rows: rank plots of P-values, and held-out variance explained."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np

from imaging.clinical.graph.dags import Dag, digraph
from imaging.clinical.graph.independence import Hypothesis, IndependenceTester, correlate, hypotheses
from imaging.clinical.graph.regression import Basis, Regression
from imaging.clinical.graph.sample import MIN_ROWS, Nodes, Sample, sample_clusters
from imaging.clinical.graph.search import implies
from imaging.clinical.graph.settings import CheckSettings
from imaging.progress import progress

PARTS = ("train", "test")
BLOCK = 2**16  # residuals at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Ranks:
    """Sorted P-values of the graph's independencies, (parts, tests), and of simulated sets by graph."""

    observed: np.ndarray
    simulated: dict[str, np.ndarray]
    rows: int

    def summary(self) -> dict[str, Any]:
        """Return, by graph and part, the share of sets whose P-values are as small, by their mean log."""

        def score(p: np.ndarray) -> np.ndarray:
            return np.log(p.clip(1e-300)).mean(-1)

        shares = {
            name: (1 + (score(sets) <= score(self.observed)).sum(0)) / (1 + len(sets))
            for name, sets in self.simulated.items()
        }
        return {
            "independencies": self.observed.shape[1],
            "sets": len(self.simulated["fitted"]),
            "rows": self.rows,
            "share_as_small": {name: dict(zip(PARTS, each, strict=True)) for name, each in shares.items()},
        }


def topological_order(dag: Dag, sample: Sample) -> list[int]:
    """Return the nodes with parents and indicators first, and otherwise by tier."""
    graph = digraph(dag)
    graph.add_edges_from((indicator, node) for node, indicator in sample.indicators.items())
    return list(nx.lexicographical_topological_sort(graph, key=lambda node: (sample.tiers[node], node)))


def fit_graph(tester: IndependenceTester, dag: Dag, full: bool) -> dict[int, Regression]:
    """Return each variable's regression on its parents, or if `full` on all before it, at order 1 or up."""
    order, fits = topological_order(dag, tester.sample), {}
    for position, node in enumerate(order):
        parents: Nodes = frozenset()
        for other in [*sorted(dag[node]), *(order[:position] if full else [])]:
            # An indicator cannot be regressed on a variable whose rows hold it constant.
            if tester.can_fit(node, tester.sample.recorded((node, other, *parents))):
                parents |= {other}
        recorded = tester.sample.recorded((node, *parents))
        fits[node] = tester.regression(node, parents - recorded, recorded, 1)
    return fits


def variance_explained(tester: IndependenceTester, dag: Dag, test: Sample) -> list[dict[str, Any]]:
    """Return the R² of each variable on the held-out rows that both graphs can predict."""
    fitted, full = fit_graph(tester, dag, False), fit_graph(tester, dag, True)
    found = []
    for node in fitted:
        values = test.values[test.rows(test.recorded((node, *full[node].inputs)))]
        if full[node].inputs and len(values) >= MIN_ROWS and np.ptp(values[:, node]):
            graph, whole = (
                1 - np.mean((values[:, node] - fits[node].predict(values)) ** 2) / values[:, node].var()
                for fits in (fitted, full)
            )
            row = {"variable": test.names[node], "n": len(values), "graph": graph, "full": whole}
            found.append(row | {"gain": whole - graph})
    return found


class Simulator:
    """Draws tables from fitted regressions, with resampled residuals and inside the range of the data."""

    def __init__(self, fits: dict[int, Regression], indicators: dict[int, int]) -> None:
        self.fits, self.indicators = fits, indicators
        self.residuals = {node: fit.basis.values[:, node] - fit.predict() for node, fit in fits.items()}

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return a table of shape (rows, variables)."""
        values = np.empty((rows, len(self.fits)), order="F")
        for node, fit in self.fits.items():
            mean, low, high = fit.predict(values), fit.basis.low[node], fit.basis.high[node]
            if fit.logistic:
                values[:, node] = np.where(low + (high - low) * rng.random(rows) < mean, high, low)
            else:
                values[:, node] = (mean + rng.choice(self.residuals[node], rows)).clip(low, high)
        for node, indicator in self.indicators.items():
            values[values[:, indicator] == 0, node] = np.nan
        return values


class BatchTester:
    """Tests on the same rows, all at once: by least squares, at the orders chosen on the real data."""

    def __init__(self, tester: IndependenceTester, asked: list[Hypothesis], recorded: Nodes) -> None:
        self.recorded, self.robust = recorded, tester.settings.errors == "robust"
        keys = list(dict.fromkeys((node, each.given) for each in asked for node in each[:2]))
        fits = [tester.regression(node, given, recorded) for node, given in keys]
        self.pairs = np.array([[keys.index((node, each.given)) for node in each[:2]] for each in asked]).T
        self.ddof = np.array([sum(fit.orders) for fit in fits])[self.pairs].max(0)
        self.basis, self.nodes = fits[0].basis, range(len(tester.sample.names))
        used = [Basis.positions(fit.inputs, fit.orders) for fit in fits]
        targets = [Basis.positions([node], [1])[1] for node, _ in keys]
        self.orders = [0] * len(self.nodes)
        for (response, _), fit in zip(keys, fits, strict=True):
            for node, order in [(response, 1), *zip(fit.inputs, fit.orders, strict=True)]:
                self.orders[node] = max(self.orders[node], order)
        columns = Basis.positions(self.nodes, self.orders)
        self.targets = columns.searchsorted(targets)
        sizes = np.array([len(each) for each in used])
        self.batches = [
            (chosen, columns.searchsorted([used[index] for index in chosen]))
            for chosen in (np.flatnonzero(sizes == size) for size in set(sizes))
        ]

    def p_values(self, parts: list[Sample]) -> np.ndarray:
        """Return P, shape (2, tests), on training and test rows, with coefficients from the former."""
        parts = [part.take(part.rows(self.recorded)) if self.recorded else part for part in parts]
        terms = [self.basis.expand(part.values, self.nodes, self.orders).T for part in parts]
        gram = terms[0] @ terms[0].T
        gram += np.diag(1 + 1e-12 * gram.diagonal())  # the prior, and enough to outlast rounding
        weights = np.eye(len(gram))[self.targets]
        for chosen, used in self.batches:
            moments = gram[used, self.targets[chosen, None], None]
            solved = np.linalg.solve(gram[used[..., None], used[:, None]], moments)
            weights[chosen[:, None], used] = -solved[..., 0]
        found = np.ones((len(parts), len(self.ddof)))
        for index, part in enumerate(parts):
            if len(part.values) < 3:
                continue
            residuals = weights.astype(np.float32) @ terms[index].astype(np.float32)
            step = 1 + BLOCK // len(part.values)
            for block in (slice(start, start + step) for start in range(0, len(self.ddof), step)):
                first, second = residuals[self.pairs[:, block]]
                ddof = self.ddof[block] * (index == 0)
                found[index, block] = correlate(first, second, part.groups, self.robust, ddof)[1]
        return found


def rank_p_values(
    tester: IndependenceTester, dag: Dag, test: Sample, settings: CheckSettings, rng: np.random.Generator
) -> Ranks | None:
    """Return observed and simulated P-values, or None if the graph implies no testable independence."""
    train = tester.sample
    share = min(1, settings.rows / (len(train.values) + len(test.values)))
    parts = [part.take(sample_clusters(part.clusters, share, rng)) for part in (train, test)]
    every = list(hypotheses(train, within_tiers=False))
    usable = (
        each
        for each in (every[index] for index in rng.permutation(len(every)))
        if implies(dag, train, each) and tester.held_out(each, parts[1])
    )
    by_rows = defaultdict(list)
    for each in islice(usable, settings.tests):
        by_rows[train.recorded((each.a, each.b, *each.given))].append(each)
    if not by_rows:
        return None
    batches = [BatchTester(tester, asked, recorded) for recorded, asked in by_rows.items()]

    def ranked(tables: list[Sample]) -> np.ndarray:
        return np.sort(np.hstack([batch.p_values(tables) for batch in batches]))

    sizes, simulated = [len(part.values) for part in parts], {}
    for name in ("fitted", "full"):
        simulator = Simulator(fit_graph(tester, dag, name == "full"), train.indicators)
        tables = (
            simulator.draw(sum(sizes), rng)
            for _ in progress(f"Sets from the {name} graph", range(settings.sets))
        )
        simulated[name] = np.array(
            [
                ranked([replace(train, values=rows, groups=None) for rows in np.split(table, sizes[:1])])
                for table in tables
            ]
        )
    return Ranks(ranked(parts), simulated, sum(sizes))
