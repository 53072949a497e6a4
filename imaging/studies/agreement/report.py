"""The findings of an agreement study, in words, tables and plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from imaging.errors import some
from imaging.evaluation.icc import BAND_EDGES, ICC, band
from imaging.evaluation.report import COLOURS, Grid, Section, literal, new_figure, with_interval
from imaging.studies.agreement.ratings import Ratings
from imaging.studies.agreement.statistics import (
    FAR_OUT,
    INFLUENTIAL,
    OVERALL,
    OVERALL_INTERVAL,
    Comparison,
    distribution,
)

MOST_SCORES = 11  # whole numbers on a scale up to this long are plotted as scores
READING = [
    "Between observers: ICC(2,1), absolute agreement. Within an observer: ICC(1,1). Intervals are 95%. "
    "n counts the subjects with every rating that a comparison needs.",
    OVERALL_INTERVAL,
    "Bands, after Landis and Koch: poor below 0.2, fair from 0.2, moderate from 0.4, good from 0.6, very "
    "good from 0.8. Scores are treated as equally spaced numbers. An ICC also grows with how much the "
    "subjects differ, so compare methods on the same subjects.",
    f"A value is called influential if it lies over {FAR_OUT} interquartile ranges outside the quartiles and "
    f"leaving it out moves an ICC by {INFLUENTIAL} or more, or if it lies farther out than such a value.",
]


def describe(icc: ICC) -> str:
    return f"{with_interval(icc._asdict())}, {band(icc.value)}" if band(icc.value) else "undefined"


def influential_values(ratings: Ratings, comparisons: list[Comparison]) -> list[dict[str, Any]]:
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


def gap_warnings(ratings: Ratings, comparisons: list[Comparison]) -> Iterator[str]:
    missing = np.isnan(ratings.values)
    sat_out = missing.all(axis=0)
    if absences := [
        f"observer {ratings.observers[observer]} in repetition {ratings.repetitions[repetition]}"
        for observer, repetition in np.argwhere(sat_out)
    ]:
        yield f"{ratings.method}: no ratings by {some(absences)}. The ICCs use those who took part."
    if ids := [ratings.ids[index] for index in np.flatnonzero((missing & ~sat_out).any(axis=(1, 2)))]:
        yield (
            f"{ratings.method}: ratings are missing for {len(ids)} of {len(ratings.ids)} ids ({some(ids)}). "
            "Each is left out of the ICCs that need the missing rating."
        )
    if not comparisons:
        yield f"{ratings.method} has no ICC: it needs a second observer or a second repetition."
    if undefined := [each.name for each in comparisons if np.isnan(each.icc.value)]:
        yield (
            f"{ratings.method}: the ICC is undefined for {some(undefined)}. "
            "It needs two or more fully rated ids whose ratings differ."
        )


def agreement_sections(studies: list[tuple[Ratings, list[Comparison]]], warnings: list[str]) -> list[Section]:
    return [
        *([Section("Check these first", [*warnings])] if warnings else []),
        *(_method_section(ratings, comparisons) for ratings, comparisons in studies),
        Section("How to read this", [*READING]),
    ]


def _method_section(ratings: Ratings, comparisons: list[Comparison]) -> Section:
    section = Section(f"Ratings: {ratings.method}")
    if comparisons:
        section.parts += [_icc_grid(comparisons), _figure(ratings, comparisons)]
    if hidden := dict.fromkeys(found["id"] for found in influential_values(ratings, comparisons)):
        section.parts.append(
            f"The middle and right plots leave out id {some(hidden)}, to keep their scale readable. "
            "The tables count every rating."
        )
    groups = {"all": ratings.values} | {
        f"observer {name}": ratings.values[:, index] for index, name in enumerate(ratings.observers)
    }
    header = ["By", "Ratings", "Lowest", "First quartile", "Median", "Third quartile", "Highest"]
    rows = [[name, *map(_plain, distribution(values).values())] for name, values in groups.items()]
    section.parts.append(Grid(header, rows))
    return section


def _icc_grid(comparisons: list[Comparison]) -> Grid:
    header = ["Agreement", "Comparison", "ICC (interval), band", "n"]
    if any(each.influential for each in comparisons):
        header.append("Without influential values")
    rows = [
        [
            "between observers" if each.kind == "between" else "within observer",
            f"{OVERALL} (mean; span of the intervals above)" if each.name == OVERALL else each.name,
            describe(each.icc),
            each.icc.n,
            describe(each.icc_without) if each.icc_without else "",
        ][: len(header)]
        for each in comparisons
    ]
    return Grid(header, rows)


def _figure(ratings: Ratings, comparisons: list[Comparison]) -> Figure:
    figure, (forest, spread, deviations) = new_figure(3)
    values = np.delete(ratings.values, [index[0] for each in comparisons for index in each.influential], 0)
    values = values[~np.isnan(values).all(axis=(1, 2))]
    names = [literal(name) for name in ratings.observers]
    _plot_iccs(forest, comparisons)
    _plot_spread(spread, values, names)
    _plot_deviations(deviations, values, names)
    return figure


def _plot_iccs(axis: Axes, comparisons: list[Comparison]) -> None:
    for row, each in enumerate(comparisons):
        for icc, height, colour in [(each.icc, row, "black"), (each.icc_without, row + 0.3, COLOURS[-1])]:
            if icc:
                axis.plot([icc.ci_low, icc.ci_high], [height, height], color=colour)
                axis.plot(icc.value, height, "D" if each.name == OVERALL else "o", color=colour)
    for edge in (0, *BAND_EDGES, 1):
        axis.axvline(edge, color="0.9", zorder=0)
    axis.set_yticks(range(len(comparisons)), [literal(each.name) for each in comparisons])
    axis.set_ylim(len(comparisons) - 0.4, -0.5)
    swayed = any(each.influential for each in comparisons)
    axis.set_xlabel("ICC\n(grey: without influential values)" if swayed else "ICC")


def _plot_spread(axis: Axes, values: np.ndarray, names: list[str]) -> None:
    by_observer = [own[~np.isnan(own)] for own in values.swapaxes(0, 1)]
    scores = np.unique(np.concatenate(by_observer))
    if scores.size and np.ptp(scores) < MOST_SCORES and (scores % 1 == 0).all():
        axis.hist(by_observer, bins=np.arange(scores[0] - 0.5, scores[-1] + 1).tolist())
        axis.set(xticks=scores, xlabel="Score", ylabel="Ratings")
    else:
        axis.boxplot(by_observer, tick_labels=names)
        axis.set(xlabel="Observer", ylabel="Rating")


def _plot_deviations(axis: Axes, values: np.ndarray, names: list[str]) -> None:
    means = np.broadcast_to(np.nanmean(values, axis=(1, 2), keepdims=True), values.shape)
    for index, name in enumerate(names):
        pairs = np.column_stack([means[:, index].ravel(), (values - means)[:, index].ravel()])
        # Scores coincide, so a dot's area counts them.
        points, counts = np.unique(pairs, axis=0, return_counts=True)
        axis.scatter(points[:, 0], points[:, 1], s=10 * counts, alpha=0.5, linewidths=0, label=name)
    axis.axhline(0, color="black", linewidth=0.8)
    axis.set(xlabel="Mean rating of the subject", ylabel="Rating minus that mean")
    legend = axis.legend(title="Observer", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for handle in legend.legend_handles:
        handle.set(sizes=[30])  # type: ignore[union-attr]


def _plain(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
