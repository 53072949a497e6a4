"""Cumulus expansion from a before and an after image of each complex or dish."""

import logging
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from imaging.config.settings import is_starter
from imaging.data.folders import passed_over_note
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.report import Section, counted, number, write_report
from imaging.files import PathLike, write_json
from imaging.inference.opening import open_model, read_spec
from imaging.inference.starters import starter_column
from imaging.runs.methods import model_sentences
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.results import carry_through, flag_counts
from imaging.studies.expansion.design import Choices, Design, find_design
from imaging.studies.expansion.effects import Effect, treatment_effects
from imaging.studies.expansion.effects_report import effect_rows, effect_sentences, effects_section
from imaging.studies.expansion.groups_report import dishes_section, pairing_sentence
from imaging.studies.expansion.measures import Row, summarise, treatment_groups
from imaging.studies.expansion.measuring import Measured, measure_all
from imaging.studies.expansion.methods import expansion_methods
from imaging.studies.expansion.pairs import read_pairs
from imaging.studies.expansion.report import FLAG_POLICY, distribution_section, picture_section
from imaging.studies.expansion.scale import TIMES
from imaging.tasks.registry import get_task

log = logging.getLogger(__name__)


def expansion(
    model: PathLike | None,
    pairs: PathLike,
    out: PathLike | None = None,
    device: str = "auto",
    *,
    um_per_px: float | None = None,
    channel: str | None = None,
    treatment: str | None = None,
    control: str | None = None,
    dish: str | None = None,
    replicate: str | None = None,
    group: str | None = None,
    zona: str | None = None,
) -> Path:
    """Write expansion.csv, masks/, metrics.json, report.html and any other tables, and return their folder.

    Args:
        model: A segmenter, or None if every outline is given.
        pairs: A table of pairs, or a folder with `before/` and `after/`.
        out: The output folder.
        device: Where the model runs.
        um_per_px: The pixel size of all images. By default it comes from the table or the files.
        channel: The bright-field channel of files that have several: a number from 1, or a name.
        treatment: The column of treatments. Like the next four, it is found by its usual names by default.
        control: The treatment that the others are compared with.
        dish: The column of dishes, or "none" if every complex was matured alone.
        replicate: The column of replicates, or "none".
        group: The column of patients or donors, or "none".
        zona: The zona's name or pixel value in masks of several structures, if it is not called zona.
    """
    folder = choose_output(out, "expansion")
    if (
        model is not None
        and not is_starter(model)
        and get_task(read_spec(model).kind).model_kind != "segmentation"
    ):
        raise UserError(f"{model} is a classifier, which draws no outlines. Give a model of task=cumulus.")
    found = read_pairs(Path(pairs), model is not None, um_per_px)
    found.zona = zona
    if skipped := passed_over_note(found.passed_over, Path(pairs)):
        log.warning(skipped)
    choices = Choices(treatment, control, dish, replicate, group)
    design = "" if found.problems else find_design([pair.columns for pair in found.pairs], choices)
    needed = not found.problems and any(shot.mask is None for pair in found.pairs for shot in pair.shots)
    loaded = open_model(model, device) if model is not None and needed else None
    with claim_output(folder):
        results = measure_all(found, loaded, folder, channel)
        if zona and not any(each.has_zona for each in results):
            raise UserError(f"--zona: no mask of several structures has the label '{zona}'. Check the name.")
        origin = {"model": str(model) if loaded else None, "source": str(pairs)}
        note = loaded.spec.note if loaded else None
        metrics, headlines, sections = _write_results(folder, results, design, origin, note)
        drawn = Counter(each.rows[0][f"outline_{time}"] for each in results for time in TIMES)
        outlines = f"{counted(drawn['model'], 'image')} went through {model}; {drawn['given']:,} had a mask."
        notes = [outlines if loaded else "All outlines were given; no model was used.", FLAG_POLICY, skipped]
        flags = flag_counts(
            row["flag"].partition(":")[0].split("; ") for each in results for row in each.rows
        )
        summary = Section("Summary", [*headlines, *filter(None, notes), *flags])
        title = f"Cumulus expansion: {Path(pairs).resolve().name}"
        network = model_sentences(loaded.spec, model) if loaded and model else []
        write_report(
            folder / "report.html", title, [summary, *sections], expansion_methods(metrics, drawn, network)
        )
    log.info("\n".join(headlines))
    log.info("Table: %s\nReport: %s", folder / "expansion.csv", folder / "report.html")
    return folder


