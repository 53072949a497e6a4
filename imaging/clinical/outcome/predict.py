"""`imaging outcome predict`: applies a stored outcome model to a table."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from imaging.clinical.columns import Cohort, parse_rules, read_cohort
from imaging.clinical.outcome.images import join_images
from imaging.clinical.outcome.inputs import read_values
from imaging.clinical.outcome.justify import Cases, codebook_rows, justify
from imaging.clinical.outcome.model import LIMIT, OutcomeModel
from imaging.clinical.outcome.predictions import write_predictions
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.store import load_model
from imaging.clinical.settings import listed
from imaging.config.schema import value_problems
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.report import counted
from imaging.files import PathLike
from imaging.runs.outputs import choose_output, claim_output

log = logging.getLogger(__name__)


def outcome_predict(model: PathLike, data: PathLike, *overrides: str, out: PathLike | None = None) -> Path:
    """Give each row of a table its probability of the outcome, with an interval and flags.

    Args:
        model: A run of `outcome_fit`, or its model/ folder.
        data: The table. It is read as the training table was, but no row is dropped.
        overrides: `table.…` and `images.…` settings, such as `table.rename=Alter = Age`.
        out: A new or empty folder.

    Returns:
        The folder with predictions.csv.
    """
    folder, loaded = choose_output(out, "outcome-predict"), load_model(model)
    settings = stored_settings(loaded, overrides, {})
    cohort = read_cohort(data, table_inputs(loaded), settings.table)
    if settings.images.table:
        cohort = join_images(cohort, settings.images, scored=False)[0]
    require_images(loaded, cohort)
    values = read_values(loaded.inputs, cohort)
    unmet, unknown = _unmet_filters(loaded, cohort), np.isnan(values).all(1)
    flags = [
        ["no input is known"] if empty else own + rules
        for own, rules, empty in zip(loaded.flags(values), unmet, unknown, strict=True)
    ]
    numbers = {f"p_{name}": chance for name, chance in loaded.predict_proba(values).items()}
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


def stored_settings(model: OutcomeModel, overrides: tuple[str, ...], more: dict[str, Any]) -> OutcomeSettings:
    """Return the `table` and `images` settings of training and the keys in `more`, changed by `overrides`."""
    given = {
        f"{part}.{key}": value for part in ("table", "images") for key, value in model.reading[part].items()
    }
    # Filters chose the training rows, and another table may have another decimal mark.
    given |= {"table.filters": None, "table.decimal": "auto"} | more
    for word in overrides:
        key, equals, value = word.partition("=")
        if not equals or key not in given:
            raise UserError(f"'{word}' is not a setting here. Use KEY=VALUE with: {', '.join(given)}.")
        added = key in ("table.missing", "table.not_missing")  # or declaring one code would forget the others
        given[key] = None if value == "null" else listed(given[key]) + listed(value) if added else value
    settings = OutcomeSettings()
    for key, value in given.items():
        part, _, name = key.rpartition(".")
        setattr(getattr(settings, part) if part else settings, name, value)
    if problems := list(value_problems(settings)):
        raise UserError(*problems)
    return settings


def table_inputs(model: OutcomeModel) -> list[str]:
    """Return the names of the inputs that do not come from images."""
    return [each.name for each in model.inputs if each.name not in model.reading["image_columns"]]


def require_images(model: OutcomeModel, cohort: Cohort) -> None:
    """Raise a UserError if the model takes image predictions that the cohort lacks."""
    if not all(map(cohort.has, model.reading["image_columns"])):
        path = cohort.table.path
        raise UserError(
            f"This model also takes image predictions, which {path} lacks. Add images.table=FILE."
        )


def _unmet_filters(model: OutcomeModel, cohort: Cohort) -> list[list[str]]:
    """Return for each row the filters of training that it fails, as far as the table has their columns."""
    unmet: list[list[str]] = [[] for _ in cohort.rows]
    quiet = replace(cohort, notes={})
    for rule in model.summary["filters"]:
        if cohort.has(parse_rules([rule])[0][0]):
            for index in np.flatnonzero(~quiet.matching([rule])):
                unmet[index].append(f"training had only {rule}")
        else:
            cohort.notes[rule, "unchecked"] = f"Training had only {rule}, and this table has no such column."
    return unmet
