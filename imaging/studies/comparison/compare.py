"""A leaderboard and statistics over finished runs."""

import logging
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.dataset import GROUP_COLUMNS
from imaging.data.tables import write_table
from imaging.evaluation.intervals import Bootstrap
from imaging.evaluation.report import counted, write_report
from imaging.files import PathLike, write_json
from imaging.runs.evaluate import FEW_UNITS
from imaging.runs.outputs import choose_output, claim_output
from imaging.studies.comparison.pairing import common_images
from imaging.studies.comparison.recipes import Recipe, sort_into_recipes
from imaging.studies.comparison.report import comparison_sections, picking_notes, with_error
from imaging.studies.comparison.runs import Found, read_runs
from imaging.studies.comparison.scorecards import Scorecard
from imaging.studies.comparison.statistics import (
    Anova,
    Patients,
    corrected_for_picking,
    over_seeds,
    percentile_interval,
    resampled,
)

log = logging.getLogger(__name__)
ALL_PAIRS_UP_TO = 10  # recipes; of more, only the leader is set against each
LOGGED = 10


def compare(*runs: PathLike, out: PathLike | None = None) -> Path:
    """Writes leaderboard.csv, metrics.json and report.html, and returns their folder.

    Each run is a folder from train, cv or evaluate, or a sweep, which stands for its finished trials.
    """
    folder = choose_output(out, "compare")
    found = read_runs(runs)
    recipes, repeats = sort_into_recipes(found.runs)
    images, first = common_images(found.runs), found.runs[0]
    # Numbered as they first appear, so that the draws do not depend on which run was named first.
    _, starts, places = np.unique(
        [first.rows[image]["unit"] for image in images], return_index=True, return_inverse=True
    )
    units = starts[places]
    cards = {recipe.name: [run.scorecard(images) for run in recipe.runs] for recipe in recipes}
    card = cards[recipes[0].name][0]
    measures, ranked_by = card.measures, next(iter(card.measures))
    board = _ranked([_entry(recipe, cards[recipe.name]) for recipe in recipes], ranked_by, card.tie_breaker)
    ranked, bootstrap = [cards[entry["recipe"]] for entry in board], Bootstrap(units)
    results: dict[str, Any] = {
        "task": first.metrics["task"],
        "method": "comparison",
        "scored_on": " and ".join(sorted({run.scored_on for run in found.runs})),
        "images": len(images),
        "units": len(starts),
        "ranked_by": ranked_by,
        "recipes": board,
        "tests": {key: _tests(key, board, ranked, bootstrap) for key in measures if measures[key].main},
        "corrected_for_picking": None,
        "nested": [
            {"sweep": str(winner.folder), **winner.stored(ranked_by)}
            for winner in found.winners
            if "trial_by_fold" in winner.metrics
        ],
        "stability": _add_stability(board, ranked, [first.rows[image].cells for image in images], units),
        "left_out": found.left_out + repeats,
        "notes": _notes(found, len(images), len(starts)),
    }
    if len(board) > 1 and first.scored_on != "validation":
        statistics = [[seed.measures[ranked_by].statistic for seed in seeds] for seeds in ranked]
        results["corrected_for_picking"] = corrected_for_picking(statistics, bootstrap)
    histories = {recipe.name: [run.history for run in recipe.runs] for recipe in recipes}
    title = f"{results['task'].capitalize()} comparison on {results['scored_on']} images"
    with claim_output(folder):
        write_table(folder / "leaderboard.csv", [_leaderboard_row(entry, results) for entry in board])
        write_json(folder / "metrics.json", results)
        write_report(folder / "report.html", title, comparison_sections(results, cards, histories))
    log.info("%s: %s, mean ± standard error over seeds", title, measures[ranked_by].title)
    for entry in board[:LOGGED]:
        score, seeds = with_error(entry["measures"][ranked_by]), counted(len(entry["runs"]), "seed")
        log.info("%3d  %-14s %-9s %s", entry["rank"], score, seeds, entry["recipe"])
    left_out = [f"Left out: {each['run']}. {each['why']}" for each in results["left_out"]]
    for note in [*picking_notes(results), *results["notes"], *left_out[:LOGGED]]:
        log.info("%s", note)
    log.info("All %s: %s", counted(len(board), "recipe"), folder / "report.html")
    return folder


def _entry(recipe: Recipe, cards: list[Scorecard]) -> dict[str, Any]:
    everything = np.ones((1, len(cards[0].truth)))
    values = {
        key: [card.measures[key].statistic(everything)[0] for card in cards] for key in cards[0].measures
    }
    values |= {key: [run.at_kept_epoch(key) for run in recipe.runs] for key in ("val_loss", "val_score")}
    times = [run.metrics.get("seconds") for run in recipe.runs]
    values["seconds"] = [np.nan if seconds is None else seconds for seconds in times]
    return {
        "recipe": recipe.name,
        "settings": recipe.settings,
        "runs": [str(run.folder) for run in recipe.runs],
        "seeds": [run.config.get("seed") for run in recipe.runs],
        "measures": {key: over_seeds(each) | {"values": each} for key, each in values.items()},
    }


