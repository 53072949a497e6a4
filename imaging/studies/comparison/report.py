"""The report on a comparison. `results` is the content of its metrics.json."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

from imaging.evaluation.auc import roc_curve
from imaging.evaluation.curves import GUIDE, line_style
from imaging.evaluation.report import (
    COLOURS,
    Grid,
    Section,
    counted,
    literal,
    new_figure,
    number,
    with_interval,
)
from imaging.evaluation.scorecard import Scorecard

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = dict[str, Any]
Cards = dict[str, list[Scorecard]]  # by recipe, one a seed
Histories = dict[str, list[list[dict[str, Any]]]]  # likewise
LISTED = 12  # recipes, in every table but the leaderboard
ROC_PANELS = 6


def with_error(score: dict[str, float], digits: int = 3) -> str:
    """Format a mean over seeds with its standard error."""
    mean, error = number(score["mean"], digits), number(score["se"], digits)
    return f"{mean}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error}" if math.isfinite(score["se"]) else mean


def verdict_notes(results: Results) -> list[str]:
    """Return a sentence on how many recipes the leader clearly beats, if there are others."""
    leader, *others = (entry["recipe"] for entry in results["recipes"])
    differences = results["tests"][results["ranked_by"]]["differences"]
    verdicts = [each["verdict"] for each in differences if each["first"] == leader]
    clear, undecided = verdicts.count("clear"), verdicts.count("needs more seeds")
    note = f"The leader is clearly ahead of {clear or 'none'} of the {counted(len(others), 'other recipe')}."
    if len(others) == 1:
        note = f"The leader is {'' if clear else 'not '}clearly ahead of the other recipe."
    if undecided:
        rivals = f" over {undecided}" * (len(others) > 1)
        note += f" Its lead{rivals} exceeds the noise of the images, but needs more seeds to be tested."
    return [note] if others else []


def picking_notes(results: Results) -> list[str]:
    """Return sentences on what the leader's score is worth, given that it was picked."""
    notes = []
    if corrected := results["corrected_for_picking"]:
        best = results["recipes"][0]["measures"][results["ranked_by"]]["mean"]
        notes.append(
            f"The leader's {number(best)} is flattered by being the best of {len(results['recipes'])} "
            "recipes on these same images, the more so the closer the race. "
            f"Corrected for that by resampling: {with_interval(corrected)}."
        )
    return notes + [
        f"Nested cross-validation in {each['sweep']}, where each fold's validation images chose its trial: "
        f"{with_interval(each)}."
        for each in results["nested"]
    ]


def comparison_sections(results: Results, cards: Cards, histories: Histories) -> list[Section]:
    """Return the sections of the report."""
    card = next(iter(cards.values()))[0]
    sections = [
        _leaderboard(results, card),
        _differences(results, card),
        _stability(results),
        _time(results, card),
        _learning_curves(results, histories, card.score_name),
        _roc_curves(results, cards),
        _further(results, card),
        Section("Left out", [Grid(["Run", "Why"], [list(each.values()) for each in results["left_out"]])])
        if results["left_out"]
        else None,
    ]
    return [section for section in sections if section]


def _leaderboard(results: Results, card: Scorecard) -> Section:
    board, main = results["recipes"], list(results["tests"])
    header = ["Rank", "Recipe", "Seeds", *(card.measures[key].title for key in main)]
    header += ["Kept epoch: validation loss", f"Kept epoch: validation {card.score_name}", "Seconds"]
    rows = [
        [
            entry["rank"],
            entry["recipe"],
            len(entry["runs"]),
            *(with_error(entry["measures"][key]) for key in [*main, "val_loss", "val_score"]),
            with_error(entry["measures"]["seconds"], 1),
        ]
        for entry in board
    ]
    summary = (
        f"{counted(len(board), 'recipe')} on the same {results['images']:,} {results['scored_on']} images, "
        f"in {counted(results['units'], 'independent group')}, ranked by {card.measures[main[0]].title}. "
        "Each cell is the mean ± standard error over seeds; one seed gives no standard error."
    )
    summary += f" {counted(len(results['left_out']), 'run')} left out: see the end." * bool(
        results["left_out"]
    )
    kept = (
        "The kept epoch's figures are those of the stored model's training, on its own validation images. "
        "Its loss is the one it trained with, so it does not compare between different loss settings."
    )
    return Section(
        "Leaderboard",
        [
            summary,
            *verdict_notes(results),
            *results["notes"],
            *picking_notes(results),
            Grid(header, rows),
            kept,
        ],
    )


