"""The figures of a graph report."""

import textwrap
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.stats import binom

from imaging.clinical.graph.checks import PARTS, Ranks
from imaging.clinical.graph.eggs import Hormone, Maturation, robust_polyfit
from imaging.clinical.graph.independence import Hypothesis, IndependenceTester
from imaging.clinical.graph.regression import Basis, Regression, regress
from imaging.evaluation.report import COLOURS, literal, new_figure, number

BLUE, RED, GREEN, GREY = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[-1]
TIER_FILLS = ["#DCEBF5", "#FFF2C6", "#D9F0E3", "#F3DFEC", "#E3DDF7", "#FBE0D0"]
BINS = 20
MOST_DOTS = 1500


def label(text: str, width: int = 38) -> str:
    """Return a user's text, wrapped for a figure."""
    return literal(textwrap.fill(text, width, max_lines=3, placeholder="…"))


def graph_figure(tiers: dict[str, int | None], edges: Sequence[dict[str, Any]]) -> Figure:
    """Return the graph as a ring in time order, so no edge passes behind a box. Indicators have no tier."""
    side = min(9.0, 3 + 0.65 * len(tiers))
    figure, (axis,) = new_figure()
    figure.set_size_inches(1.3 * side, side * (0.4 if len(tiers) == 2 else 0.85))
    places = {name: point * [-1, 1] for name, point in nx.circular_layout(list(tiers)).items()}
    axis.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.15))
    axis.axis("off")
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    boxes, key = {}, dict[str, Any]()
    for name, tier in tiers.items():
        fill = "white" if tier is None else TIER_FILLS[tier % len(TIER_FILLS)]
        if len(set(tiers.values())) > 1:
            title = "Whether recorded" if tier is None else f"Tier {tier + 1}"
            key[f"{title} (earliest)" if tier == 0 else title] = Patch(fc=fill, ec=GREY)
        box: dict[str, Any] = {"boxstyle": "round,pad=0.45", "fc": fill, "ec": GREY}
        boxes[name] = axis.text(
            *places[name], label(name, 18), bbox=box, zorder=2, **centred
        ).get_bbox_patch()
    along = np.linspace(0, 1, 41)[:, None]
    lines = [(1 - along) * places[edge["from"]] + along * places[edge["to"]] for edge in edges]
    taken = list(places.values())
    for index, (edge, line) in enumerate(zip(edges, lines, strict=True)):
        value = edge.get("r", edge.get("logit_per_sd"))
        arrow: dict[str, Any] = {
            "arrowstyle": "-|>" if edge["oriented"] else "-",
            "linestyle": ":" if edge["disputed"] else "-",
            "color": RED if (value or 0) < 0 else "#1d2329",
            "lw": 1 + 1.5 * min(abs(value or 0), 1),
        } | {"mutation_scale": 18, "patchA": boxes[edge["from"]], "patchB": boxes[edge["to"]]}
        kind = "Negative" if (value or 0) < 0 else "Positive"
        key[f"{kind}, disputed" if edge["disputed"] else kind] = Line2D(
            [], [], color=arrow["color"], ls=arrow["linestyle"]
        )
        # Drawn after the boxes, whose sizes it needs.
        axis.annotate("", line[-1], line[0], arrowprops=arrow, zorder=3)
        # The label goes where it is farthest from other edges, labels and variables.
        others = np.vstack([*taken, *lines[:index], *lines[index + 1 :]])
        spot = max(line[10:31], key=lambda point: np.linalg.norm(others - point, axis=1).min())
        taken.append(spot)
        box = {"fc": "white", "ec": "none", "pad": 1}
        quantity = "U-shaped, r =" if edge.get("u_shaped") else "r =" if "r" in edge else "log odds"
        text = f"{quantity} {number(value, 2).replace('-', '−')}"
        axis.text(*spot, text, bbox=box, size=8, zorder=4, **centred)
    return _with_key(figure, key)