def _ranked(entries: list[dict[str, Any]], ranked_by: str, tie_breaker: str) -> list[dict[str, Any]]:
    """Best first. Equal scores share a rank."""

    def order(entry: dict[str, Any]) -> tuple[float, float, str]:
        score, loss = (entry["measures"][key]["mean"] for key in (ranked_by, tie_breaker))
        return -round(score, 9), np.nan_to_num(loss), entry["recipe"]

    scores = sorted(order(entry)[0] for entry in entries)
    return [{"rank": scores.index(order(entry)[0]) + 1, **entry} for entry in sorted(entries, key=order)]


def _tests(
    key: str, board: list[dict[str, Any]], ranked: list[list[Scorecard]], bootstrap: Bootstrap
) -> dict[str, Any]:
    scores = [entry["measures"][key] for entry in board]
    anova = Anova([score["values"] for score in scores])
    draws = resampled(
        [[card.measures[key].statistic for card in seeds] for seeds in ranked], bootstrap.weights
    )
    differences = [
        {
            "first": board[a]["recipe"],
            "second": board[b]["recipe"],
            "value": scores[a]["mean"] - scores[b]["mean"],
            **percentile_interval(draws[a] - draws[b]),
            "tukey": anova.tukey(a, b),
        }
        for a, b in combinations(range(len(board)), 2)
        if a == 0 or len(board) <= ALL_PAIRS_UP_TO
    ]
    return {"anova": anova.test(), "differences": differences}


def _add_stability(
    board: list[dict[str, Any]], ranked: list[list[Scorecard]], rows: list[dict[str, str]], units: np.ndarray
) -> dict[str, Any]:
    """Adds it to each entry that has several seeds. Returns how it was measured, or why it was not."""
    # A group may be a whole clinic, so a patient column comes first.
    column = min(set(GROUP_COLUMNS) & rows[0].keys(), key=lambda key: ("group" in key, key), default=None)
    if not (ranking := ranked[0][0].ranking):
        return {"undefined": "it needs a classifier with a positive class or ordered classes"}
    if not column:
        return {"undefined": "the data has no 'patient' or 'group' column"}
    if not (patients := Patients.of(np.array([row[column].casefold() for row in rows]), units)):
        return {"undefined": f"no {column} has two images"}
    if all(len(seeds) < 2 for seeds in ranked):
        return {"undefined": "no recipe has two seeds"}
    for entry, seeds in zip(board, ranked, strict=True):
        if len(seeds) > 1:
            entry["stability"] = patients.stability(
                np.array([card.ranking[1] for card in seeds if card.ranking])
            )
    return {"column": column, "patients": len(patients.images), "ordered_by": ranking[0]}


def _notes(found: Found, images: int, units: int) -> list[str]:
    runs, notes = found.runs, []
    if runs[0].scored_on == "validation":
        notes.append(
            "These figures come from validation images, which also chose each trial's epoch and calibration. "
            "They are for choosing, not for reporting."
        )
        notes += [
            f"The sweep chose trial {each.metrics['trial']} by its validation loss. "
            f"Its test figures are in {each.folder / 'report.html'}."
            for each in found.winners
        ]
    if (most := max(len(run.rows) for run in runs)) > images:
        notes.append(
            f"The trials have different validation images, up to {most}. They are scored again on the "
            f"{images} that all share, so these figures differ from their own reports."
        )
    if units < FEW_UNITS:
        notes.append(f"There are only {units} independent groups or images: the intervals are rough.")
    for key, effect in {"device": "times and results", "versions": "results"}.items():
        if len({str(run.provenance.get(key)) for run in runs if run.config}) > 1:
            notes.append(f"The runs differ in their {key} (see config.yaml), which can change {effect}.")
    if not all(run.config for run in runs):
        notes.append(
            "A run without config.yaml is a recipe of its own, named by its folder. For seeds to be pooled, "
            "give evaluate the run folder, not its model/ folder or an exported file."
        )
    if not set(GROUP_COLUMNS) & next(iter(runs[0].rows.values())).cells.keys():
        notes.append(
            "The data has no 'group' column, so single images are resampled. If a patient, embryo or complex "
            "has several, the intervals are too narrow."
        )
    return notes


def _leaderboard_row(entry: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    row = {key: entry[key] for key in ("rank", "recipe")} | {"seeds": len(entry["runs"])}
    row |= {key: results[key] for key in ("scored_on", "images")}
    for key, score in entry["measures"].items():
        column = key.replace(".", "_")
        row |= {column: score["mean"], f"{column}_se": score["se"]}
    for key in ("kendalls_w", "top_changes", "top_ever_changes"):
        row[key] = entry["stability"][key]["value"] if "stability" in entry else None
    return row | {"runs": "; ".join(entry["runs"])} | entry["settings"]
