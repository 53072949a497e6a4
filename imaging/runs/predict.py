"""Applies a model to images."""

import logging
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.cohorts import find_cohorts
from imaging.data.dataset import Sample, read_inputs
from imaging.data.duplicates import TRAINING_IMAGE, find_seen_whole
from imaging.data.images import to_grey
from imaging.data.options import data_options
from imaging.data.patients import column_kind, normalise_id
from imaging.data.spectra import LENGTH, spectrum
from imaging.data.tables import column_key, write_table
from imaging.errors import UserError, some
from imaging.evaluation.report import Grid, Section, counted, write_report
from imaging.files import PathLike
from imaging.inference.model import Model
from imaging.inference.opening import open_model
from imaging.runs.methods import prediction_methods
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.ranking import Ranking
from imaging.runs.results import Predictions
from imaging.tasks.image_level.embryos import frames_sections
from imaging.tasks.image_level.protocols import NO_EMBRYO, SEVERAL
from imaging.tasks.protocols import Order, Report

log = logging.getLogger(__name__)
SHOWN = 120
LISTED = 20  # outlines to correct
PEOPLE = ("patient", "donor")  # kinds of column


def predict(
    model: PathLike,
    *inputs: PathLike,
    out: PathLike | None = None,
    rois: bool = False,
    combine: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> Path:
    """Write predictions.csv, report.html and any ranking.csv, and return their folder.

    An image that cannot be read gets a flagged row, and a UserError is raised after the rest are written.

    Args:
        model: A model folder, a run folder, an export or starter:cumulus.
        inputs: Images, folders and tables.
        out: A new or empty folder.
        rois: Also write ImageJ outlines, and for a segmenter a table to train on once they are
            corrected, least certain first.
        combine: The column that ties an embryo's focal planes together, for combined.csv.
        device: auto, cpu, cuda, cuda:N or mps.
        reading: `columns` (a dict), `images`, `channel` and `um_per_px`, as the settings of those names.
    """
    folder = choose_output(out, "predict")
    dataset = read_inputs([Path(source) for source in inputs], data_options(**reading))
    samples, loaded = dataset.samples, open_model(model, device)
    predictions = Predictions(loaded.spec, samples, folder, rois)
    if rois and not (predictions.decoder.draws_outlines or loaded.spec.finds_embryos):
        raise UserError(f"{model} takes whole frames, and draws no outlines. Leave out --rois.")
    if combine:
        predictions.decoder.combine([])  # raises for a task that cannot
        _check_plane_column(samples, combine)
    with claim_output(folder):
        log.info("Predicting on %s", loaded.device)
        seen = _predict(loaded, predictions)
        predictions.write({index: {TRAINING_IMAGE: "yes" * each} for index, each in enumerate(seen)})
        if rois and predictions.decoder.draws_outlines:
            _write_corrections(predictions)
        if combine:
            _write_combined(predictions, combine)
        report = loaded.spec.parts.report(loaded.spec, samples, folder)
        notes = [*report.limits(), *dataset.file_notes, *filter(None, [loaded.spec.note])]
        if any(seen):
            notes.append(
                f"The model was trained on {sum(seen)} of these images, marked in '{TRAINING_IMAGE}'. "
                "Their predictions flatter it."
            )
        if several := sum(SEVERAL in result.flags for result in predictions.results.values()):
            notes.append(
                f"{counted(several, 'image')} with {SEVERAL}: objects.csv has a prediction for each."
            )
        ranking = Ranking(predictions, find_cohorts(dataset, combine))
        ranking.write()
        _write_report(predictions, report, model, notes, ranking, bool(combine))
    for note in notes:
        log.info("%s", note)
    log.info("%s: %s", _counts(predictions), folder / "predictions.csv")
    if rois and predictions.decoder.draws_outlines:
        log.info("Outlines to correct, least certain first: %s", folder / "corrections.csv")
    if ranking.patients:
        log.info("Each patient's embryos in order: %s", folder / "ranking.csv")
    log.info("Report: %s", folder / "report.html")
    predictions.raise_unreadable()
    return folder


def _predict(model: Model, predictions: Predictions) -> list[bool]:
    """Add every sample's result. Return whether the model trained on each, or nothing for a segmenter."""
    samples, spec = predictions.samples, model.spec
    if spec.parts.model_kind == "segmentation":  # an outline cannot give away a label
        predictions.add(range(len(samples)), model.predict_samples(samples))
        return []
    spectra, unread = {}, np.full(LENGTH, np.nan)

    def read(sample: Sample) -> np.ndarray:
        spectra[sample.path] = spectrum(to_grey(pixels := sample.read()))
        return pixels

    predictions.add(range(len(samples)), model.predict_samples(samples, read))
    found = np.array([spectra.get(sample.path, unread) for sample in samples]).reshape(-1, LENGTH)
    seen = find_seen_whole(found, spec.training_images)
    return [index in seen for index in range(len(samples))]


def _counts(predictions: Predictions) -> str:
    """Return how many images were predicted, and what became of the others."""
    flags = [result.flags for result in predictions.results.values()]
    predicted = [each for each in flags if NO_EMBRYO not in each]
    others = {f"with {NO_EMBRYO}": len(flags) - len(predicted), "not read": len(predictions.unreadable)}
    return (
        f"{counted(len(predicted), 'image')} predicted, {sum(map(bool, predicted))} of them flagged"
        + "".join(f"; {count} {what}" for what, count in others.items() if count)
    )


def _write_report(
    predictions: Predictions,
    report: Report,
    model: PathLike,
    notes: list[str],
    ranking: Ranking,
    combined: bool,
) -> None:
    spec, results = predictions.spec, predictions.results
    flagged_first = sorted(results, key=lambda index: not results[index].flags)
    correcting = predictions.rois and predictions.decoder.draws_outlines
    shown = (_least_certain_first(predictions) if correcting else flagged_first)[:SHOWN]
    summary = f"{_counts(predictions)}. The model is {model}."
    if len(shown) < len(results):
        first = "the least certain" if correcting else "flagged ones"
        summary += f" {len(shown)} are pictured, {first} first; predictions.csv has all."
    sections = [Section("Summary", [summary, *notes, predictions.flag_summary()])]
    if unreadable := [[report.samples[index].name, error] for index, error in predictions.unreadable.items()]:
        sections.append(Section("Files that were not read", [Grid(["File", "Why"], unreadable)]))
    if correcting:
        sections.append(_corrections_section(predictions, report, shown[:LISTED]))
    sections += frames_sections(results, report.samples, report.names)
    sections += ranking.sections(report.names)
    if single := {index: result for index, result in results.items() if SEVERAL not in result.flags}:
        sections += report.overview(single, [index for index in shown if index in single])
    ranked_by = ranking.order.by if ranking.patients and isinstance(ranking.order, Order) else ""
    methods = prediction_methods(predictions, model, combined, ranked_by)
    write_report(predictions.folder / "report.html", f"Predictions: {spec.task}", sections, methods)


def _check_plane_column(samples: list[Sample], column: str) -> None:
    if not any(column_key(column) in sample.cells for sample in samples):
        raise UserError(
            f"--combine: the input has no column '{column}'. Give a table with one that names each embryo."
        )
    if blank := [sample for sample in samples if not sample[column_key(column)]]:
        raise UserError(*(f"{sample.where}: '{column}' is blank. Name the embryo." for sample in blank))
    mend = "Different embryos would be averaged. Give a column with one value for each embryo."
    if (kind := column_kind(column)) in PEOPLE:
        raise UserError(f"--combine: '{column}' names the {kind}, not the embryo. {mend}")
    # Embryos are often numbered within each patient. The planes of one have one patient and one label.
    for header in dict.fromkeys(header for sample in samples for header in sample.columns):
        if column_kind(header) in PEOPLE or column_key(header) in ("label", "grade"):
            values = defaultdict(set)
            for sample in samples:
                values[sample[column_key(column)]].add(normalise_id(sample.columns.get(header, "")))
            if mixed := [embryo for embryo, found in values.items() if len(found - {""}) > 1]:
                raise UserError(
                    f"--combine: the rows of {column} {some(mixed, 3)} differ in '{header}'. {mend}"
                )


def _write_combined(predictions: Predictions, column: str) -> None:
    """One row for each embryo, from the planes that show it."""
    planes: dict[str, list] = defaultdict(list)
    for index, sample in enumerate(predictions.samples):
        result = predictions.results.get(index)
        planes[sample[column_key(column)]] += [result] if result and NO_EMBRYO not in result.flags else []
    rows = []
    for embryo, results in planes.items():
        result = predictions.decoder.combine(results)
        columns = {key: value for key, value in predictions.decoder.columns(result).items() if key != "box"}
        flag = "; ".join(result.flags) if result else NO_EMBRYO
        rows.append({"embryo": embryo, "planes": len(results), **columns, "flag": flag})
    write_table(predictions.folder / "combined.csv", rows)
    log.info("One prediction for each %s: %s", column, predictions.folder / "combined.csv")


def _least_certain_first(predictions: Predictions) -> list[int]:
    results = predictions.results
    return sorted(results, key=lambda index: -predictions.decoder.uncertainty(results[index]))


def _corrections_section(predictions: Predictions, report: Report, listed: list[int]) -> Section:
    note = (
        "The least certain come first, as in corrections.csv. Correct them in ImageJ, delete the rows that "
        "you have not checked, and train on that table."
    )
    rows = [
        [
            place,
            report.names[index],
            _roi(predictions, index) or "none",
            "; ".join(predictions.results[index].flags),
        ]
        for place, index in enumerate(listed, 1)
    ]
    return Section("Outlines to correct", [note, Grid(["", "Image", "Outline", "Flags"], rows)])


def _roi(predictions: Predictions, index: int) -> Any:
    columns = predictions.decoder.columns(predictions.results.get(index))
    return columns.get("roi_set") or columns.get("roi")


def _write_corrections(predictions: Predictions) -> None:
    """A table to train on once people have corrected the outlines."""
    rows = []
    for index in [*_least_certain_first(predictions), *predictions.unreadable]:
        sample = predictions.samples[index]
        image = sample.path.resolve()
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            image = Path(os.path.relpath(image, predictions.folder.resolve()))
        others = {key: cell for key, cell in sample.columns.items() if not column_key(key).startswith("mask")}
        rows.append({"image": image.as_posix(), "mask": _roi(predictions, index)} | others)
    write_table(predictions.folder / "corrections.csv", rows)
