"""The findings of an agreement study, in words and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imaging.errors import some
from imaging.evaluation.icc import band
from imaging.evaluation.report import Grid, Section, counted, number, with_interval
from imaging.studies.agreement import figures
from imaging.studies.agreement.ratings import Ratings
from imaging.studies.agreement.statistics import (
    FAR_OUT,
    INFLUENTIAL,
    OVERALL,
    OVERALL_INTERVAL,
    Comparison,
    Pair,
    distribution,
)

Results = list[tuple[Ratings, list[Comparison]]]
MAX_PAIR_ROWS = 30
COEFFICIENTS = {
    "alpha_ordinal": "Krippendorff's ordinal alpha",
    "kappa_linear": "linear weighted kappa",
    "kappa_quadratic": "quadratic weighted kappa",
    "kappa": "unweighted kappa",
}
READING = [
    "Between observers: ICC(2,1), absolute agreement. Within an observer: ICC(1,1). Quote the robust 95% "
    "interval, which allows for skewed ratings and related subjects. The F interval is that of Raes et al. "
    "(2023), and is too narrow for such data.",
    OVERALL_INTERVAL,
    "Bands, after Landis and Koch: poor below 0.2, fair from 0.2, moderate from 0.4, good from 0.6, very "
    "good from 0.8. The ICC and weighted kappa take grades as equally spaced; ordinal alpha uses only their "
    "order. All grow with how much the subjects differ, so compare methods on the same subjects.",
    f"A value is called influential if it lies over {FAR_OUT} interquartile ranges outside the quartiles and "
    f"leaving it out moves an ICC by {INFLUENTIAL} or more, or if it lies farther out than such a value.",
]


def summary_lines(comparison: Comparison) -> Iterator[str]:
    """Yield a comparison's results for the terminal."""
    size = "mean" if comparison.name == OVERALL else f"n = {comparison.icc.n}"
    yield (
        f"  {comparison.kind:7} {comparison.name:13} ICC {_icc(comparison)} "
        f"({size}; F interval {_f_interval(comparison)})"
    )
    for key, name in list(COEFFICIENTS.items())[:3] if comparison.coefficients else []:
        yield f"{'':24}{name} {with_interval(comparison.coefficients[key])}"
    for pair in comparison.pairs if not comparison.coefficients and len(comparison.pairs) <= 3 else []:
        bias, low, high = (_plain(each["value"]) for each in pair.estimates.values())
        yield f"{'':24}{pair.first} minus {pair.second}: bias {bias}, limits of agreement {low} to {high}"


def influential_values(ratings: Ratings, comparisons: list[Comparison]) -> list[dict[str, Any]]:
    """Return each value that sways an ICC, with its place in the table."""
    return [
        {
            "id": ratings.ids[index[0]],
            "observer": ratings.observers[index[1]],
            "repetition": ratings.repetitions[index[2]],
            "value": ratings.values[index],
            "where": ratings.places[index],
            "median_of_id": np.nanmedian(ratings.values[index[0]]),
            "comparisons": [each.name for each in comparisons if index in each.influential],
        }
        for index in dict.fromkeys(index for each in comparisons for index in each.influential)
    ]


def influence_warnings(ratings: Ratings, comparisons: list[Comparison]) -> Iterator[str]:
    """Yield a warning for each value that sways an ICC."""
    for found in influential_values(ratings, comparisons):
        effects = "; ".join(
            f"{each.name} is {each.icc.value:z.3f} with it and {each.icc_without.value:z.3f} without it"
            + (f" and {len(each.influential) - 1} more" if len(each.influential) > 1 else "")
            for each in comparisons
            if each.icc_without and each.name in found["comparisons"]
        )
        yield (
            f"{found['where']}: the value {_plain(found['value'])} (id {found['id']}, observer "
            f"{found['observer']}, repetition {found['repetition']}) sways the ICC: {effects}. The median "
            f"rating of this id is {_plain(found['median_of_id'])}. The value was kept. Check it, and if it "
            "is wrong, correct it or empty the cell."
        )


def reversal_warnings(ratings: Ratings, comparisons: list[Comparison]) -> Iterator[str]:
    """Yield a warning for each observer whose ratings clearly fall as most other observers' rise."""
    pairs = [pair for each in comparisons if each.kind == "between" for pair in each.pairs]
    for name in ratings.observers:
        own = [pair.values for pair in pairs if name in (pair.first, pair.second)]
        scores = [np.corrcoef(each.T)[0, 1] * np.sqrt(len(each)) for each in own if each.std(axis=0).all()]
        if scores and np.quantile(scores, 0.6) < -3:
            yield (
                f"{ratings.method}: observer {name} rates high what most others rate low. Check for a "
                "reversed scale. The ratings were kept."
            )


