"""The figures of an outcome report."""

import textwrap
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.metrics import net_benefit
from imaging.clinical.outcome.model import AGE_ONLY, BEST, CLINICAL_ONLY, Predictor
from imaging.clinical.outcome.settings import MODELS
from imaging.clinical.outcome.study import Rows
from imaging.clinical.outcome.validation import HeldOut
from imaging.evaluation.auc import roc_curve
from imaging.evaluation.curves import DASHES, GUIDE
from imaging.evaluation.report import COLOURS, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLES: dict[str, dict[str, Any]] = {
    **{
        name: {"color": colour, "lw": 1.1, "ls": dashes}
        for name, colour, dashes in zip(MODELS, COLOURS, DASHES, strict=False)
    },
    CLINICAL_ONLY: {"color": COLOURS[5], "lw": 1.5, "ls": "--"},
    BEST: {"color": COLOURS[6], "lw": 3, "zorder": 1.5},  # wide, under the model that it may equal
    AGE_ONLY: {"color": COLOURS[7], "lw": 1.5, "ls": "--"},
}
BACKGROUND_ROWS = 300
MOST_LEVELS = 12
FEWEST_FOR_RATE = 20


def performance(held_out: HeldOut, scores: dict[str, Any]) -> Figure:
    """Return each model's ROC, decision and calibration curves."""
    figure, (roc, decision, *calibration) = new_figure(2, 2, width=5)
    y, rate = held_out.rows.y, held_out.rows.y.mean()
    top = min(max(np.quantile(held_out.probabilities[BEST], 0.999), rate) + 0.1, 0.95)
    thresholds = np.linspace(0.01, top, 80)
    for name, chance in held_out.probabilities.items():
        roc.plot(*roc_curve(y == 1, chance), label=name, **STYLES[name])
        decision.plot(thresholds, net_benefit(y, chance, thresholds), label=name, **STYLES[name])
        for axis, key in zip(calibration, ("calibration_bins", "calibration_tenths"), strict=True):
            bins = map(itemgetter("predicted", "observed", "ci_low", "ci_high"), scores["models"][name][key])
            stated, observed, low, high = zip(*bins, strict=True)
            axis.plot(stated, observed, marker="o", ms=2 + STYLES[name]["lw"], label=name, **STYLES[name])
            if name == BEST:
                axis.vlines(stated, low, high, color=STYLES[BEST]["color"], lw=0.8, label="95% limits")
    roc.plot([0, 1], [0, 1], label="Chance", **GUIDE)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    decision.plot(thresholds, net_benefit(y, np.ones(len(y)), thresholds), label="Treat all", **GUIDE)
    decision.axhline(0, label="Treat none", **GUIDE | {"ls": "-"})
    decision.set(
        title="Decision curves",
        xlabel="Threshold probability",
        ylabel="Net benefit",
        ylim=(-0.15 * rate, 1.05 * rate),
    )
    for axis, title in zip(calibration, ("10 bins of equal width", "tenths of the rows"), strict=True):
        axis.axline((rate, rate), slope=1, label="Perfect", **GUIDE)
        axis.set(
            title=f"Calibration, {title}",
            xlabel="Predicted probability",
            ylabel="Observed rate",
        )
    calibration[0].set(xlim=(0, 1), ylim=(-0.02, 1.02))
    for axis in figure.axes:
        axis.legend()
    return figure


def partial_dependence(
    predictor: Predictor, values: np.ndarray, index: int, points: np.ndarray
) -> np.ndarray:
    """Return the mean chance if all rows had each of `points` as that input."""
    rows = values[np.random.default_rng(0).permutation(len(values))[:BACKGROUND_ROWS]]
    changed = np.tile(rows, (len(points), 1))
    changed[:, index] = points.repeat(len(rows))
    return predictor.predict_proba(changed).reshape(len(points), -1).mean(1)


def effects(predictor: Predictor, inputs: list[Input], training: Rows, shown: list[int]) -> Figure:
    """Return a partial dependence plot, with the observed rates, for each input index in `shown`."""
    across = min(len(shown), 4)
    figure, axes = new_figure(across, -(-len(shown) // across), width=3)
    for axis, index in zip(axes, shown, strict=False):
        each, column = inputs[index], training.values[:, index]
        levels = np.unique(column[~np.isnan(column)])
        if each.choices or len(levels) <= MOST_LEVELS:
            choices = dict(list(each.choices.items())[:MOST_LEVELS]) or {f"{v:g}": v for v in levels}
            choices |= {"(missing)": np.nan} if np.isnan(column).any() else {}
            points, places = np.array(list(choices.values())), np.arange(len(choices), dtype=float)
            groups = [np.isnan(column) if np.isnan(point) else column == point for point in points]
            labels = [literal(label[:19] + "…" * (len(label) > 19)) for label in choices]
            slanted = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 15 else {}
            axis.set_xticks(places, labels, fontsize=9, **slanted)
            axis.set_xlim(-0.5, len(labels) - 0.5)
            style = "o"
        else:
            tenths = np.searchsorted(np.nanquantile(column, np.linspace(0.1, 0.9, 9)), column)
            groups = [own for k in range(10) if (own := (tenths == k) & ~np.isnan(column)).any()]
            points = places = np.array([np.median(column[own]) for own in groups])
            style = "o-"
        observed = [training.y[own].mean() if own.sum() >= FEWEST_FOR_RATE else np.nan for own in groups]
        axis.plot(places, observed, "s", color=COLOURS[7], mfc="none", label="Observed rate")
        axis.plot(
            places,
            partial_dependence(predictor, training.values, index, points),
            style,
            ms=4,
            label="Partial dependence",
        )
        axis.set_xlabel(literal(textwrap.fill(each.name, 44, max_lines=3, placeholder="…")))
        axis.legend()
    limits = [limit for axis in axes[: len(shown)] for limit in axis.get_ylim()]
    for place, axis in enumerate(axes):
        axis.set(
            ylim=(min(limits), max(limits)),
            ylabel="Probability of the outcome",
            visible=place < len(shown),
        )
    return figure
