"""The table and plots of treatment effects."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from imaging.evaluation.report import COLOURS, Grid, Section, new_figure, number, with_interval
from imaging.studies.expansion.effects import Effect
from imaging.studies.expansion.measures import Row
from imaging.studies.expansion.report import short_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHOD = (
    "The ratio is a treatment's geometric mean of area after / area before, divided by the control's: 1.20 "
    "means that complexes of one starting size end 20% larger. Complexes that share a dish, replicate or "
    "donor are not independent, so they are averaged into units, and a linear model of the units' log ratios "
    "gives the interval and P. P is corrected for the number of treatments by Holm's method. The intervals "
    "are not, so one may exclude 1 while P is above 0.05. Counts are the treatment's, then the control's."
)


def effect_rows(effects: Sequence[Effect], unflagged: Sequence[Effect]) -> list[Row]:
    """Return the rows of effects.csv."""
    keys = ("ratio", "ci_low", "ci_high", "p_adjusted")
    return [
        asdict(effect) | {f"{key}_unflagged": getattr(clean, key) for key in keys}
        for effect, clean in zip(effects, unflagged, strict=True)
    ]


def effect_sentences(effects: Sequence[Effect]) -> list[str]:
    """Return a sentence for each treatment."""
    sentences = []
    for effect in effects:
        start = f"{effect.treatment} against {effect.control}: ratio {number(effect.ratio, 2)}"
        if effect.not_tested:
            sentences.append(f"{start}, not tested: {effect.not_tested}.")
        else:
            limits = f"95% interval {effect.ci_low:.2f} to {effect.ci_high:.2f}"
            units = f"{effect.units} and {effect.control_units} units by {effect.unit}"
            sentences.append(f"{start} ({limits}), corrected P {_p(effect.p_adjusted)}, from {units}.")
    return sentences


def effects_section(effects: Sequence[Effect], unflagged: Sequence[Effect], design: str) -> Section:
    """Return the effect plot, its table and the method."""
    header = [
        "Treatment",
        "Ratio (95% interval)",
        "Corrected P",
        "Unit",
        "Units",
        "Complexes",
        "Adjusted for",
    ]
    table = [
        [
            effect.treatment,
            _ratio(effect),
            "not tested" if effect.not_tested else _p(effect.p_adjusted),
            effect.unit or "–",
            f"{effect.units} and {effect.control_units}" if effect.units else "–",
            f"{effect.complexes} and {effect.control_complexes}",
            effect.adjusted_for or "–",
            f"{_ratio(clean)}, " + ("not tested" if clean.not_tested else f"P {_p(clean.p_adjusted)}"),
        ]
        for effect, clean in zip(effects, unflagged, strict=True)
    ]
    section = Section("Treatment effects", [design])
    if any(math.isfinite(effect.ratio) for effect in effects):
        section.parts.append(_plot(effects))
    section.parts += [Grid([*header, "Without flagged pairs"], table), METHOD]
    return section


def _ratio(effect: Effect) -> str:
    return with_interval({"value": effect.ratio, "ci_low": effect.ci_low, "ci_high": effect.ci_high}, 2)


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _plot(effects: Sequence[Effect]) -> Figure:
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    figure, (axis,) = new_figure(width=7)
    figure.set_figheight(1.7 + 0.45 * len(effects))
    axis.axvline(1, ls=":", color="grey", lw=1, label="No effect")
    for place, effect in enumerate(effects):
        if effect.not_tested:
            axis.plot(effect.ratio, place, "D", color=COLOURS[1], mfc="white", label="Ratio, not tested")
            continue
        reach = [[effect.ratio - effect.ci_low], [effect.ci_high - effect.ratio]]
        axis.errorbar(
            effect.ratio,
            place,
            xerr=reach,
            fmt="o",
            color=COLOURS[0],
            capsize=3,
            label="Ratio and 95% interval",
        )
    axis.set_yticks(np.arange(len(effects)), [short_label(effect.treatment) for effect in effects])
    axis.set(xscale="log", ylim=(len(effects) - 0.4, -0.6))
    axis.set_xlabel(f"Area ratio (after / before), relative to {short_label(effects[0].control)}")
    low, high = axis.get_xlim()
    wide = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    axis.xaxis.set_major_locator(wide if high > 6 * low else MaxNLocator(7, steps=[1, 2, 5, 10]))
    axis.xaxis.set_minor_locator(NullLocator())
    axis.xaxis.set_major_formatter("{x:g}")
    axis.legend()
    return figure
