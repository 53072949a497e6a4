"""Combinations of values that no training row had, although each value alone occurs."""

from dataclasses import dataclass
from itertools import chain, combinations
from math import prod

import numpy as np

from imaging.clinical.outcome.inputs import Input, distinct_rows

MAX_LEVELS = 12  # a number with more is cut into fifths
MAX_INPUTS = {2: 100, 3: 25}  # that are searched for pairs, and for triples
MAX_CELLS = 1_000_000
MIN_EXPECTED = 5
MIN_EXPECTED_IF_UNRELATED = 50  # if all the inputs were independent


@dataclass
class UnseenCombinations:
    """Empty cells of the training rows' cross-tables of two and of three inputs."""

    edges: list[np.ndarray]  # between the bins of each input
    cells: np.ndarray  # (cells, 6): three inputs, then their bins; a pair repeats its second input

    @classmethod
    def of(cls, inputs: list[Input], values: np.ndarray) -> UnseenCombinations:
        """Find them among training `values`, shape (rows, inputs); the most surprising come first."""
        edges, discrete = [], []
        for each, column in zip(inputs, values.T, strict=True):
            levels = np.unique(known := column[each.in_range(column)])
            discrete.append(bool(each.choices) or len(levels) <= MAX_LEVELS)
            cuts = levels if discrete[-1] else np.quantile(known, np.linspace(0.1, 0.9, 5))
            edges.append(np.unique((cuts[:-1] + cuts[1:]) / 2))
        rows, inverse = distinct_rows(_bins(inputs, edges, values))
        weights, found = np.bincount(inverse), [np.empty((0, 7))]
        for chosen in chain(*(combinations(range(min(len(inputs), n)), k) for k, n in MAX_INPUTS.items())):
            if prod(shape := [len(edges[index]) + 2 for index in chosen]) > MAX_CELLS:
                continue
            places = np.ravel_multi_index(tuple(rows[:, chosen].T), shape)
            counts, axes = np.bincount(places, weights, prod(shape)).reshape(shape), range(len(chosen))
            # The fewest rows to expect if one input were independent of the others.
            alone = [counts.sum(tuple(set(axes) - {axis}), keepdims=True) for axis in axes]
            expected = np.min([counts.sum(a, keepdims=True) * alone[a] for a in axes], 0) / len(values)
            # Fifths and triples are often empty by chance.
            strict = len(chosen) == 2 and all(discrete[index] for index in chosen)
            common = prod(share / len(values) for share in alone) * len(values) > MIN_EXPECTED_IF_UNRELATED
            empty = np.argwhere((counts == 0) & (expected > np.where(strict | common, 0, MIN_EXPECTED)))
            empty, three = empty[empty.all(1)], [0, 1, -1]
            names = np.tile(np.take(chosen, three), (len(empty), 1))
            found.append(np.column_stack([names, empty[:, three], expected[tuple(empty.T)]]))
        cells = np.vstack(found)
        return cls(edges, cells[np.argsort(-cells[:, 6], kind="stable"), :6].astype(np.int32))

    def flags(self, inputs: list[Input], values: np.ndarray) -> list[str]:
        """Return for each row of `values` its most surprising unseen combination, or ""."""
        rows, inverse = distinct_rows(_bins(inputs, self.edges, values))
        flags = []
        for row in rows:
            met = self.cells[(row[self.cells[:, :3]] == self.cells[:, 3:]).all(1), :3]
            names = " and ".join(dict.fromkeys(inputs[index].name for index in met[:1].ravel()))
            flags.append(names and f"training never saw this combination of {names}")
        return [flags[index] for index in inverse]


def _bins(inputs: list[Input], edges: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Return each value's bin from 1 up, or 0 for a value that is flagged by itself."""
    columns = zip(inputs, edges, values.T, strict=True)
    return np.column_stack([(np.searchsorted(cuts, x) + 1) * each.in_range(x) for each, cuts, x in columns])
