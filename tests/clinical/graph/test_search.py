from collections import defaultdict
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit

from imaging.clinical.graph.dags import arrows, count_dags, d_separated, equivalence_class, pattern
from imaging.clinical.graph.independence import IndependenceTester, PartialCorrelation, hypotheses
from imaging.clinical.graph.sample import Sample, with_indicators
from imaging.clinical.graph.search import find_graphs
from imaging.clinical.graph.settings import IndependenceSettings


def digraph(edges, size):
    graph = nx.empty_graph(size, nx.DiGraph)
    graph.add_edges_from(edges)
    return graph


def as_dag(graph):
    return tuple(frozenset(graph.predecessors(node)) for node in range(len(graph)))


def blank(tiers):
    return Sample([str(node) for node in range(len(tiers))], np.zeros((1, len(tiers))), list(tiers))


def oracle(independent, tiers):
    tester = IndependenceTester(blank(tiers), IndependenceSettings())
    tester._result = lambda each: (
        PartialCorrelation(0, 1, 99, True) if independent(*each) else PartialCorrelation(0.5, 0, 99, False)
    )
    return tester


def random_graph(rng, size):
    order = rng.permutation(size).tolist()
    return digraph([pair for pair in combinations(order, 2) if rng.random() < 0.4], size), order


@pytest.fixture(scope="module")
def classes():
    """Every graph of four nodes, by its d-separations according to networkx."""
    found, asked = defaultdict(list), list(hypotheses(blank([0] * 4)))
    for edges in product(*[[None, pair, pair[::-1]] for pair in combinations(range(4), 2)]):
        if nx.is_directed_acyclic_graph(graph := digraph(filter(None, edges), 4)):
            found[frozenset(q for q in asked if nx.is_d_separator(graph, q.a, q.b, set(q.given)))].append(
                as_dag(graph)
            )
    return found


def test_counts_of_graphs(classes):
    assert count_dags(4) == sum(map(len, classes.values())) == 543
    assert count_dags(8) == 783_702_329_343
    assert equivalence_class(tuple(frozenset(range(node)) for node in range(8)), [0] * 8)[0] == 40_320


@pytest.mark.parametrize("tiers", [(0, 0, 0, 0), (0, 1, 1, 1), (1, 0, 1, 0), (0, 1, 1, 2)])
def test_equivalents_against_brute_force(classes, tiers):
    for dags in classes.values():
        kept = [dag for dag in dags if all(tiers[a] <= tiers[b] for a, b in arrows(dag))]
        assert equivalence_class(dags[0], tiers) == (
            len(kept),
            {arrow for dag in kept for arrow in arrows(dag)},
        )


def test_search_against_brute_force(classes):
    for held, dags in classes.items():
        found = find_graphs(oracle(lambda *hypothesis, held=held: hypothesis in held, [0] * 4))
        assert found.dag in dags and found.count == len(dags) and not found.conflicts
        for edge in found.edges:
            assert edge.oriented == all(edge.source in dag[edge.target] for dag in dags)


