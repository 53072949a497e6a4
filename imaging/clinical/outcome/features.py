"""Chooses the columns that a model is given, and refuses those that give away the outcome."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from imaging.clinical.columns import Cohort
from imaging.clinical.outcome.inputs import MAX_CATEGORIES, Input
from imaging.clinical.outcome.leaks import screen
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.settings import listed
from imaging.data.patients import Grouping, column_kind
from imaging.errors import UserError, some

ID_NAMES = {"row", "index", "image", "fold", "split"}
ID_ENDINGS = {"id", "mrn"}
OTHER_AGES = {"partner", "male", "man", "paternal", "father", "husband", "donor", "sperm", "gestational"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def choose_features(
    cohort: Cohort, settings: OutcomeSettings, reserved: list[str], grouping: Grouping, notes: list[str]
) -> list[str]:
    """Return the columns named, or else all columns but ids. `reserved` are the outcome and the like."""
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
    ids = [name for name in names if name not in grouping.ignored and _is_id(cohort, name)]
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
    named = name.casefold() in ID_NAMES or column_kind(name) or ID_ENDINGS & set(_words(name)[-1:])
    return bool(named or counting or (unique and not cohort.is_numeric(name)))


def describe_inputs(
    cohort: Cohort, y: np.ndarray, names: list[str], settings: OutcomeSettings, notes: list[str]
) -> list[Input]:
    """Describe the columns `names` by the training rows. All leaks and bad cells are raised together."""
    categorical, allowed = (
        set(map(cohort.spelt, listed(n, ","))) for n in (settings.categorical, settings.allow)
    )
    inputs, problems, leaks, constant = [], [], [], []
    # Weak leaks come with strong ones, so excluding the strong does not make the other columns safe.
    excluded = [] if settings.features else list(map(cohort.spelt, listed(settings.exclude, ",")))
    harmless = {cohort.spelt(name) for name in (settings.target, settings.group) if name and cohort.has(name)}
    excluded = [name for name in excluded if name not in harmless and not _is_id(cohort, name)]
    for name in [*names, *excluded]:
        source = replace(cohort, notes={}) if name in excluded else cohort
        try:
            each, readable = Input.of(source, name, name in categorical, min(settings.prepare.rare)), True
        except UserError as error:
            problems += [] if name in excluded else error.problems
            each, readable = Input.of_categories(name, Counter(filter(None, cohort.text(name))), 1), False
        values = each.read(source)
        leak, suspicion = screen(values, y, not each.categorical)
        is_age = _is_age(name) or (settings.age and name == cohort.spelt(settings.age))
        if leak and name not in allowed:
            leaks.append(f"'{name}' all but gives away the outcome: {leak}.")
        if name in excluded:
            continue
        if leak or (suspicion and not is_age):
            notes.append(f"'{name}' may have been recorded after the outcome: {leak or suspicion}.")
        if len(np.unique(values)) < 2:
            constant.append(name)
        elif readable:
            inputs.append(each)
    if leaks:
        advice = (
            "Name only the columns known at the time of prediction, as in features='A, B'. Excluding these "
            "is not enough, as weaker leaks are not found. If one is known by then, list it in allow=."
        )
        problems.insert(0, "\n  ".join([f"{cohort.table.path} has target leakage:", *leaks, advice]))
    if problems:
        raise UserError(*problems)
    if constant:
        notes.append(f"Left out, as they do not vary or have only rare categories: {some(constant, 12)}.")
    if not inputs:
        raise UserError(f"{cohort.table.path}: no feature varies among the training rows. Name some that do.")
    return inputs


def _is_age(name: str) -> bool:
    return "age" in _words(name) and not OTHER_AGES & set(_words(name))


def find_age(cohort: Cohort, inputs: list[Input], age: str | None, notes: list[str]) -> int | None:
    """Return which input is the woman's age."""
    names = [each.name for each in inputs]
    if age and cohort.spelt(age) not in names:
        raise UserError(f"age is '{age}', which is not among the features. Add it to them.")
    found = list(filter(_is_age, names))
    found = [cohort.spelt(age)] if age else [name for name in found if _words(name) == ["age"]] or found
    if len(found) == 1:
        return names.index(found[0])
    notes.append("There is no age-only baseline. Name the woman's age with age=COLUMN.")
    return None
