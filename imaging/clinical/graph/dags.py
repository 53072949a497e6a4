"""Directed acyclic graphs: d-separation, and counts of equivalent graphs without listing them."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from math import comb

import networkx as nx

from imaging.clinical.graph.sample import Nodes

Dag = tuple[Nodes, ...]  # the parents of each node
Arrow = tuple[int, int]


def arrows(dag: Dag) -> list[Arrow]:
    """Return each edge as (parent, child)."""
    return [(parent, child) for child, parents in enumerate(dag) for parent in sorted(parents)]


def digraph(dag: Dag) -> nx.DiGraph:
    """Return the graph for networkx."""
    return nx.DiGraph(dict(enumerate(map(sorted, dag)))).reverse()


def adjacent(dag: Dag, a: int, b: int) -> bool:
    """Return whether an edge joins `a` and `b`, either way."""
    return a in dag[b] or b in dag[a]


def pattern(dag: Dag) -> tuple[frozenset[Nodes], frozenset[tuple[int, int, int]]]:
    """Return the skeleton and the unshielded colliders, which Markov equivalent graphs share."""
    return frozenset(map(frozenset, arrows(dag))), frozenset(
        (a, child, b)
        for child, parents in enumerate(dag)
        for a, b in combinations(sorted(parents), 2)
        if not adjacent(dag, a, b)
    )


def d_separated(dag: Dag, a: int, b: int, given: Nodes) -> bool:
    """Return whether `given` d-separates `a` and `b`. networkx is too slow for so many tests."""
    ancestors, waiting = {a, b, *given}, [a, b, *given]
    while waiting:
        new = dag[waiting.pop()] - ancestors
        ancestors |= new
        waiting += new
    families, reached = [(dag[node] | {node}) - given for node in ancestors], {a}
    while touching := [family for family in families if not reached.isdisjoint(family)]:
        families = [family for family in families if reached.isdisjoint(family)]
        reached.update(*touching)
    return b not in reached


@cache
def count_dags(nodes: int) -> int:
    """Return the number of labelled DAGs, by Robinson's recurrence."""
    terms = (
        (-1) ** (sinks + 1) * comb(nodes, sinks) * 2 ** (sinks * (nodes - sinks)) * count_dags(nodes - sinks)
        for sinks in range(1, nodes + 1)
    )
    return sum(terms) if nodes else 1


def equivalence_class(dag: Dag, tiers: Sequence[int]) -> tuple[int, set[Arrow]]:
    """Return how many Markov equivalent graphs keep the tiers, and all their arrows."""
    nodes = frozenset(range(len(dag)))
    neighbours = [frozenset(other for other in nodes if adjacent(dag, node, other)) for node in sorted(nodes)]
    possible: set[Arrow] = set()

    @cache
    def colliding(parents: Nodes) -> set[Arrow]:
        return {(a, b) for a, b in combinations(sorted(parents), 2) if b not in neighbours[a]}

    def unconnected_sets(among: list[int]) -> Iterator[Nodes]:
        for index, node in enumerate(among):
            yield frozenset([node])
            for rest in unconnected_sets([other for other in among[:index] if other not in neighbours[node]]):
                yield rest | {node}

    @cache
    def count(left: Nodes) -> int:
        """Inclusion and exclusion over the nodes that could come last of those left."""
        if not left:
            return 1
        last = [
            node
            for node in left
            if colliding(neighbours[node] & left) == colliding(dag[node])
            and all(tiers[parent] <= tiers[node] for parent in neighbours[node] & left)
            and count(left - {node})
        ]
        possible.update((parent, node) for node in last for parent in neighbours[node] & left)
        return sum((-1) ** (len(each) + 1) * count(left - each) for each in unconnected_sets(last))

    return count(nodes), possible