@pytest.mark.parametrize("seed", range(6))
def test_larger_graphs_against_networkx(seed):
    graph, order = random_graph(np.random.default_rng(seed), 6)
    dag, tiers = as_dag(graph), [order.index(node) // 3 for node in range(6)]
    for a, b, given in hypotheses(blank([0] * 6)):
        assert d_separated(dag, a, b, given) == nx.is_d_separator(graph, a, b, set(given))
    found = find_graphs(oracle(lambda *hypothesis: d_separated(dag, *hypothesis), tiers))
    assert pattern(found.dag) == pattern(dag) and not found.conflicts


def test_the_papers_example():
    amh, eggs, mii, e2 = range(4)
    stated = {(amh, mii, frozenset([eggs])), (amh, e2, frozenset([eggs]))}
    tester = oracle(lambda *hypothesis: hypothesis in stated, [0] * 4)
    result = tester._result
    tester._result = lambda each: result(each) if len(each.given) < 2 else None  # the paper stops at one
    found = find_graphs(tester)
    count, possible = equivalence_class(found.dag, [0, 1, 1, 1])
    assert (count_dags(4), found.count, count) == (543, 8, 2)
    assert possible == {(amh, eggs), (eggs, mii), (eggs, e2), (mii, e2), (e2, mii)}


@pytest.mark.parametrize(
    ("edges", "tiers"),
    [([(0, 2), (1, 2)], [1, 1, 0]), ([(0, 1), (4, 1), (4, 2), (3, 2)], [0, 0, 0, 0])],
    ids=["a collider in the first tier", "a common cause left out"],
)
def test_no_graph_fits(edges, tiers):
    truth = as_dag(digraph(edges, 5))
    found = find_graphs(oracle(lambda *hypothesis: d_separated(truth, *hypothesis), tiers))
    assert found.conflicts and any(edge.disputed for edge in found.edges)


def test_a_near_copy_of_a_child_does_not_dispute_a_true_edge():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    chain = Sample(list("abc"), np.column_stack([a, a + b, a + b + 0.1 * c]), [0, 1, 1])
    found = find_graphs(IndependenceTester(chain, IndependenceSettings()))
    assert found.results[0, 1, frozenset([2])].independent and not found.conflicts + found.unresolved


@pytest.mark.parametrize(("rows", "conclusive"), [(50, False), (1000, True)])
def test_a_misfit_needs_enough_rows(rows, conclusive):
    a, b, noise = np.random.default_rng(1).normal(size=(3, rows))
    early_effect = Sample(list("cab"), np.column_stack([a + b + noise, a, b]), [0, 1, 1])
    found = find_graphs(IndependenceTester(early_effect, IndependenceSettings()))
    assert (bool(found.conflicts), bool(found.unresolved)) == (conclusive, not conclusive)


def test_missing_at_random_makes_no_false_edge():
    rng = np.random.default_rng(0)
    age, day3, noise = rng.normal(size=(3, 3000))
    day5 = np.where(rng.random(3000) < expit(2 * (day3 - age)), np.tanh(day3) + noise, np.nan)
    whole = Sample(["age", "day3", "day5"], np.column_stack([age, day3, day5]), [0, 1, 2])
    found = find_graphs(IndependenceTester(with_indicators(whole), IndependenceSettings()))
    assert arrows(found.dag) == [(1, 2), (0, 3), (1, 3)] and not found.conflicts
    assert found.edges[0].hypothesis.given == {0}  # the other parent of the missingness
    complete = find_graphs(IndependenceTester(whole.take(np.isfinite(day5)), IndependenceSettings()))
    assert (0, 1) in arrows(complete.dag)


def test_an_incomplete_parent_does_not_hide_an_effect_of_its_missingness():
    rng = np.random.default_rng(0)
    (stage, noise), cultured = rng.normal(size=(2, 1000)), rng.random(1000) < 0.6
    values = np.column_stack([np.where(cultured, stage, np.nan), stage + cultured + noise])
    found = find_graphs(
        IndependenceTester(with_indicators(Sample(list("ab"), values, [0, 1])), IndependenceSettings())
    )
    assert arrows(found.dag) == [(0, 1), (2, 1)] and not found.conflicts
    assert all(edge.result for edge in found.edges)


def test_a_u_shape_is_an_edge_and_what_follows_from_it_is_not():
    x, noise, later, other = np.random.default_rng(0).normal(size=(4, 500))
    y = x**2 + noise
    values = np.tile(np.column_stack([x, y, y + later, other]), (2, 1))
    values[500:, 0] *= -1  # exactly uncorrelated with the rest
    sample = Sample(list("xyzw"), values, [0, 1, 2, 2], np.arange(1000) % 500)
    found = find_graphs(IndependenceTester(sample, IndependenceSettings()))
    assert [(edge.source, edge.target, edge.result.u_shaped) for edge in found.edges] == [
        (0, 1, True),
        (1, 2, False),
    ]
    assert not found.conflicts
