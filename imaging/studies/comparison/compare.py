"""A leaderboard and statistics over finished runs."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.cohorts import PLANE
from imaging.data.patients import column_kind, find_groups, letters, names_embryo
from imaging.data.tables import Row, column_key, write_table
from imaging.errors import UserError
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.report import counted, few_groups_notes, write_report
from imaging.evaluation.scorecard import Measure, Scorecard
from imaging.files import PathLike, write_json
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.random_share import fair_images
from imaging.studies.comparison.methods import comparison_methods
from imaging.studies.comparison.pairing import common_images
from imaging.studies.comparison.recipes import Recipe, sort_into_recipes
from imaging.studies.comparison.report import comparison_sections, picking_notes, verdict_notes, with_error
from imaging.studies.comparison.runs import Found, read_runs
from imaging.studies.comparison.statistics import (
    Patients,
    SeedTests,
    corrected_for_picking,
    over_seeds,
    paired_difference,
)

log = logging.getLogger(__name__)
ALL_PAIRS_UP_TO = 10  # recipes; of more, only the leader is set against each
LOGGED = 10


def compare(*runs: PathLike, out: PathLike | None = None, by: str | None = None) -> Path:
    """Write leaderboard.csv, metrics.json and report.html, and return their folder.

    Each run is a folder from train, cv or evaluate, or a sweep, which stands for its finished trials.
    `by` is the column of leaderboard.csv to rank by; by default, the accuracy or Dice.
    """
    folder = choose_output(out, "compare")
    found = read_runs(runs)
    recipes, repeats = sort_into_recipes(found.runs)
    (images, selection), first = _scored_images(found), found.runs[0]
    jackknife, rows = first.jackknife(images), [first.rows[image] for image in images]
    cards = {recipe.name: [run.scorecard(images) for run in recipe.runs] for recipe in recipes}
    card = cards[recipes[0].name][0]
    measures, ranked_by = card.measures, _ranking_key(card, by)
    board = _ranked([_entry(recipe, cards[recipe.name]) for recipe in recipes], card, ranked_by)
    ranked = [cards[entry["recipe"]] for entry in board]
    tested = dict.fromkeys([ranked_by, *(key for key in measures if measures[key].tested)])
    results: dict[str, Any] = {
        "task": first.metrics["task"],
        "method": "comparison",
        "scored_on": " and ".join(sorted({run.scored_on for run in found.runs})),
        "images": len(images),
        "units": jackknife.count,
        "ranked_by": ranked_by,
        "recipes": board,
        "tests": {key: _tests(key, board, ranked, jackknife) for key in tested},
        "corrected_for_picking": None,
        "nested": [
            {"sweep": str(winner.folder), **winner.stored(ranked_by)}
            for winner in found.winners
            if "trial_by_fold" in winner.metrics
        ],
        "stability": _add_stability(board, ranked, rows, jackknife.groups),
        "left_out": found.left_out + repeats,
        "notes": [
            *selection,
            *_notes(found, len(images), jackknife.count),
            *card.notes,
            *_leader_warnings(ranked[0]),
        ],
    }
    if len(board) > 1 and first.scored_on != "validation":
        corrected = corrected_for_picking(_seed_means(ranked_by, ranked), jackknife)
        results["corrected_for_picking"] = corrected if np.isfinite(corrected["value"]) else None
    histories = {recipe.name: [run.history for run in recipe.runs] for recipe in recipes}
    title = f"{results['task'].capitalize()} comparison on {results['scored_on']} images"
    with claim_output(folder):
        write_table(folder / "leaderboard.csv", [_leaderboard_row(entry, results) for entry in board])
        write_json(folder / "metrics.json", results)
        methods = comparison_methods(results, measures[ranked_by].title)
        methods.sentences += selection
        write_report(folder / "report.html", title, comparison_sections(results, cards, histories), methods)
    logged = list(filter(None, [ranked_by, measures[ranked_by].beside]))
    log.info(
        "%s: %s, mean ± standard error over seeds", title, " and ".join(measures[key].title for key in logged)
    )
    for entry in board[:LOGGED]:
        scores = " ".join(with_error(entry["measures"][key]).ljust(14) for key in logged)
        log.info(
            "%3d  %s %-9s %s", entry["rank"], scores, counted(len(entry["runs"]), "seed"), entry["recipe"]
        )
    left_out = [f"Left out: {each['run']}. {each['why']}" for each in results["left_out"]]
    for note in [*verdict_notes(results), *picking_notes(results), *results["notes"], *left_out[:LOGGED]]:
        log.info("%s", note)
    log.info("All %s: %s", counted(len(board), "recipe"), folder / "report.html")
    return folder


def _scored_images(found: Found) -> tuple[list[str], list[str]]:
    """Return the images to score, and notes. Any random share's metrics replace the runs' own."""
    images, first = common_images(found.runs), found.runs[0]
    if first.scored_on == "validation":  # these only choose, as the sweep did on all of them
        return images, []
    for run in found.runs + found.winners:
        run.metrics |= run.metrics.get("random_share", {})
    return fair_images({image: first.rows[image].cells for image in images})


def _ranking_key(card: Scorecard, by: str | None) -> str:
    """Return the measure that `by` names. Without a level, as in macro_auc, it is that of the first level."""
    if by is None:
        return next(iter(card.measures))
    known = {
        key.replace(".", "_"): key for key, each in card.measures.items() if np.isfinite(each.replicates[0])
    }
    wanted = column_key(by.replace(".", "_"))
    for column, key in known.items():
        if wanted in (column, key.rpartition(".")[2]):
            return key
    raise UserError(f"--by: these runs have no measure '{by}'. Choose one of: {', '.join(known)}.")


def _entry(recipe: Recipe, cards: list[Scorecard]) -> dict[str, Any]:
    values = {key: [card.measures[key].replicates[0] for card in cards] for key in cards[0].measures}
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


def _ranked(entries: list[dict[str, Any]], card: Scorecard, ranked_by: str) -> list[dict[str, Any]]:
    """Return the entries best first. Equal scores share a rank."""

    def cost(entry: dict[str, Any], key: str) -> float:
        mean = entry["measures"][key]["mean"] * (-1 if card.measures[key].higher_is_better else 1)
        return round(mean, 9) if np.isfinite(mean) else np.inf

    def order(entry: dict[str, Any]) -> tuple[float, float, str]:
        return cost(entry, ranked_by), cost(entry, card.tie_breaker or ranked_by), entry["recipe"]

    scores = sorted(order(entry)[0] for entry in entries)
    return [{"rank": scores.index(order(entry)[0]) + 1, **entry} for entry in sorted(entries, key=order)]


def _seed_means(key: str, ranked: list[list[Scorecard]]) -> list[Measure]:
    return [
        replace(
            seeds[0].measures[key], replicates=np.mean([card.measures[key].replicates for card in seeds], 0)
        )
        for seeds in ranked
    ]


def _tests(
    key: str, board: list[dict[str, Any]], ranked: list[list[Scorecard]], jackknife: Jackknife
) -> dict[str, Any]:
    tests, means = SeedTests([entry["measures"][key]["values"] for entry in board]), _seed_means(key, ranked)
    differences = [
        {"first": board[a]["recipe"], "second": board[b]["recipe"]}
        | paired_difference(tests, a, b, means, jackknife)
        for a, b in combinations(range(len(board)), 2)
        if a == 0 or len(board) <= ALL_PAIRS_UP_TO
    ]
    return {"anova": tests.anova(), "welch": tests.welch(), "differences": differences}


def _add_stability(
    board: list[dict[str, Any]], ranked: list[list[Scorecard]], rows: list[Row], units: np.ndarray
) -> dict[str, Any]:
    """Add it to each entry that has several seeds. Return how it was measured, or why it was not."""
    ids = find_groups(rows[0].cells, lambda key: [row[key] for row in rows], len(rows)).ids
    column = next(iter(ids), None)  # a patient column comes before a group, which may be a whole clinic
    if not (ranking := ranked[0][0].ranking):
        return {"undefined": "it needs a classifier with a positive class or ordered classes"}
    if not column:
        return {"undefined": "the data has no 'patient' or 'group' column"}
    embryos = [key for key in rows[0].cells if names_embryo(key)]
    if any(len({(row[column], row[key]) for row in rows}) < len(rows) for key in embryos) or any(
        PLANE.fullmatch(letters(key)) and len({row[key] for row in rows}) > 1 for key in rows[0].cells
    ):
        return {"undefined": "it needs one image of each embryo"}
    if not (patients := Patients.of(np.array(ids[column]), units)):
        return {"undefined": f"no {column} has two images"}
    if all(len(seeds) < 2 for seeds in ranked):
        return {"undefined": "no recipe has two seeds"}
    for entry, seeds in zip(board, ranked, strict=True):
        if len(seeds) > 1:
            entry["stability"] = patients.stability(
                np.array([card.ranking[1] for card in seeds if card.ranking])
            )
    return {"column": column, "patients": len(patients.images), "ordered_by": ranking[0]}


def _leader_warnings(seeds: list[Scorecard]) -> list[str]:
    counts = Counter(warning for card in seeds for warning in card.warnings)
    return [
        f"The leader's {warning}" + f" ({count} of {len(seeds)} seeds)" * (len(seeds) > 1) + "."
        for warning, count in counts.items()
    ]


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
    notes += few_groups_notes(units)
    for key, effect in {"device": "times and results", "versions": "results"}.items():
        if len({str(run.provenance.get(key)) for run in runs if run.config}) > 1:
            notes.append(f"The runs differ in their {key} (see config.yaml), which can change {effect}.")
    if not all(run.config for run in runs):
        notes.append(
            "A run without config.yaml is a recipe of its own, named by its folder. For seeds to be pooled, "
            "give evaluate the run folder, not its model/ folder or an exported file."
        )
    if units == images and not any(map(column_kind, next(iter(runs[0].rows.values())).cells)):
        notes.append(
            "The data has no 'group' column, so the images count as independent. If a patient, embryo or "
            "complex has several, the intervals are too narrow."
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
