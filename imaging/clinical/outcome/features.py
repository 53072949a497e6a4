"""Chooses the columns that a model is given, and refuses those that give away the outcome."""

import re
from collections import Counter

import numpy as np

from imaging.clinical.columns import Cohort
from imaging.clinical.outcome.inputs import MAX_CATEGORIES, Input
from imaging.clinical.outcome.leaks import screen
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.settings import listed
from imaging.errors import UserError, some

ID_NAMES = {"row", "index", "image", "fold", "split", "group", "patient"}
ID_ENDINGS = {"id", "mrn"}
OTHER_AGES = {"partner", "male", "man", "paternal", "father", "husband", "donor", "sperm", "gestational"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def choose_features(
    cohort: Cohort, settings: OutcomeSettings, reserved: list[str], notes: list[str]
) -> list[str]:
    """Those named, or else all columns but ids. `reserved` are the outcome and the like."""
    excluded, taken = (
        {cohort.spelt(n) for n in names} for names in (listed(settings.exclude, ","), reserved)
    )
    if named := [cohort.spelt(name) for name in listed(settings.features, ",")]:
        if wrong := [name for name in named if name in taken]:
            raise UserError(f"'{wrong[0]}' is the outcome or an id, so it cannot be among the features.")
        return [name for name in dict.fromkeys(named) if name not in excluded]
    names = [
        name for name in map(cohort.spelt, cohort.table.headers.values()) if name not in excluded | taken
    ]
    ids = [name for name in names if _is_id(cohort, name)]
    notes.append(
        "No features were named, so all columns are used"
        + (f" but these ids: {some(ids, 12)}" if ids else "")
        + ". Check that each is known at the time of prediction."
    )
    return [name for name in names if name not in ids]


def _is_id(cohort: Cohort, name: str) -> bool:
    cells = set(cohort.text(name))
    unique = len(cells) == len(cohort) > MAX_CATEGORIES
    counting = unique and all(map(str.isdecimal, cells)) and np.ptp(list(map(float, cells))) < 2 * len(cells)
    named = name.casefold() in ID_NAMES or ID_ENDINGS & set(_words(name)[-1:])
    return bool(named or counting or (unique and not cohort.is_numeric(name)))


def describe_inputs(
    cohort: Cohort, y: np.ndarray, names: list[str], settings: OutcomeSettings, notes: list[str]
) -> list[Input]:
    """From the training rows. All leaks and unreadable columns are raised together."""
    categorical, allowed = (
        set(map(cohort.spelt, listed(n, ","))) for n in (settings.categorical, settings.allow)
    )
    inputs, problems, leaks, constant = [], [], [], []
    for name in names:
        try:
            each, readable = Input.of(cohort, name, name in categorical, min(settings.prepare.rare)), True
        except UserError as error:
            problems += error.problems
            each, readable = Input.of_categories(name, Counter(filter(None, cohort.text(name))), 1), False
        values = each.read(cohort)
        leak, suspicion = screen(values, y, not each.categorical)
        if leak and name not in allowed:
            leaks.append(f"{cohort.table.path}: '{name}' all but gives away the outcome: {leak}.")
        elif leak or suspicion:
            notes.append(f"'{name}' may have been recorded after the outcome: {leak or suspicion}.")
        if len(np.unique(values)) < 2:
            constant.append(name)
        elif readable:
            inputs.append(each)
    if leaks:
        leaks[-1] += (
            " Name the columns known at the time of prediction in features='A, B', or leave such a column "
            "out with exclude=. If it truly is known by then, list it in allow=."
        )
    if leaks or problems:
        raise UserError(*leaks, *problems)
    if constant:
        notes.append(f"Left out, as they do not vary or have only rare categories: {some(constant, 12)}.")
    if not inputs:
        raise UserError(f"{cohort.table.path}: no feature varies among the training rows. Name some that do.")
    return inputs


def find_age(cohort: Cohort, inputs: list[Input], age: str | None, notes: list[str]) -> int | None:
    """Which input is the woman's age."""
    names = [each.name for each in inputs]
    if age and cohort.spelt(age) not in names:
        raise UserError(f"age is '{age}', which is not among the features. Add it to them.")
    found = [name for name in names if "age" in _words(name) and not OTHER_AGES & set(_words(name))]
    found = [cohort.spelt(age)] if age else [name for name in found if _words(name) == ["age"]] or found
    if len(found) == 1:
        return names.index(found[0])
    notes.append("There is no age-only baseline. Name the woman's age with age=COLUMN.")
    return None