def residual_figure(tester: IndependenceTester, asked: Sequence[tuple[int, int, Hypothesis]]) -> Figure:
    """Return a partial regression plot for each (x variable, y variable, test)."""
    figure, axes = _panels(len(asked))
    sample = tester.sample
    for axis, (across, up, hypothesis) in zip(axes, asked, strict=True):
        x, y = tester.residuals(across, up, hypothesis.given)
        clusters = sample.clusters[sample.rows(sample.recorded((across, up, *hypothesis.given)))]
        _binned(axis, x, y, clusters)
        slope, ends = robust_polyfit(x, y, clusters, 1)[0][1], np.array([x.min(), 0, x.max()])
        axis.plot(ends, ends * slope["value"], color=GREEN, label="Line, 95% band")
        axis.fill_between(
            ends, ends * slope["ci_low"], ends * slope["ci_high"], color=GREEN, alpha=0.25, lw=0
        )
        given = ", ".join(sample.names_of(hypothesis.given)) or "nothing"
        axis.set_title(label(f"r = {number(np.corrcoef(x, y)[0, 1])} given {given}"), size=9)
        name = "Residual of {}" if hypothesis.given else "Residual of {} from its mean"
        axis.set_xlabel(label(name.format(sample.names[across]), 30))
        axis.set_ylabel(label(name.format(sample.names[up]), 28))
    return _with_key(figure)


def curve_figure(tester: IndependenceTester, pairs: Sequence[tuple[int, int]]) -> Figure:
    """Return plots of each pair's best polynomial, over its data."""
    figure, axes = _panels(len(pairs))
    for axis, pair in zip(axes, pairs, strict=True):
        sample = tester.sample.take(tester.sample.rows(tester.sample.recorded(pair)))
        x, y = sample.values[:, pair].T
        _binned(axis, x, y, sample.clusters)
        fit = regress(Basis(sample.values[:, pair]), 1, [0])
        _curve(axis, fit, 0, fit.robust_covariance(y, sample.clusters))
        axis.set(xlabel=label(sample.names[pair[0]], 30), ylabel=label(sample.names[pair[1]], 28))
    return _with_key(figure)


def rank_figure(ranks: Ranks) -> Figure:
    """Return plots of the sorted P-values, over the bands of simulated ones."""
    figure, axes = new_figure(4, width=3.1)
    places = np.arange(1, ranks.observed.shape[1] + 1)
    panels = [(name, part) for name in ranks.simulated for part in range(len(PARTS))]
    floor = max(min(1e-4, ranks.observed.min() / 3), 1e-12)
    for axis, (name, part) in zip(axes, panels, strict=True):
        limits = np.percentile(
            ranks.simulated[name][:, part].clip(floor), [0.05, 2.5, 50, 97.5, 99.95], axis=0
        )
        steps = np.append(places, len(places) + 1) - 0.5
        for low, high, shade, text in ((0, 4, "0.88", "99.9% of sets"), (1, 3, "0.72", "95% of sets")):
            axis.stairs(limits[high], steps, baseline=limits[low], fill=True, color=shade, label=text)
        axis.stairs(limits[2], steps, baseline=None, color="black", label="Median of simulated sets")
        observed = ranks.observed[part].clip(floor)
        axis.plot(places, observed, "o", ms=3, color=RED, clip_on=False, label="Observed")
        axis.set(yscale="log", ylim=(floor, 1.3), xlabel="Rank of the test", ylabel="P of independence")
        axis.locator_params("x", integer=True, min_n_ticks=1)
        axis.set_title(f"{('Training', 'Test')[part]} rows, {name} graph", size=10)
    return _with_key(figure)


def implantation_figure(fit: Regression, names: Sequence[str], cycle_effect: bool) -> Figure:
    """Return plots of an embryo's chance to implant against each input."""
    figure, axes = _panels(len(names))
    chance = "Chance to implant\nin a receptive cycle" if cycle_effect else "Chance to implant"
    for index, (axis, name) in enumerate(zip(axes, names, strict=True)):
        _curve(axis, fit, index)
        axis.set(xlabel=label(name, 30), ylabel=chance, ylim=(0, 1))
    return _with_key(figure)