def _differences(results: Results, card: Scorecard) -> Section | None:
    if len(results["recipes"]) < 2:
        return None
    leader = results["recipes"][0]["recipe"]
    parts: list[Any] = [
        f"Each row is the leader, {leader}, minus another recipe. A difference is clear if it exceeds two "
        "kinds of noise: its interval over images leaves out 0, and its P over seeds is under 0.05.",
        "The interval over images asks whether other patients would agree, with these very models. It is not "
        "corrected for the number of pairs. The P over seeds asks whether new seeds would agree, on these "
        "very images. It is that of Games-Howell or of Welch's t-test with Bonferroni's correction, "
        "whichever is larger, and needs two seeds of each recipe. Tukey's P is given because papers quote "
        "it. It assumes equal variances, and finds false differences where one recipe is noisier.",
        *_cut_short(results),
    ]
    for key, tests in results["tests"].items():
        title = card.measures[key].title
        rows = [
            [
                each["second"],
                number(each["value"]),
                each["verdict"],
                _limits(each),
                _limits(each["games_howell"]),
                _p(each["p_seeds"]),
                _p(each["tukey"]["p"]),
            ]
            for each in tests["differences"]
            if each["first"] == leader
        ]
        header = ["Leader minus", title, "Verdict", "95% over images", "95% over seeds (Games-Howell)"]
        anovas = f"Welch's ANOVA: {_anova(tests['welch'])}."
        if "undefined" not in tests["anova"]:
            anovas += f" ANOVA with equal variances: {_anova(tests['anova'])}."
        parts += [f"{title}. {anovas}", Grid([*header, "P over seeds", "Tukey's P"], rows[: LISTED - 1])]
    return Section("Differences", parts)


def _anova(test: dict[str, Any]) -> str:
    if "undefined" in test:
        return f"none, since {test['undefined']}"
    if test.get("too_few_seeds"):
        return "none, since it cannot be trusted with so few seeds for so many recipes"
    p = "P < 0.001" if test["p"] < 0.001 else f"P = {number(test['p'])}"
    return f"F({test['df_between']}, {test['df_within']:.3g}) = {test['f']:.2f}, {p}"


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value)


def _limits(estimate: dict[str, float]) -> str:
    low, high = estimate["ci_low"], estimate["ci_high"]
    return f"{number(low)} to {number(high)}" if math.isfinite(low) else "–"


def _cut_short(results: Results, most: int = LISTED) -> list[str]:
    return [f"Only the first {most} recipes are shown."] * (len(results["recipes"]) > most)


def _stability(results: Results) -> Section:
    about, title = results["stability"], "Ranking stability within patients"
    if "undefined" in about:
        return Section(title, [f"Not measured: {about['undefined']}."])
    note = (
        f"Each seed orders the images of each {about['column']} by {about['ordered_by']}. Figures are means, "
        f"with 95% intervals, over the {about['patients']} that have several images. Kendall's W is 1 "
        "where all seeds give one order. W and the last column depend on the number of seeds; the chance "
        "that two seeds put different embryos first does not."
    )
    header = ["Recipe", "Seeds", "W by chance", "Kendall's W", "Top differs between two seeds"]
    rows = [
        [
            entry["recipe"],
            seeds := len(entry["runs"]),
            number(1 / seeds),
            *map(with_interval, entry["stability"].values()),
        ]
        for entry in results["recipes"]
        if "stability" in entry
    ]
    cut = [f"Only the first {LISTED} recipes with several seeds are shown."] * (len(rows) > LISTED)
    return Section(title, [note, *cut, Grid([*header, "Top differs among all seeds"], rows[:LISTED])])


