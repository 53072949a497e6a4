"""The variables of a graph as numbers, with a further variable for each pattern of missing values."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

MIN_ROWS = 30
Nodes = frozenset[int]


@dataclass(frozen=True)
class Sample:
    """A table of numbers. A node is the index of a variable."""

    names: list[str]
    values: np.ndarray  # (rows, variables), NaN where missing
    tiers: list[int]
    groups: np.ndarray | None = None  # a number for each row; rows of a group may be related
    indicators: dict[int, int] = field(default_factory=dict)  # a variable to its "recorded" variable

    def take(self, rows: np.ndarray) -> Sample:
        """Return those rows."""
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], groups=groups)

    @property
    def clusters(self) -> np.ndarray:
        """Each row's group, or its own number."""
        return np.arange(len(self.values)) if self.groups is None else self.groups

    def recorded(self, nodes: Iterable[int]) -> Nodes:
        """Return the indicators that are conditioned on by using only rows that have all of `nodes`."""
        return frozenset(self.indicators[node] for node in nodes if node in self.indicators)

    def conditioning_set(self, node: int, others: Nodes) -> Nodes:
        """Return the others that a test of `node` can be given: not those whose indicator it is."""
        return frozenset(each for each in others if node not in (each, self.indicators.get(each)))

    def rows(self, recorded: Nodes) -> np.ndarray:
        """Return a mask of the rows in which all those indicators are 1."""
        return np.asarray(self.values[:, sorted(recorded)].all(1))

    def names_of(self, nodes: Iterable[int]) -> list[str]:
        """Return the nodes' names, in the order of the columns."""
        return [self.names[node] for node in sorted(nodes)]


def with_indicators(sample: Sample) -> Sample:
    """Add "X recorded" in the tier of each incomplete X. Columns that are missing together share one."""
    names, tiers, columns = list(sample.names), list(sample.tiers), list(sample.values.T)
    patterns: dict[bytes, int] = {}
    indicators = {}
    for node in sorted(range(len(names)), key=tiers.__getitem__):
        known = np.isfinite(columns[node])
        if not known.all():
            indicators[node] = patterns.setdefault(known.tobytes(), len(names))
            if indicators[node] == len(names):
                names.append(f"{names[node]} recorded")
                tiers.append(tiers[node])
                columns.append(known)
    return Sample(names, np.column_stack(columns), tiers, sample.groups, indicators)


def sample_clusters(clusters: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the rows of a random share of the groups."""
    distinct = np.unique(clusters)
    return np.isin(clusters, rng.permutation(distinct)[: round(share * len(distinct))])
