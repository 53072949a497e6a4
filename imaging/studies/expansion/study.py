"""Cumulus expansion from a before and an after image of each complex."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.folders import distinct_names, passed_over_note
from imaging.data.images import write_png
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.report import Section, counted, number, write_report
from imaging.files import PathLike, write_json
from imaging.inference.model import Model
from imaging.inference.opening import open_model, read_spec
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.results import carry_through, flag_counts
from imaging.studies.expansion.design import Choices, Design, find_design
from imaging.studies.expansion.effects import treatment_effects
from imaging.studies.expansion.effects_report import TITLE, effect_rows, effect_sentences, effects_section
from imaging.studies.expansion.measures import (
    Row,
    expansion_row,
    mask_flags,
    measure,
    summarise,
    treatment_groups,
)
from imaging.studies.expansion.pairs import Pairs, Pixels, read_pairs
from imaging.studies.expansion.report import (
    FLAG_POLICY,
    distribution_section,
    pair_picture,
    picture_section,
)
from imaging.studies.expansion.scale import TIMES
from imaging.tasks.segmentation.decode import Segmentation

log = logging.getLogger(__name__)
SHOWN = 240
NO_MODEL = "Without a MODEL, before and after must be masks. For photographs, give a MODEL or mask columns."

Outlined = tuple[int, list[Pixels], list[Segmentation | None]]  # None where the mask was given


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
) -> Path:
    """Write expansion.csv, masks/, metrics.json and report.html, and return their folder.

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
    """
    folder = choose_output(out, "expansion")
    if model is not None and read_spec(model).kind != "segmentation":
        raise UserError(f"{model} is a classifier, which draws no outlines. Give a model of task=cumulus.")
    found = read_pairs(Path(pairs), model is not None, um_per_px)
    if skipped := passed_over_note(found.passed_over, Path(pairs)):
        log.warning(skipped)
    columns = [pair.columns for pair in found.pairs]
    choices = Choices(treatment, control, dish, replicate, group)
    design = "" if found.problems else find_design(columns, choices)
    needed = not found.problems and any(shot.mask is None for pair in found.pairs for shot in pair.shots)
    loaded = open_model(model, device) if model is not None and needed else None
    with claim_output(folder):
        rows, pictures = _measure_all(found, loaded, folder, channel)
        write_table(folder / "expansion.csv", list(map(carry_through, rows, columns)))
        summary, treatments = summarise(rows), treatment_groups(rows, columns)
        by = {
            header: {value: summarise(group) for value, group in groups.items()}
            for header, groups in treatments.items()
        }
        origin = {"model": str(model) if loaded else None, "source": str(pairs)}
        effects, tested, sentences = _effects(design, rows)
        if effects:
            write_table(folder / "effects.csv", effects)
        write_json(folder / "metrics.json", {**origin, **summary, "by": by, "effects": effects})
        headline = _headline(summary)
        drawn = Counter(row[f"outline_{time}"] for row in rows for time in TIMES)
        outlines = f"{counted(drawn['model'], 'image')} went through {model}; {drawn['given']:,} had a mask."
        notes = [headline, outlines if loaded else "All outlines were given; no model was used.", FLAG_POLICY]
        notes += [skipped] if skipped else []
        sections = [
            Section(
                "Summary", [*notes, *flag_counts(row["flag"].partition(":")[0].split("; ") for row in rows)]
            ),
            *tested,
            distribution_section("All pairs", {"all": rows}),
            *(distribution_section(f"By {header}", groups) for header, groups in treatments.items()),
            picture_section(pictures, len(rows)),
        ]
        write_report(folder / "report.html", f"Cumulus expansion: {Path(pairs).resolve().name}", sections)
    log.info("\n".join([headline, *sentences]))
    log.info("Table: %s\nReport: %s", folder / "expansion.csv", folder / "report.html")
    return folder


def _effects(design: Design | str, rows: list[Row]) -> tuple[list[Row], list[Section], list[str]]:
    if isinstance(design, str):
        return ([], [Section(TITLE, [design])], [design]) if design else ([], [], [])
    values = np.log1p(np.array([row["expansion_percent"] for row in rows], float) / 100)
    effects, unflagged = (
        treatment_effects(each, np.ones(len(rows)), design.treatments, design.control, design.factors(False))
        for each in (values, np.where([bool(row["flag"]) for row in rows], np.nan, values))
    )
    return (
        effect_rows(effects, unflagged),
        [effects_section(effects, unflagged, [])],
        effect_sentences(effects),
    )


def _headline(summary: dict[str, Any]) -> str:
    spread = summary["expansion_percent"]["all"]
    median, low, high = (number(spread[key], 1) for key in ("median", "q1", "q3"))
    counts = (
        f"{spread['n']:,} of {counted(summary['pairs'], 'pair')} measured, {summary['flagged']:,} flagged."
    )
    return f"{counts} Median expansion {median}% (quartiles {low} to {high})." if spread["n"] else counts


def _outline_all(found: Pairs, model: Model | None, channel: str | None) -> Iterator[Outlined]:
    """Yield each pair's outlines. After a problem, files are only decoded, to list all problems together."""
    colour = bool(model and model.spec.preprocessing.colour)

    def load(index: int) -> tuple[Any, list[np.ndarray]]:
        try:
            both = found.read(found.pairs[index], colour, channel)
        except UserError as error:
            return error, []
        return both, [] if found.problems else [each.image for each in both if each.mask is None]

    indices = range(len(found.pairs))
    outlined: Iterator[Any] = model.stream(load, indices) if model else thread_map(load, indices)
    for index, (both, results) in enumerate(progress("measuring", outlined, len(indices))):
        if isinstance(both, UserError):
            found.problems += both.problems
        elif not found.problems:
            yield index, both, [results.pop(0) if each.mask is None else None for each in both]
    if problems := list(dict.fromkeys(found.problems)):
        if found.images_are_masks and any("not a mask" in problem for problem in problems):
            problems[-1] += f"\n{NO_MODEL}"
        raise UserError(*problems)


