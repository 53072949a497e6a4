"""`imaging outcome predict`: applies a stored outcome model to a table."""

import logging
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from imaging.clinical.columns import Cohort, parse_rules, read_cohort
from imaging.clinical.outcome.images import join_images
from imaging.clinical.outcome.inputs import read_values
from imaging.clinical.outcome.justify import Cases, codebook_rows, justify
from imaging.clinical.outcome.model import LIMIT, OutcomeModel
from imaging.clinical.outcome.predictions import write_predictions
from imaging.clinical.outcome.settings import ImageSettings
from imaging.clinical.outcome.store import load_model
from imaging.clinical.settings import TableSettings, listed
from imaging.config.schema import value_problems
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.report import counted
from imaging.files import PathLike
from imaging.runs.outputs import choose_output, claim_output

log = logging.getLogger(__name__)


def outcome_predict(model: PathLike, data: PathLike, *overrides: str, out: PathLike | None = None) -> Path:
    """Writes predictions.csv, and returns its folder.

    The table is read as the training table was. `table.…` and `images.…` words change that.
    """
    folder, loaded = choose_output(out, "outcome-predict"), load_model(model)
    cohort = _read(loaded, Path(data), overrides)
    values = read_values(loaded.inputs, cohort)
    unmet, unknown = _unmet_filters(loaded, cohort), np.isnan(values).all(1)
    flags = [
        ["no input is known"] if empty else [*loaded.doubts(row), *rules]
        for row, rules, empty in zip(values, unmet, unknown, strict=True)
    ]
    numbers = {f"p_{name}": chance for name, chance in loaded.chances(values).items()}
    numbers["best_ci_low"], numbers["best_ci_high"] = loaded.interval(values)
    added = {name: np.where(unknown, np.nan, column).tolist() for name, column in numbers.items()}
    with claim_output(folder):
        write_predictions(folder / "predictions.csv", cohort, added | {"flag": list(map("; ".join, flags))})
        if lvq := loaded.predictors.get("lvq"):
            rows = np.array([row.number for row in cohort.rows])
            reasons = justify(lvq, values, rows, Cases.read(Path(model), len(loaded.inputs)))
            write_table(folder / "justifications.csv", reasons)
            write_table(folder / "codebook.csv", codebook_rows(lvq, loaded.inputs))
    for note in cohort.notes.values():
        log.warning(note)
    for flag, count in Counter(flag for row in flags for flag in row).most_common(10):
        log.warning("%s: %s", counted(count, "row"), flag)
    log.info("%s predicted: %s\n%s", counted(int((~unknown).sum()), "row"), folder / "predictions.csv", LIMIT)
    return folder


def _read(model: OutcomeModel, path: Path, overrides: tuple[str, ...]) -> Cohort:
    # Filters chose the training rows, and another table may have another decimal mark.
    given = {
        "table": asdict(TableSettings()) | model.reading["table"] | {"filters": None, "decimal": "auto"},
        "images": dict(model.reading["images"]),
    }
    known = [f"{group}.{key}" for group, keys in given.items() for key in keys]
    for word in overrides:
        key, equals, value = word.partition("=")
        if not equals or key not in known:
            raise UserError(f"'{word}' is not a setting of predict. Use KEY=VALUE with: {', '.join(known)}.")
        group, name = key.split(".")
        given[group][name] = None if value == "null" else value
    table, images = TableSettings(**given["table"]), ImageSettings(**given["images"])
    if problems := [*value_problems(table, "table."), *value_problems(images, "images.")]:
        raise UserError(*problems)
    joined = model.reading["image_columns"]
    cohort = read_cohort(path, [each.name for each in model.inputs if each.name not in joined], table)
    if images.table:
        return join_images(cohort, images)[0]
    if not all(map(cohort.has, joined)):
        raise UserError(
            f"This model also takes image predictions, which {path} lacks. Add images.table=FILE."
        )
    return cohort


def _unmet_filters(model: OutcomeModel, cohort: Cohort) -> list[list[str]]:
    """For each row, the filters of training that it fails, as far as the table has their columns."""
    unmet: list[list[str]] = [[] for _ in cohort.rows]
    quiet = replace(cohort, notes={})
    for rule in listed(model.summary["filters"]):
        if cohort.has(parse_rules([rule])[0][0]):
            for index in np.flatnonzero(~quiet.matching([rule])):
                unmet[index].append(f"training had only {rule}")
        else:
            cohort.notes[rule, "unchecked"] = f"Training had only {rule}, and this table has no such column."
    return unmet