def _write_results(
    folder: Path, results: list[Measured], design: Design | str, origin: Row, note: str | None
) -> tuple[Row, list[str], list[Section]]:
    """Write the tables and metrics.json. Return that, the summary's sentences and the other sections.

    `note` is the model's.
    """
    mark = starter_column(note)
    table = [carry_through(row | mark, each.pair.columns) for each in results for row in each.rows]
    write_table(folder / "expansion.csv", table)
    rows = [row for each in results for row in each.paired_rows]
    treatments = treatment_groups(rows, [each.pair.columns for each in results for _ in each.paired_rows])
    metrics = origin | summarise(rows)
    metrics["by"] = {
        header: {value: summarise(group) for value, group in groups.items()}
        for header, groups in treatments.items()
    }
    headlines, sections = [_headline(metrics)] if rows else [], []
    shown = sorted(results, key=lambda each: not each.flagged)
    metrics["effects"] = metrics["dishes"] = []
    if isinstance(design, Design):
        effects, unflagged = (_effects(design, results, with_flagged) for with_flagged in (True, False))
        metrics["effects"] = effect_rows(effects, unflagged)
        write_table(folder / "effects.csv", [row | mark for row in metrics["effects"]])
        headlines += effect_sentences(effects)
        sections.append(effects_section(effects, unflagged, design.sentence(_group_photographs(results))))
    elif design:
        headlines.append(f"No treatment effects. {design}")
    if dishes := [(each.dish, each.pair.columns) for each in results if each.dish]:
        metrics["dishes"] = [dish.summary() for dish, _ in dishes]
        write_table(
            folder / "dishes.csv", [carry_through(dish.summary() | mark, cells) for dish, cells in dishes]
        )
        pictures = [
            (each.dish.summary(), each.picture) for each in shown if each.dish and each.picture is not None
        ]
        headlines.insert(0, pairing_sentence([dish for dish, _ in dishes]))
        sections.append(dishes_section([dish for dish, _ in dishes], pictures))
    write_json(folder / "metrics.json", metrics)
    if rows:
        sections.append(distribution_section("All pairs", {"all": rows}))
        sections += [distribution_section(f"By {header}", groups) for header, groups in treatments.items()]
    if singles := [each for each in shown if not each.dish]:
        pictures = [(each.rows[0], each.picture) for each in singles if each.picture is not None]
        sections.append(picture_section(pictures, len(singles)))
    return metrics, [*headlines, *filter(None, [note])], sections


def _group_photographs(results: list[Measured]) -> bool:
    # A stray neighbour in a few frames must not make every complex a dish.
    return 2 * sum(bool(each.dish) for each in results) > len(results)


def _effects(design: Design, results: list[Measured], with_flagged: bool) -> list[Effect]:
    means, counts = [], []
    for each in results:
        rows = each.paired_rows
        if each.dish and not rows:
            summary = each.dish.summary()
            rows = [summary] * min(summary["count_before"], summary["count_after"])
        kept = [row["expansion_percent"] for row in rows if with_flagged or not row["flag"]]
        logs = [math.log1p(percent / 100) for percent in kept if percent is not None]
        means.append(sum(logs) / len(logs) if logs else math.nan)
        counts.append(len(logs))
    factors = design.factors(_group_photographs(results))
    return treatment_effects(np.array(means), np.array(counts), design.treatments, design.control, factors)


def _headline(summary: dict[str, Any]) -> str:
    spread = summary["expansion_percent"]["all"]
    median, low, high = (number(spread[key], 1) for key in ("median", "q1", "q3"))
    counts = (
        f"{spread['n']:,} of {counted(summary['pairs'], 'pair')} measured, {summary['flagged']:,} flagged."
    )
    return f"{counts} Median expansion {median}% (quartiles {low} to {high})." if spread["n"] else counts
