"""Scores the random share of a table from `imaging label`. Images that a model chose are no fair test."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from imaging.evaluation.report import Gallery, Section, counted

if TYPE_CHECKING:
    from imaging.runs.check import CheckedData
    from imaging.tasks.protocols import Assessment, Report, Results

SELECTION, SUGGESTED, ENTRY = "selection", "suggested", "entry"  # columns
RANDOM, CHOSEN, ALL = "random", "chosen", "all"
LEAST_IMAGES = 5
UNFAIR = "A model chose {} of the {} images for labelling, so they are no fair test."
Cells = Sequence[Mapping[str, str]]


def lead_with_random_share(
    assessment: Assessment,
    report: Report,
    checked: CheckedData,
    results: Results,
    folds: np.ndarray | None,
) -> list[str]:
    """If a model chose some of the images, put the others' scores in the headline, and return notes."""
    tested, rows = np.array(list(results)), [checked.dataset[index].cells for index in results]
    fair, chosen = _marked(rows, RANDOM), _marked(rows, CHOSEN).sum()
    notes = _suggestion_warnings(rows)
    if not chosen:
        return notes
    unfair = UNFAIR.format(chosen, len(rows))
    biased = [(f"All images, biased: {name}", value) for name, value in assessment.headline]
    if fair.sum() < LEAST_IMAGES:
        assessment.headline = biased
        return [f"{unfair} Too few were drawn at random to score ({fair.sum()}). Label more.", *notes]
    share = report.assess(
        checked.targets,
        {index: results[index] for index in tested[fair].tolist()},
        checked.groups[tested[fair]],
        None if folds is None else folds[fair],
    )
    assessment.sections[:0] = [
        Section(f"Random share: {section.title}", section.parts)
        for section in share.sections
        if len(section.parts) > 1 and not any(isinstance(part, Gallery) for part in section.parts)
    ]
    assessment.metrics["random_share"] = {"images": int(fair.sum()), **share.metrics}
    assessment.headline = [(f"Random share: {name}", value) for name, value in share.headline] + biased[:1]
    return [
        f"{unfair} Report the figures of the random share, {counted(len(tested[fair]), 'image')}. "
        "Tables and plots without that name are of all images.",
        *notes,
    ]


def fair_images(rows: Mapping[str, Mapping[str, str]]) -> tuple[list[str], list[str]]:
    """Return the images on which to compare runs, and notes. `rows` has each image's cells."""
    cells = list(rows.values())
    if not (chosen := _marked(cells, CHOSEN).sum()):
        return list(rows), _suggestion_warnings(cells)
    fair = [image for image, drawn in zip(rows, _marked(cells, RANDOM), strict=True) if drawn]
    remedy = f"Only the {len(fair)} that were drawn at random are scored."
    if len(fair) < LEAST_IMAGES:
        fair, remedy = (
            list(rows),
            "Too few were drawn at random to be scored apart, so the scores are biased.",
        )
    return fair, [f"{UNFAIR.format(chosen, len(rows))} {remedy}", *_suggestion_warnings(cells)]


def selection_sentences(rows: Cells) -> list[str]:
    """Return what methods.md must say of how these scored images came to be labelled."""
    fair, chosen = _marked(rows, RANDOM).sum(), _marked(rows, CHOSEN).sum()
    remedy = (
        f"The main results are therefore those of the {fair:,} that were drawn at random."
        if fair >= LEAST_IMAGES
        else "Too few were drawn at random to be scored apart."
    )
    biased = f"A model had chosen {chosen:,} of them for labelling, which biases their scores. {remedy}"
    return [biased] * bool(chosen) + _suggestion_warnings(rows)


def selection_warnings(rows: Cells) -> list[str]:
    """Return what may bias the agreement between the graders of these rows."""
    chosen = _marked(rows, CHOSEN).sum()
    warning = (
        f"A model chose {chosen} of the {len(rows)} images, and favours hard ones. For agreement on ordinary "
        f"images, keep the rows whose {SELECTION} is '{RANDOM}'."
    )
    return [warning] * bool(chosen) + _suggestion_warnings(rows)


def _marked(rows: Cells, mark: str) -> np.ndarray:
    marks = np.array([row.get(SELECTION, "").casefold() for row in rows])
    # In a clinic's own table, the column may say which embryo was chosen for transfer.
    return (marks == mark) & (ENTRY in rows[0] or RANDOM in marks)


def _suggestion_warnings(rows: Cells) -> list[str]:
    count = sum(
        any(cell for key, cell in row.items() if key.partition("_")[0] == SUGGESTED)
        for row in rows
        if SELECTION in row
    )
    warning = f"Images graded beside a model's suggestion: {count}. Their labels may lean towards it."
    return [warning] * bool(count)
