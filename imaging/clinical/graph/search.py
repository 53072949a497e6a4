"""Finds the graphs whose d-separations match the tests, or the closest where none does.

In a given order of the variables, each needs as parents those earlier ones that it is not independent of.
A graph that matches the tests is the one of its own order and has the fewest edges of any (Raskutti and
Uhler's sparsest permutation). Parents depend only on the set of earlier variables, so the search visits
sets, not orders or graphs.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import networkx as nx
from scipy.special import ndtri

from imaging.clinical.graph.dags import (
    Dag,
    adjacent,
    arrows,
    d_separated,
    digraph,
    equivalence_class,
    pattern,
)
from imaging.clinical.graph.independence import Hypothesis, IndependenceTester, PartialCorrelation, hypotheses
from imaging.clinical.graph.sample import Nodes, Sample
from imaging.progress import progress

MAX_TIES = 64  # classes of graphs kept for one set of variables


@dataclass(frozen=True)
class Edge:
    """An edge, with its test given the other parents of `target`."""

    source: int
    target: int
    oriented: bool  # the same way in every graph kept
    disputed: bool  # a graph kept lacks it, or a test finds its ends independent
    hypothesis: Hypothesis
    result: PartialCorrelation | None


@dataclass(frozen=True)
class SearchResult:
    """The graphs that match the tests best."""

    dag: Dag  # one of the graphs kept, from the class that agrees with the most tests
    edges: list[Edge]
    rival_edges: list[tuple[int, int]]  # only in other graphs kept
    count: int  # graphs kept
    count_without_tiers: int
    truncated: bool  # there were more ties than were followed
    results: dict[Hypothesis, PartialCorrelation]
    implied: set[Hypothesis]  # the tests in which `dag` has a d-separation
    conflicts: list[Hypothesis]  # no graph fits unless this is empty
    unresolved: list[Hypothesis]  # tests against the graph that too few rows can explain

    def missing_edges(self) -> list[Hypothesis]:
        """Return, for each pair without an edge, the test given the smallest set that separates it."""
        ranked = sorted(self.implied, key=lambda each: (len(each.given), sorted(each.given)), reverse=True)
        return sorted({each[:2]: each for each in ranked}.values(), key=lambda each: each[:2])


def find_graphs(tester: IndependenceTester) -> SearchResult:
    """Run every test, and return the sparsest graphs that the fewest tests speak against."""
    graphs = _search(tester)
    return _search(tester) if tester.add_u_shapes(graphs.missing_edges()) else graphs


def _search(tester: IndependenceTester) -> SearchResult:
    sample = tester.sample
    # Tests with the same given set share their residuals.
    asked = sorted(hypotheses(sample), key=lambda each: (len(each.given), sorted(each.given)))
    results = {each: result for each in progress("Tests", asked) if (result := tester.test(*each))}
    candidates, truncated = _sparsest(tester)
    implied = {dag: {each for each in results if implies(dag, sample, each)} for dag in candidates}
    doubts = {dag: _contrary_tests(dag, results, implied[dag], tester.settings.alpha) for dag in candidates}

    def pairs_in_doubt(dag: Dag) -> int:
        return len({each[:2] for each in doubts[dag]})

    def disagreements(dag: Dag) -> int:
        return sum(result.independent != (each in implied[dag]) for each, result in results.items())

    fewest = min(map(pairs_in_doubt, candidates))
    kept = sorted((dag for dag in candidates if pairs_in_doubt(dag) == fewest), key=disagreements)
    best, classes = kept[0], [equivalence_class(dag, sample.tiers) for dag in kept]
    possible = set().union(*(found for _, found in classes))
    doubted = {frozenset(each[:2]) for each in doubts[best]}
    edges = []
    for source, target in arrows(best):
        disputed = {source, target} in doubted or not all(adjacent(dag, source, target) for dag in kept)
        hypothesis = tester.hypothesis(
            source, target, sample.conditioning_set(source, _adjustment(best, sample, target))
        )
        oriented = (target, source) not in possible
        edges.append(Edge(source, target, oriented, disputed, hypothesis, tester.test(*hypothesis)))
    conflicts = [
        each for each in doubts[best] if _is_conclusive(each, best, edges, tester, len(implied[best]))
    ]
    return SearchResult(
        best,
        edges,
        sorted({(min(pair), max(pair)) for pair in possible if not adjacent(best, *pair)}),
        sum(count for count, _ in classes),
        sum(equivalence_class(dag, [0] * len(dag))[0] for dag in kept),
        truncated,
        results,
        implied[best],
        conflicts,
        [each for each in doubts[best] if each[:2] not in {other[:2] for other in conflicts}],
    )


def implies(dag: Dag, sample: Sample, hypothesis: Hypothesis) -> bool:
    """Return whether the graph predicts that independence, in the rows that have its variables."""
    a, b, given = hypothesis
    return not adjacent(dag, a, b) and d_separated(dag, a, b, given | sample.recorded((a, b, *given)))


def _adjustment(dag: Dag, sample: Sample, node: int) -> Nodes:
    """Return a node's parents, and those of the indicators that select its rows."""
    return dag[node].union(*(dag[each] for each in sample.recorded((node, *dag[node]))))