def maturation_figure(found: Maturation) -> Figure:
    """Return plots of mature counts beside the binomial's, and the mature share against the egg count."""
    figure, (counts, shares) = new_figure(2)
    eggs, mature = found.sample.values[:, :2].T
    # The count that holds most eggs, chosen without a look at how well it fits.
    size = int(np.bincount(eggs.astype(int), eggs).argmax())
    outcomes, chosen = np.arange(size + 1), eggs == size
    chances = binom.pmf(outcomes[:, None], size, found.chance[chosen])
    expected, sd = chances.sum(1), np.sqrt((chances * (1 - chances)).sum(1))
    counts.plot(outcomes, expected, color=GREEN, label="Binomial ± SD")
    counts.fill_between(outcomes, (expected - sd).clip(0), expected + sd, color=GREEN, alpha=0.25, lw=0)
    counts.plot(
        outcomes, np.bincount(mature[chosen].astype(int), minlength=size + 1), "o", color=BLUE, label="Seen"
    )
    counts.set(xlabel=f"Mature eggs of {size}", ylabel="Rows")
    _binned(shares, eggs, mature / eggs, found.sample.clusters)
    shares.set(xlabel=label(found.sample.names[0]), ylabel="Share mature")
    return _with_key(figure)


def hormone_figure(found: Hormone) -> Figure:
    """Return plots of a hormone's mean and variance against the egg count."""
    figure, axes = new_figure(2)
    (eggs, level), kept, clusters = found.sample.values.T, np.isfinite(found.squares), found.sample.clusters
    _binned(axes[0], eggs, level, clusters)
    _curve(axes[0], found.mean, 0, found.mean.robust_covariance(level, clusters))
    _binned(axes[1], eggs[kept], found.squares[kept], clusters[kept], dots=False)
    ends = np.array([eggs.min(), eggs.max()])
    for axis, moment in zip(axes, ("mean", "variance"), strict=True):
        line = found.metrics[moment]
        axis.plot(
            ends,
            line["intercept"]["value"] + line["slope"]["value"] * ends,
            "--",
            color=BLUE,
            label="Line",
            zorder=2.5,
        )
        axis.set(xlabel=label(found.sample.names[0]), ylabel=label(f"{found.sample.names[1]}, {moment}", 28))
    return _with_key(figure)


def _with_key(figure: Figure, key: dict[str, Any] | None = None) -> Figure:
    """Add one legend under all panels; by default of their labelled artists."""
    labelled = (zip(*axis.get_legend_handles_labels(), strict=True) for axis in figure.axes)
    if key := key or {text: handle for each in labelled for handle, text in each}:
        columns = int(figure.get_figwidth() / 1.6)
        figure.legend(key.values(), key, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, 4), -(-count // 4)
    figure, axes = new_figure(columns, rows, 3.1)
    figure.set_figheight(2.9 * rows + 0.4)
    for axis in axes[count:]:
        axis.remove()
    return figure, axes[:count]


def _binned(axis: Axes, x: np.ndarray, y: np.ndarray, clusters: np.ndarray, dots: bool = True) -> None:
    """Plot means and standard errors in bins of about equal counts. Equal values stay in one bin."""
    if dots:
        step = -(-len(x) // MOST_DOTS)
        axis.plot(x[::step], y[::step], ".", ms=2, color=GREY, alpha=0.5, label="Rows")
    limits = np.unique(x)
    if len(limits) > BINS:
        limits = np.quantile(x, np.arange(BINS) / BINS, method="lower")
    bins = np.searchsorted(limits, x, "right")
    points = [
        (
            x[rows].mean(),
            y[rows].mean(),
            np.linalg.norm(np.bincount(clusters[rows], y[rows] - y[rows].mean())) / rows.sum(),
        )
        for rows in (bins == each for each in np.unique(bins))
    ]
    across, up, error = np.array(points).T
    axis.errorbar(across, up, error, fmt="o", ms=3.5, color=RED, lw=1, zorder=3, label="Bin mean ± SE")


def _curve(axis: Axes, fit: Regression, index: int, covariance: np.ndarray | None = None) -> None:
    """Plot along one input, with the others at their medians. Polynomials are unreliable in the tails."""
    values = np.tile(np.median(fit.basis.values, 0), (100, 1))
    low, high = np.percentile(fit.basis.values[:, index], [0.5, 99.5])
    values[:, index] = np.linspace(low, high, 100)
    axis.plot(values[:, index], fit.predict(values), color=GREEN, label="Curve, 95% band")
    axis.fill_between(values[:, index], *fit.band(values, covariance), color=GREEN, alpha=0.25, lw=0)
    axis.set_title(f"Polynomial of order {fit.orders[index]}", size=9)
