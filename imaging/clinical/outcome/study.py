"""From a table and settings to the rows that are trained on and the rows that are tested."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imaging.clinical.cells import category_key, number_behind_date
from imaging.clinical.columns import Cohort, name_key, parse_rules, read_cohort
from imaging.clinical.outcome.features import choose_features, describe_inputs, find_age
from imaging.clinical.outcome.folds import draw_test, fewest_patients
from imaging.clinical.outcome.images import join_images
from imaging.clinical.outcome.inputs import Input, read_values
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.target import outcome_rule, read_outcome
from imaging.clinical.patients import find_patients, repeated_patients
from imaging.clinical.settings import listed
from imaging.data.dataset import SPLIT_NAMES
from imaging.data.patients import Grouping, column_kind
from imaging.errors import UserError, some

FEWEST_PATIENTS = 10  # of each outcome
EVENTS_PER_FEATURE = 10
MAX_SUBGROUP_COLUMNS = 12
NO_PATIENTS = (
    "There is no patient column, so rows are taken as independent. If a patient can have several rows, "
    "results are too good and intervals too narrow: name the column with group=COLUMN."
)


@dataclass
class Rows:
    """Rows of a table that have an outcome."""

    cohort: Cohort
    y: np.ndarray
    groups: np.ndarray  # a number for each patient
    ids: np.ndarray  # (rows, id columns), comparable between tables; "" where blank
    values: np.ndarray  # (rows, inputs)

    @property
    def numbers(self) -> np.ndarray:
        """The row numbers, as a spreadsheet counts them."""
        return np.array([row.number for row in self.cohort.rows])

    @property
    def fingerprint(self) -> str:
        """A hash of all values and outcomes together, whatever the order of the rows."""
        return hashlib.sha256(b"".join(sorted(map(bytes, np.c_[self.values, self.y])))).hexdigest()

    def subset(self, keep: np.ndarray, reason: str) -> Rows:
        """Return the rows of the mask `keep`, and record the `reason` for the report."""
        arrays = self.y, self.groups, self.ids, self.values
        return Rows(self.cohort.subset(keep, reason), *(array[keep] for array in arrays))


@dataclass
class Study:
    """What a run trains and tests on."""

    outcome: str
    inputs: list[Input]
    pool: Rows  # cross-validated
    training: Rows  # of the stored model: the pool, less a test set drawn from it
    test: Rows | None
    folds: np.ndarray | None  # of the pool, if the table gives them
    grouping: Grouping
    age: int | None
    image_columns: list[str]
    notes: list[str]


def read_study(path: Path, settings: OutcomeSettings) -> Study:
    """Read and check the table, and the test table if there is one."""
    target = str(settings.target)
    cohort = read_cohort(path, [target, *listed(settings.features, ",")], settings.table)
    grouping = find_patients(cohort, settings.group, settings.group_pattern)
    notes: list[str] = []
    reserved = [target, *grouping.columns, *([settings.images.id] if settings.images.table else [])]
    if not settings.features:  # a year or clinic that marks the test set cannot be learnt from
        reserved += [name for name, _, _ in parse_rules(settings.test.rows)]
    names = choose_features(cohort, settings, reserved, grouping, notes)
    pool, image_columns = usable_rows(cohort, names, grouping, settings)
    if not grouping.columns:
        notes.insert(0, group_equal_rows(pool, names, settings))
    pool, training, test = _sides(pool, names, grouping, settings)
    if unknown := set(cohort.unknown_names()).intersection((test or pool).cohort.unknown_names()):
        cohort.key(min(unknown))  # raises, with the nearest name
    _require_patients(training)
    inputs = describe_inputs(training.cohort, training.y, names + image_columns, settings, notes)
    image_columns = [each.name for each in inputs if each.name in image_columns]
    if len(image_columns) == len(inputs):
        raise UserError(f"{path} has no clinical feature to compare the images with. Name some in features.")
    for rows in {id(rows): rows for rows in (pool, training, test) if rows}.values():
        rows.values = read_values(inputs, rows.cohort)
    age = find_age(cohort, inputs, settings.age, notes)
    notes += dict.fromkeys(note for rows in (pool, test) if rows for note in rows.cohort.notes.values())
    notes += _cautions(inputs, training, test)
    outcome = cohort.spelt(target)
    outcome = outcome if settings.positive is None else outcome_rule(outcome, settings.positive)
    for rows in filter(None, (pool, test)):  # a wrong name should stop the run before any fitting
        list(map(rows.cohort.key, listed(settings.subgroups, ",")))
    folds = _given_folds(pool, grouping, settings)
    return Study(outcome, inputs, pool, training, test, folds, grouping, age, image_columns, notes)


def group_equal_rows(rows: Rows, names: list[str], settings: OutcomeSettings) -> str:
    """Set the `groups` of rows that have no patient column, and return the warning that says how."""
    if settings.group or (groups := repeated_patients(rows.cohort, names)) is None:
        return NO_PATIENTS
    rows.groups = groups
    return (
        "There is no patient column, and rows repeat far more often than by chance. Rows with equal features "
        f"are taken as one patient: {groups.max() + 1:,} patients. That misses a patient whose values "
        "change, so name the column with group=COLUMN. If each row is another patient, add group=none."
    )


def subgroup_cells(rows: Rows, inputs: list[Input], settings: OutcomeSettings) -> dict[str, list[str]]:
    """Return the cells of the columns to give results by: by default the first features."""
    names = listed(settings.subgroups, ",") or [each.name for each in inputs[:MAX_SUBGROUP_COLUMNS]]
    cells = {rows.cohort.spelt(name): rows.cohort.text(name).tolist() for name in names}
    for each, column in zip(inputs, rows.values.T, strict=True):
        if (name := rows.cohort.spelt(each.name)) in cells and not each.categorical:  # as repaired and banded
            levels, inverse = np.unique(column, return_inverse=True)
            cells[name] = np.array(["" if np.isnan(v) else each.label(v) for v in levels])[inverse].tolist()
    return cells


def usable_rows(
    cohort: Cohort, names: list[str], grouping: Grouping, settings: OutcomeSettings
) -> tuple[Rows, list[str]]:
    """Return the rows that have an outcome and all else that is asked for, and the columns from images."""
    numbers = np.array([row.number for row in cohort.rows])
    joined: list[str] = []
    if settings.images.table:
        cohort, joined = join_images(cohort, settings.images)
        if not (pictured := np.any([cohort.text(name) != "" for name in joined], 0)).all():
            cohort = cohort.subset(pictured, "Has an image prediction")
            cohort.notes["images", "absent"] = (
                f"{cohort.table.path}: {(~pictured).sum():,} rows with no image prediction are left out."
            )
    if settings.complete_cases:
        dated = settings.table.excel_dates == "missing"
        known = [[bool(c) and not (dated and number_behind_date(c)) for c in cohort.text(n)] for n in names]
        cohort = cohort.subset(np.all(known, 0), "No feature is missing")
    cohort, y = read_outcome(cohort, str(settings.target), settings.positive)
    kept = np.isin(numbers, [row.number for row in cohort.rows])
    if blank := [numbers[index] for index in grouping.unidentified if kept[index]]:
        cause = "does not match group_pattern" if settings.group_pattern else "is blank"
        column = grouping.columns[0]
        raise UserError(
            f"{cohort.table.path}, row {some(blank)}: '{column}' {cause}. Each row needs a patient."
        )
    kinds = ["", *(f"{column_kind(column)} " for column in grouping.columns[1:])]
    ids = [
        [cell and kind + cell for cell in cells]
        for kind, cells in zip(kinds, grouping.ids.values(), strict=False)
    ]
    ids_by_row = np.array(ids, str).reshape(-1, len(kept)).T
    return Rows(cohort, y, grouping.groups[kept], ids_by_row[kept], np.empty((len(y), 0))), joined


def _patient(rows: Rows, grouping: Grouping, index: int) -> str:
    return rows.cohort.rows[index][rows.cohort.key(grouping.columns[0])]


def _sides(
    rows: Rows, names: list[str], grouping: Grouping, settings: OutcomeSettings
) -> tuple[Rows, Rows, Rows | None]:
    """Return the rows to cross-validate, those to train the stored model on, and those to test it on."""
    choice, cohort = settings.test, rows.cohort
    if choice.fraction:
        _require_patients(rows)
        held = draw_test(rows.y, rows.groups, choice.fraction, settings.split.seed)
        return rows, rows.subset(~held, "Not drawn for the test set"), _test(rows, held, "Drawn at random")
    if choice.table:
        reading = replace(
            settings.table, filters=settings.table.filters if choice.filters is None else choice.filters
        )
        other = read_cohort(choice.table, [str(settings.target), *names], reading)
        distinct = choice.shared_patients == "distinct"
        group = None if distinct and settings.group and not other.has(settings.group) else settings.group
        theirs = find_patients(other, group, settings.group_pattern)
        if grouping.columns and not (theirs.columns or distinct):
            raise UserError(
                f"{choice.table} has no column '{grouping.columns[0]}'. Add it or, if these are other "
                "people, set test.shared_patients=distinct."
            )
        test, _ = usable_rows(other, names, theirs, settings)
        if not theirs.columns:
            group_equal_rows(test, names, settings)
        shared = np.isin(rows.ids, test.ids[test.ids != ""]).sum(1) > 0
        if other.table.path.read_bytes() == cohort.table.path.read_bytes():
            raise UserError(f"{choice.table} is the training table. To hold out a part of it, use test.rows.")
    else:
        if choice.rows:
            held, reason = cohort.matching(choice.rows), "; ".join(listed(choice.rows))
        elif _gives(cohort, "split", settings):
            sides = [SPLIT_NAMES.get(cell.casefold()) for cell in cohort.text("split")]
            if None in sides:
                raise UserError(
                    f"{cohort.where(sides.index(None))}: write train, val or test, or add exclude=split."
                )
            held, reason = np.array(sides) == "test", "split = test"
            if not held.any():
                return rows, rows, None
        else:
            return rows, rows, None
        rows, test = rows.subset(~held, "Not in the test set"), _test(rows, held, reason)
        shared = np.isin(rows.groups, test.groups) & bool(grouping.columns)
    if shared.any() and choice.shared_patients == "stop":
        patients = dict.fromkeys(_patient(rows, grouping, index) for index in np.flatnonzero(shared).tolist())
        raise UserError(
            f"{cohort.table.path}: patients {some(patients)} are in both the "
            "training and the test set. Leave them out of training with test.shared_patients=drop or, if "
            "they are other people with the same ids, set test.shared_patients=distinct."
        )
    if shared.any() and choice.shared_patients == "drop":
        rows = rows.subset(~shared, "Patient is not in the test set")
    return rows, rows, test


def _gives(cohort: Cohort, column: str, settings: OutcomeSettings) -> bool:
    return cohort.has(column) and column not in map(name_key, listed(settings.exclude, ","))


def _test(rows: Rows, held: np.ndarray, reason: str) -> Rows:
    if held.all() or len(set(rows.y[held])) < 2:
        raise UserError(
            f"{rows.cohort.table.path}: the test set ({reason}) has {held.sum():,} of {len(held):,} rows. "
            "It needs both outcomes, and must leave rows to train on. Change the test settings."
        )
    return rows.subset(held, reason)


def _require_patients(rows: Rows) -> None:
    if (fewest := fewest_patients(rows.y, rows.groups)) < FEWEST_PATIENTS:
        raise UserError(
            f"{rows.cohort.table.path}: only {fewest} patients to train on have the rarer outcome, and at "
            f"least {FEWEST_PATIENTS} are needed. Add data, or loosen the filters."
        )


def _given_folds(rows: Rows, grouping: Grouping, settings: OutcomeSettings) -> np.ndarray | None:
    cohort = rows.cohort
    if not _gives(cohort, "fold", settings):
        return None
    cells = [category_key(cell) for cell in cohort.text("fold")]
    first: dict[int, str] = {}
    for index, (patient, fold) in enumerate(zip(rows.groups, cells, strict=True)):
        if not fold or (grouping.columns and first.setdefault(patient, fold) != fold):
            cause = (
                f"puts patient '{_patient(rows, grouping, index)}' in a second fold" if fold else "is blank"
            )
            raise UserError(f"{cohort.where(index)}: 'fold' {cause}. Correct it, or add exclude=fold.")
    if len(set(cells)) < 2 or settings.split.repeats > 1:
        raise UserError(
            f"{cohort.table.path}: 'fold' needs two or more values, and split.repeats=1. "
            "To draw folds instead, add exclude=fold."
        )
    return np.array(cells)


def _cautions(inputs: list[Input], training: Rows, test: Rows | None) -> list[str]:
    events = int(np.bincount(training.y).min())
    terms = sum(max(len(each.choices) - 1, 1) if each.categorical else 1 for each in inputs)
    notes = []
    if events < EVENTS_PER_FEATURE * terms:
        notes.append(
            f"{events} rows of the rarer outcome are few for {terms} terms. Expect unstable models; "
            "split.repeats=10 shows how unstable."
        )
    for index, each in enumerate(inputs if test else []):
        assert test
        column, gaps = test.values[:, index], np.isnan(training.values[:, index]).mean()
        if count := int(((column < each.low) | (column > each.high)).sum()):
            notes.append(f"'{each.name}': {count:,} test rows are outside what training had ({each.span}).")
        if abs(np.isnan(column).mean() - gaps) > 0.2:
            notes.append(
                f"'{each.name}' is missing in {gaps:.0%} of training rows and {np.isnan(column).mean():.0%} "
                "of test rows. A blank may not mean the same in both."
            )
    return notes
