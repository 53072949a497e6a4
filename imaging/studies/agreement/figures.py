"""The figures of an agreement report."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from imaging.evaluation.icc import BAND_EDGES
from imaging.evaluation.report import COLOURS, literal, new_figure
from imaging.studies.agreement.ratings import Ratings
from imaging.studies.agreement.statistics import Comparison, Pair

KINDS = {"between": "Between observers", "within": "Within an observer"}
MODELS = {"between": "ICC(2,1)", "within": "ICC(1,1)"}
STYLES = {"between": {"marker": "o", "color": COLOURS[0]}, "within": {"marker": "s", "color": COLOURS[1]}}
GREY = COLOURS[-1]
MAX_PANELS = 9


def icc_figure(results: list[tuple[Ratings, list[Comparison]]]) -> Figure:
    """Return a forest plot of every method's ICCs, with both intervals."""
    rows = [(ratings.method, each) for ratings, comparisons in results for each in comparisons]
    figure, (axis,) = new_figure(width=7.5)
    figure.set_figheight(1.5 + 0.3 * len(rows))
    for row, (method, each) in enumerate(rows):
        limits, style = [each.robust["ci_low"], each.robust["ci_high"]], STYLES[each.kind]
        axis.plot(limits, [row] * 2, color=style["color"])
        axis.plot(each.icc.value, row, ls="", label=f"{KINDS[each.kind]}: {MODELS[each.kind]}", **style)
        axis.plot([each.icc.ci_low, each.icc.ci_high], [row + 0.25] * 2, color=GREY, lw=1, label="F interval")
        if each.icc_without:
            axis.plot(each.icc_without.value, row, "kx", label="Without influential values")
        if row and method != rows[row - 1][0]:
            axis.axhline(row - 0.45, color="black", lw=0.5)
    for edge in (0, *BAND_EDGES, 1):
        axis.axvline(edge, color="0.9", zorder=0)
    axis.set_yticks(range(len(rows)), [literal(f"{method}: {each.name}") for method, each in rows])
    axis.set(ylim=(len(rows) - 0.4, -0.5), xlabel="Intraclass correlation, with its robust 95% interval")
    key = dict(sorted(zip(*axis.get_legend_handles_labels()[::-1], strict=True), key=lambda each: each[0]))
    figure.legend(key.values(), key, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def observer_figure(ratings: Ratings, hidden: list[int]) -> Figure:
    """Return each observer's ratings, and their distance from each subject's mean, without `hidden` ids."""
    figure, (spread, deviations) = new_figure(2, width=4.6)
    figure.set_figheight(max(2.8, 1.4 + 0.25 * len(ratings.observers)))
    figure.suptitle(literal(ratings.method))
    values = np.delete(ratings.values, hidden, 0)
    values = values[~np.isnan(values).all(axis=(1, 2))]
    places = np.arange(len(ratings.observers))
    residuals = values - np.nanmean(values, axis=(1, 2), keepdims=True)
    for axis, drawn in [(deviations, residuals), *([] if ratings.levels else [(spread, values)])]:
        by_observer = [own[~np.isnan(own)] for own in drawn.swapaxes(0, 1)]
        axis.boxplot(by_observer, positions=places, orientation="horizontal", flierprops={"ms": 3})
    left, totals = np.zeros(len(places)), (~np.isnan(values)).sum(axis=(0, 2)).clip(1)
    colours = colormaps["viridis"](np.linspace(0, 1, len(ratings.levels)))
    for (level, name), colour in zip(ratings.levels.items(), colours, strict=True):
        shares = (values == level).sum(axis=(0, 2)) / totals
        spread.barh(places, shares, left=left, color=colour, label=literal(name))
        left += shares
    if ratings.levels:
        spread.legend(title="Grade", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    spread.set(xlabel="Share of ratings" if ratings.levels else "Rating", ylabel="Observer")
    deviations.set(xlabel="Rating minus the subject's mean (residual)", ylabel="Observer")
    deviations.axvline(0, color=GREY, lw=0.8)
    for axis in (spread, deviations):
        axis.set_yticks(places, [literal(name) for name in ratings.observers])
        axis.set_ylim(len(places) - 0.4, -0.6)
    return figure


def bland_altman_figure(method: str, pairs: list[tuple[str, Pair]], hidden: list[int]) -> Figure:
    """Return Bland-Altman plots of the first pairs. Each pair comes with its comparison's name."""
    pairs = pairs[:MAX_PANELS]
    figure, axes = new_figure(min(len(pairs), 3), -(-len(pairs) // 3))
    for axis in axes[len(pairs) :]:
        axis.remove()
    for axis, (name, pair) in zip(axes, pairs, strict=False):
        first, second = pair.values[~np.isin(pair.rows, hidden)].T
        axis.plot((first + second) / 2, first - second, ".", ms=4, alpha=0.6)
        for estimate, style in zip(pair.estimates.values(), ("-", "--", "--"), strict=True):
            axis.axhline(estimate["value"], color="black", ls=style, lw=1)
        raters = "Repetition" if name.startswith("observer") else "Observer"
        axis.set(xlabel="Mean of the two", ylabel=literal(f"{raters} {pair.first} minus {pair.second}"))
        axis.set_title(literal(f"{method}: {name}"), size=10)
    figure.legend(
        axes[0].lines[1:3],
        ["Bias", "95% limits of agreement"],
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    return figure