def _drawn(results: Results) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The recipes that get a colour, each with the style of its lines."""
    drawn = results["recipes"][: len(COLOURS) - 1]
    return [(entry, line_style(index, len(drawn))) for index, entry in enumerate(drawn)]


def _with_legend(figure: Figure, results: Results, **marks: Any) -> Figure:
    from matplotlib.lines import Line2D

    handles = [
        Line2D(
            [], [], label=literal(textwrap.fill(f"{entry['rank']}. {entry['recipe']}", 48)), **style | marks
        )
        for entry, style in _drawn(results)
    ]
    figure.legend(handles=handles)
    return figure


def _time(results: Results, card: Scorecard) -> Section | None:
    timed = [entry for entry in results["recipes"] if entry["measures"]["seconds"]["n"]]
    if not timed:
        return None
    colours = {entry["recipe"]: style["color"] for entry, style in _drawn(results)}
    figure, (axis,) = new_figure(width=5.2)
    for entry in reversed(timed):  # the best on top
        seconds, score = (entry["measures"][key] for key in ("seconds", results["ranked_by"]))
        colour = colours.get(entry["recipe"], COLOURS[-1])
        axis.errorbar(seconds["mean"], score["mean"], score["se"], fmt="o", color=colour, ms=5, lw=1)
    title = card.measures[results["ranked_by"]].title
    axis.set(xlabel="Time of a run (s)", ylabel=f"{title}, {results['scored_on']}")
    axis.set_xlim(0, 1.08 * max(0.1, *(entry["measures"]["seconds"]["mean"] for entry in timed)))
    note = (
        "The time of a whole run, all folds included. Bars are standard errors, and recipes beyond the "
        "legend are grey. Evaluations and runs that were continued have no time."
    )
    return Section(f"Time and {title}", [note, _with_legend(figure, results, marker="o", ls="")])


def _learning_curves(results: Results, histories: Histories, score_name: str) -> Section | None:
    curves = [
        ([row for row in history if row["round"] == 1], style)
        for entry, style in _drawn(results)
        for history in histories[entry["recipe"]]
        if history
    ]
    if not curves:
        return None
    figure, axes = new_figure(2, width=4.4)
    for axis, (key, name) in zip(axes, {"val_loss": "loss", "val_score": score_name}.items(), strict=True):
        for rows, style in curves:
            kept = [place for place, row in enumerate(rows) if row["kept"]]
            points = ([row[column] for row in rows] for column in ("epoch", key))
            axis.plot(*points, marker="o", ms=3 * style["lw"], markevery=kept, **style)
        axis.set(xlabel="Epoch (dot: the one kept)", ylabel=f"Validation {name}")
        axis.locator_params("x", integer=True)
    note = "One line a seed: the stored model's first validation split. The dot is the epoch kept."
    return Section(
        "Learning curves", [note, *_cut_short(results, len(COLOURS) - 1), _with_legend(figure, results)]
    )


def _roc_curves(results: Results, cards: Cards) -> Section | None:
    classes = next(iter(cards.values()))[0].roc
    names = [name for name, (true, _) in classes.items() if 0 < true.sum() < len(true)][:ROC_PANELS]
    if not names:
        return None
    figure, axes = new_figure(min(len(names), 2), math.ceil(len(names) / 2), width=4)
    for axis, name in zip(axes, names, strict=False):
        for entry, style in _drawn(results):
            for card in cards[entry["recipe"]]:
                axis.plot(*roc_curve(*card.roc[name]), **style)
        axis.plot([0, 1], [0, 1], **GUIDE)
        axis.set(
            xlabel="1 − specificity", ylabel="Sensitivity", title=literal(f"ROC: {name} against the rest")
        )
    for axis in axes[len(names) :]:
        axis.remove()
    note = f"One line a seed, on the {results['scored_on']} images."
    return Section(
        "ROC curves", [note, *_cut_short(results, len(COLOURS) - 1), _with_legend(figure, results)]
    )


def _further(results: Results, card: Scorecard) -> Section:
    board = results["recipes"][:LISTED]
    keys = [key for key in card.measures if key not in results["tests"]]
    scores = [[entry["recipe"], *(with_error(entry["measures"][key]) for key in keys)] for entry in board]
    runs = [
        [
            entry["recipe"],
            " ".join(f"{key}={value}" for key, value in entry["settings"].items()),
            ", ".join(str(seed) for seed in entry["seeds"] if seed is not None),
            ", ".join(entry["runs"]),
        ]
        for entry in board
    ]
    parts: list[Any] = [
        *(f"{note} leaderboard.csv has all." for note in _cut_short(results)),
        Grid(["Recipe", *(card.measures[key].title for key in keys)], scores),
        Grid(["Recipe", "All settings in which recipes differ", "Seeds", "Runs"], runs),
    ]
    return Section("Further measures, and the runs", parts)