def gap_warnings(ratings: Ratings, comparisons: list[Comparison]) -> Iterator[str]:
    """Yield what missing ratings did to the ICCs, and why a result is absent."""
    missing = np.isnan(ratings.values)
    sat_out = missing.all(axis=0)
    if absences := [
        f"observer {ratings.observers[observer]} in repetition {ratings.repetitions[repetition]}"
        for observer, repetition in np.argwhere(sat_out)
    ]:
        yield f"{ratings.method}: no ratings by {some(absences)}. The ICCs use those who took part."
    if incomplete := [each.name for each in comparisons if np.isnan(each.values).any()]:
        yield (
            f"{ratings.method}: the design is incomplete in {some(incomplete)}. The ICC there uses every id "
            "with two or more ratings."
        )
    elif ids := [ratings.ids[index] for index in np.flatnonzero((missing & ~sat_out).any(axis=(1, 2)))]:
        yield (
            f"{ratings.method}: ratings are missing for {len(ids)} of {len(ratings.ids)} ids ({some(ids)}). "
            "Each is left out of the ICCs that need the missing rating."
        )
    if not comparisons:
        yield f"{ratings.method} has no ICC: it needs a second observer or a second repetition."
    if undefined := [each.name for each in comparisons if np.isnan(each.icc.value)]:
        yield (
            f"{ratings.method}: the ICC is undefined for {some(undefined)}. "
            "It needs ids whose ratings differ, and observers who share two or more of them."
        )


def agreement_sections(results: Results, grouping: str, warnings: list[str]) -> list[Section]:
    """Return the sections of report.html."""
    return [
        *([Section("Check these first", [*warnings])] if warnings else []),
        Section("Agreement by method", [figures.icc_figure(results), grouping]),
        *(_method_section(ratings, comparisons) for ratings, comparisons in results),
        Section("How to read this", [*READING]),
    ]


def _method_section(ratings: Ratings, comparisons: list[Comparison]) -> Section:
    section = Section(f"Ratings: {ratings.method}")
    hidden = sorted({index[0] for each in comparisons for index in each.influential})
    if comparisons:
        section.parts += [_icc_grid(comparisons), figures.observer_figure(ratings, hidden)]
    if graded := [each for each in comparisons if each.coefficients]:
        rows = [[each.name, *(with_interval(each.coefficients[k]) for k in COEFFICIENTS)] for each in graded]
        section.parts += [
            "Agreement on grades, with 95% intervals. Each kappa is the mean over pairs, by shared subjects.",
            Grid(["Comparison", *map(str.capitalize, COEFFICIENTS.values())], rows),
        ]
    if pairs := [(each.name, pair) for each in comparisons for pair in each.pairs]:
        rows = [
            [name, pair.first, pair.second, str(len(pair.rows)), *_pair_cells(pair, bool(graded))]
            for name, pair in pairs[:MAX_PAIR_ROWS]
        ]
        if graded:
            text, file = "Cohen's kappa of each pair.", "kappa.csv"
            titles = ["Unweighted", "Linear weights", "Quadratic weights"]
        else:
            text, file = "Bland-Altman limits of first minus second: bias ± 1.96 SD.", "bland_altman.csv"
            titles = ["Bias", "Lower limit", "Upper limit"]
        section.parts += [
            f"{text} {file} has all {counted(len(pairs), 'pair')}.",
            Grid(["Comparison", "First", "Second", "n", *titles], rows),
            *([] if graded else [figures.bland_altman_figure(ratings.method, pairs, hidden)]),
        ]
    if hidden:
        names = some(ratings.ids[index] for index in hidden)
        section.parts.append(f"The plots leave out the dots of id {names}. The tables count every rating.")
    if ratings.grades:
        section.parts.append(f"Grades are numbered from 1 in the order {', '.join(ratings.grades)}.")
    groups = {"all": ratings.values} | {
        f"observer {name}": ratings.values[:, index] for index, name in enumerate(ratings.observers)
    }
    header = ["By", "Ratings", "Lowest", "First quartile", "Median", "Third quartile", "Highest"]
    rows = [[name, *map(_plain, distribution(values).values())] for name, values in groups.items()]
    section.parts.append(Grid(header, rows))
    return section


def _pair_cells(pair: Pair, graded: bool) -> list[str]:
    """Measurements get about three significant digits, whatever their unit."""
    size = max(abs(each["value"]) for each in pair.estimates.values())
    digits = 3 if graded or not size > 0 else max(0, 2 - int(np.floor(np.log10(size))))
    return [with_interval(each, digits) for each in pair.estimates.values()]


def _icc_grid(comparisons: list[Comparison]) -> Grid:
    header = ["Agreement", "Comparison", "ICC (robust 95% interval), band", "F interval", "n"]
    if any(each.influential for each in comparisons):
        header.append("Without influential values")
    rows = [
        [
            figures.KINDS[each.kind],
            f"{OVERALL} (mean)" if each.name == OVERALL else each.name,
            _icc(each),
            _f_interval(each),
            each.icc.n,
            number(each.icc_without.value) if each.icc_without else "",
        ][: len(header)]
        for each in comparisons
    ]
    return Grid(header, rows)


def _icc(comparison: Comparison) -> str:
    if not (word := band(comparison.icc.value)):
        return "undefined"
    reason = f" (no interval: {comparison.no_interval})" if comparison.no_interval else ""
    return f"{with_interval(comparison.robust)}{reason}, {word}"


def _f_interval(comparison: Comparison) -> str:
    icc = comparison.icc
    return "none" if np.isnan(icc.ci_low) else f"{number(icc.ci_low)} to {number(icc.ci_high)}"


def _plain(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