def detectable_correlation(error: float, alpha: float) -> float:
    """Return the r that a test with this standard error finds four times in five."""
    return float(error * (ndtri(1 - alpha / 2) + ndtri(0.8)))


def _contrary_tests(
    dag: Dag, results: dict[Hypothesis, PartialCorrelation], implied: set[Hypothesis], alpha: float
) -> list[Hypothesis]:
    """Return the d-separations found dependent, with Bonferroni's correction, and edges that seem cancelled.

    Only an edge on a loop can be cancelled by another path. Given a descendant of its child, which may be
    nearly a copy of the child, any edge can look weak.
    """
    graph = digraph(dag)
    bridges = set(map(frozenset, nx.bridges(graph.to_undirected())))
    later = {
        (min(edge), max(edge)): nx.descendants(graph, edge[1])
        for edge in graph.edges
        if frozenset(edge) not in bridges
    }
    return [
        each
        for each, result in results.items()
        if (
            each[:2] in later and each.given.isdisjoint(later[each[:2]])
            if result.independent
            else each in implied and result.p * len(implied) < alpha
        )
    ]


def _is_conclusive(
    hypothesis: Hypothesis, dag: Dag, edges: list[Edge], tester: IndependenceTester, implied: int
) -> bool:
    """Return whether a contrary test shows misfit, and not just low power."""
    result, rule = tester.test(*hypothesis), tester.settings
    assert result
    if not result.independent:  # stronger than an edge that the search could have missed
        missed = max(detectable_correlation(result.se, rule.alpha), rule.threshold)
        return bool(abs(result.r) + ndtri(rule.alpha / implied) * result.se > missed)
    # An equivalence test. Paths nearly cancel by chance in true graphs, the more often the more loops.
    direct = next(edge.result for edge in edges if {edge.source, edge.target} == set(hypothesis[:2]))
    loops = len(nx.cycle_basis(digraph(dag).to_undirected()))
    if not direct or result.p < 0.05:  # small, but not zero as a wrong tier or hidden cause would make it
        return False
    return bool(abs(result.r) + ndtri(0.9) * result.se < abs(direct.r) / (1 + loops**2))


def _sparsest(tester: IndependenceTester) -> tuple[list[Dag], bool]:
    """Return one graph of each class with the fewest edges, over the orders that keep the tiers."""
    sample, truncated = tester.sample, False
    nodes = range(len(sample.names))
    layer: dict[Nodes, list[Dag]] = {frozenset(): [(frozenset(),) * len(nodes)]}
    for _ in nodes:
        grown: dict[Nodes, list[Dag]] = defaultdict(list)
        for earlier, dags in layer.items():
            left = [node for node in nodes if node not in earlier]
            tier = min(sample.tiers[node] for node in left)
            for node in left:
                # Whether a value is recorded is settled before the value is: missing at random.
                if sample.tiers[node] == tier and sample.recorded([node]) <= earlier:
                    parents = _parents(tester, node, earlier)
                    grown[earlier | {node}] += [(*dag[:node], parents, *dag[node + 1 :]) for dag in dags]
        layer = {}
        for earlier, dags in grown.items():
            fewest = min(sum(map(len, dag)) for dag in dags)
            classes = list({pattern(dag): dag for dag in dags if sum(map(len, dag)) == fewest}.values())
            truncated |= len(classes) > MAX_TIES
            layer[earlier] = classes[:MAX_TIES]
    return layer[frozenset(nodes)], truncated


def _parents(tester: IndependenceTester, node: int, earlier: Nodes) -> Nodes:
    """From all earlier variables, drop the weakest independent ones, and take back dependent ones."""

    @cache
    def strength(other: int, parents: Nodes) -> tuple[bool, float, float]:
        result = tester.test(node, other, parents - {other})
        return (not result.independent, -result.p, abs(result.r)) if result else (False, -1, 0)

    parents, seen = earlier, set()
    while parents not in seen:
        seen.add(parents)
        weakest = min(((strength(other, parents), other) for other in parents), default=None)
        if weakest and not weakest[0][0]:
            parents -= {weakest[1]}
            continue
        strongest = max(((strength(other, parents), other) for other in earlier - parents), default=None)
        if strongest and strongest[0][0]:
            parents |= {strongest[1]}
    # An incomplete parent hides its indicator from those tests, and would seem to save an edge.
    sample = tester.sample
    hidden = sample.recorded(parents) - sample.recorded([node])
    return parents | {each for each in hidden if strength(each, sample.conditioning_set(each, earlier))[0]}
