"""Metrics for each value of a table's other columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from imaging.data.folders import natural_order
from imaging.data.tables import parse_number
from imaging.evaluation.intervals import Estimate
from imaging.evaluation.report import Grid, Section, with_interval

MAX_VALUES = 40
MAX_NUMBERS = 10  # more are cut at their quartiles
BLANK, NOT_A_NUMBER = "(blank)", "(not a number)"
Measures = dict[str, Callable[[np.ndarray], Estimate]]  # by title; each scores the images that a mask picks
Subgroups = dict[str, dict[str, dict[str, Any]]]  # by column, then value: `n` and each measure


def subgroups(cells: Sequence[str]) -> dict[str, np.ndarray]:
    """Return a mask of the images with each value, or nothing for a column that is constant or names images.

    Letter case is ignored. In a column of many numbers, all text, such as NA, forms one subgroup.
    """
    numbers = np.array([parse_number(cell) for cell in cells], float)
    known, blank = np.isfinite(numbers), np.array(cells) == ""
    if len(set(numbers[known])) > MAX_NUMBERS:
        quarters = np.digitize(numbers, np.percentile(numbers[known], [25, 50, 75]), right=True)
        masks = [known & (quarters == quarter) for quarter in np.unique(quarters[known])]
        groups = {f"{numbers[mask].min():g} to {numbers[mask].max():g}": mask for mask in masks}
        groups[NOT_A_NUMBER] = ~known & ~blank
    else:
        keys = np.array([cell.casefold() for cell in cells])
        spellings = {cell.casefold(): cell for cell in sorted(set(cells) - {""}, reverse=True)}
        if len(spellings) > MAX_VALUES:
            return {}
        groups = {spellings[key]: keys == key for key in sorted(spellings, key=natural_order)}
    groups = {name: mask for name, mask in (groups | {BLANK: blank}).items() if mask.any()}
    return groups if 1 < len(groups) < len(cells) else {}


def subgroup_metrics(columns: dict[str, list[str]], measures: Measures) -> Subgroups:
    """Return the measures for each subgroup of each column that has any."""
    return {
        header: {
            value: {"n": int(chosen.sum())} | {name: measure(chosen) for name, measure in measures.items()}
            for value, chosen in groups.items()
        }
        for header, cells in columns.items()
        if (groups := subgroups(cells))
    }


def subgroup_section(metrics: Subgroups, names: Sequence[str]) -> Section:
    """Return a table for each column, with the measures that `names` lists."""
    section = Section(
        "Subgroups",
        ["Small subgroups differ by chance, and these intervals are not corrected for their number."],
    )
    for header, groups in metrics.items():
        rows = [
            [value, each["n"], *(with_interval(each[name]) for name in names)]
            for value, each in groups.items()
        ]
        section.parts.append(Grid([header, "Images", *names], rows))
    return section