def _measure_all(
    found: Pairs, model: Model | None, folder: Path, channel: str | None
) -> tuple[list[Row], list[tuple[Row, np.ndarray]]]:
    """Return every pair's row, and the pictures to show. Masks are written while the network runs."""
    shots = [shot for pair in found.pairs for shot in pair.shots]
    names = distinct_names([shot.path for shot in shots])
    uses = Counter(shot.path.resolve() for shot in shots)
    with_um, with_zona = any(shot.um_per_px for shot in shots), any(shot.zona for shot in shots)

    def finish(outlined: Outlined) -> tuple[Row, np.ndarray | None]:
        index, both, results = outlined
        pair, masks, measurements = found.pairs[index], [], []
        paths = [f"masks/{name}.png" for name in names[2 * index : 2 * index + 2]]
        for shot, pixels, result, path in zip(pair.shots, both, results, paths, strict=True):
            mask, flags = _mask_and_flags(pixels, result)
            flags += shot.flags + ["image also in another pair"] * (uses[shot.path.resolve()] > 1)
            write_png(folder / path, mask.view(np.uint8) * 255)
            masks.append(mask)
            measurements.append(measure(mask, pixels.zona, shot.um_per_px, flags))
        row = {"id": pair.id, **expansion_row(measurements[0], measurements[1], with_um, with_zona)}
        for prefix, cells in {
            "mask": paths,
            "outline": ["model" if result else "given" for result in results],
            "image": [shot.name for shot in pair.shots],
        }.items():
            row |= {f"{prefix}_{time}": cell for time, cell in zip(TIMES, cells, strict=True)}
        if index >= SHOWN and not row["flag"]:
            return row, None
        images, zonas = [each.image for each in both], [each.zona for each in both]
        return row, pair_picture(images, masks, zonas, [shot.um_per_px for shot in pair.shots])

    rows: list[Row] = []
    pictures: list[tuple[Row, np.ndarray]] = []
    for row, picture in thread_map(finish, _outline_all(found, model, channel)):
        rows.append(row)
        if picture is not None:
            pictures = sorted([*pictures, (row, picture)], key=lambda shown: not shown[0]["flag"])[:SHOWN]
    return rows, pictures


def _mask_and_flags(pixels: Pixels, result: Segmentation | None) -> tuple[np.ndarray, list[str]]:
    if result is None:
        assert pixels.mask is not None
        return pixels.mask, mask_flags(pixels.mask)
    # A model outlines something in a mask too, but not the mask.
    sample = pixels.image[::8, ::8]
    is_mask = np.mean(sample == 0) > 0.5 and np.mean((sample == 0) | (sample == sample.max())) > 0.98
    return result.mask, result.flags + ["image looks like a mask"] * bool(is_mask)
