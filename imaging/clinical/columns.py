"""A clinical table as columns: names as people type them, row filters, missing-value codes and numbers."""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imaging.clinical.cells import FULL_DATE, SUM, Amount, category_key, number_behind_date, parse_amount
from imaging.clinical.settings import Overrides, TableSettings, listed
from imaging.data.missing_codes import find_missing_codes
from imaging.data.tables import MAYBE_THOUSANDS, MISSING, Row, Table, parse_number, read_table
from imaging.errors import UserError, some, suggestion
from imaging.files import PathLike

# Spaced operators come first, as a name or a value can have one too: Follicles >14 mm = >5.
RULES = [r"(.+?)\s+([!<>=]?=)\s+(.*)", r"(.+)\s+([<>])\s+(.*)", r"(.+?)\s*([!<>=]?=|<|>)\s*(.*)"]
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def name_key(name: str) -> str:
    """Return a name without case, spaces and punctuation, so that `cause_tubal` finds `Cause - Tubal`."""
    return re.sub(r"[^\w<>+%#]|_", "", unicodedata.normalize("NFC", name).casefold()) or name


def parse_rules(rules: Overrides) -> list[tuple[str, str, str]]:
    """Return each `Age >= 35` as its column, operator and value."""
    parsed = []
    for rule in listed(rules):
        parts = next(filter(None, (re.fullmatch(form, rule, re.DOTALL) for form in RULES)), None)
        if not parts or not parts[3]:
            raise UserError(f"'{rule}' is not a rule. Write COLUMN = VALUE, and put ; between rules.")
        parsed.append((parts[1], parts[2].replace("==", "="), parts[3]))
    return parsed


def read_cohort(path: PathLike, names: Iterable[str], settings: TableSettings) -> Cohort:
    """Return the rows that pass the filters, of a table that must have the columns `names`."""
    renamed = {name_key(old): name_key(new) for old, _, new in parse_rules(settings.rename)}

    def spelling(name: str) -> str:
        return renamed.get(name_key(name), name_key(name))

    filters = parse_rules(settings.filters)
    table = read_table(Path(path), dict.fromkeys([*names, *(name for name, _, _ in filters)]), spelling)
    cohort = Cohort(table, table.rows, settings, spelling, flow=[("In the table", len(table.rows))])
    for rule in listed(settings.filters):
        cohort = cohort.filtered(rule)
    return cohort


@dataclass
class Cohort:
    """Some rows of a table. Reading a column adds to `notes` what a user should be told about it."""

    table: Table
    rows: list[Row]
    settings: TableSettings
    spelling: Callable[[str], str] = name_key
    flow: list[tuple[str, int]] = field(default_factory=list)  # each step, and the rows left after it
    notes: dict[tuple[str, str], str] = field(default_factory=dict)  # by column and topic
    _cells: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, keep: np.ndarray, reason: str) -> Cohort:
        """Return the rows where `keep` is true."""
        rows = [self.rows[index] for index in np.flatnonzero(keep)]
        return replace(self, rows=rows, flow=[*self.flow, (reason, len(rows))], notes=dict(self.notes))

    def filtered(self, rule: str) -> Cohort:
        """Return the rows that meet `rule`, of which there must be some."""
        if not (passing := self.matching([rule])).any():
            cells = Counter(self.text(parse_rules([rule])[0][0]))
            found = some((cell or "missing" for cell, _ in cells.most_common()), 8)
            raise UserError(
                f"{self.table.path}: no row is left by the filter '{rule}'. That column has: {found}."
            )
        return self.subset(passing, rule)

    def where(self, index: int) -> str:
        """Return the file and row number of the row at `index`, for a message."""
        return self.table.where(self.rows[index])

    def has(self, name: str) -> bool:
        """Return whether the table has that column."""
        return self.spelling(name) in map(self.spelling, self.table.headers.values())

    def key(self, name: str) -> str:
        """Return the key of that column in the table's rows."""
        headers = self.table.headers
        found = [key for key, header in headers.items() if self.spelling(header) == self.spelling(name)]
        if len({name_key(headers[key]) for key in found}) == 1:  # or else `rename` made them clash
            found = [key for key in found if headers[key].casefold() == name.casefold()] or found
        if len(found) > 1:
            choices = some(f"'{headers[key]}'" for key in found)
            raise UserError(
                f"{self.table.path}: '{name}' could be any of {choices}. Rename one in the table."
            )
        if not found:
            hint = suggestion(name, headers.values()) or f" It has: {some(headers.values(), 12)}."
            raise UserError(f"{self.table.path} has no column '{name}'.{hint}")
        return found[0]

    def header(self, name: str) -> str:
        """Return the name as the table writes it."""
        return self.table.headers[self.key(name)]

    def spelt(self, name: str) -> str:
        """Return the header, or the name that `rename` gives it."""
        header = self.header(name)
        renamed = (
            new for old, _, new in parse_rules(self.settings.rename) if name_key(old) == name_key(header)
        )
        return next(renamed, header)

    def text(self, name: str) -> np.ndarray:
        """Return the cells as an array of `str` objects, "" where the value is missing."""
        key, codes = self.key(name), MISSING | self._declared(name, self.settings.missing)
        if key not in self._cells:
            self._cells[key] = [row[key] for row in self.rows]
        cells = self._cells[key]
        meaning = {cell: "" if category_key(cell) in codes else cell for cell in set(cells)}
        for column, _, value in parse_rules(self.settings.blank):
            if self.spelling(column) == self.spelling(name):
                meaning[""] = value
        return np.fromiter(map(meaning.get, cells), object, len(cells))

    def _declared(self, name: str, setting: Overrides) -> set[str]:
        """Return the values that a setting such as `999; Age = 0|1` lists for this column."""
        entries = [entry.rpartition("=") for entry in listed(setting)]
        return {
            category_key(value.strip())
            for column, _, values in entries
            if not column or self.spelling(column) == self.spelling(name)
            for value in values.split("|")
        }

    def unknown_names(self) -> list[str]:
        """Return columns that `missing` or `blank` name and the table lacks, which are probably slips."""
        coded = [entry.rpartition("=")[0].strip() for entry in listed(self.settings.missing)]
        names = [*coded, *(name for name, _, _ in parse_rules(self.settings.blank))]
        return [name for name in names if name and not self.has(name)]

    def is_numeric(self, name: str) -> bool:
        """Return whether any cell is or was a number, so that a slip cannot make numbers categories."""
        return any(
            parse_amount(cell) or number_behind_date(cell) or FULL_DATE.fullmatch(cell)
            for cell in set(self.text(name))
        )

    def numbers(self, name: str, span: tuple[float, float] | None = None) -> np.ndarray:
        """Return the column as floats, NaN where missing. Other text, or an undeclared code, is a UserError.

        `span` is the lowest and highest value of the training rows, if these are other rows.
        """
        cells = self.text(name)
        values = {cell: amount.value for cell, amount in self._amounts(name, cells).items()}
        numbers = np.array([values.get(cell, np.nan) for cell in cells])
        self.refuse_codes(name, find_missing_codes(numbers, span))
        return numbers

    def refuse_codes(self, name: str, codes: list[float]) -> None:
        """Raise a UserError that cites the cells with these codes, unless `not_missing` lists them."""
        cells = self.text(name)
        true = self._declared(name, self.settings.not_missing)
        found = {
            cell for cell in set(cells) if parse_number(cell) in codes and category_key(cell) not in true
        }
        if found:
            entry = f"'{self.spelt(name)} = {'|'.join(sorted(set(map(category_key, found))))}'"
            raise UserError(
                f"{self._cite(name, cells, found)}, which looks like a code for unknown. If it is one, add "
                f"table.missing={entry}. If it is a true value, add table.not_missing={entry}. "
                "For several columns, give the setting once, with ; between them."
            )

    def matching(self, rules: Overrides) -> np.ndarray:
        """Return a mask of the rows that meet every rule. A missing value meets only `= missing`."""
        met = np.ones(len(self), bool)
        for name, sign, value in parse_rules(rules):
            cells = self.text(name)
            if sign in ORDERINGS:
                passing = set(self._ordered(name, cells, sign, value))
            else:
                wanted = {category_key(each.strip()) for each in value.split("|")}
                keys = {cell: category_key(cell) or "missing" for cell in set(cells)}
                passing = {cell for cell, key in keys.items() if (key in wanted) == (sign == "=")}
                passing -= {""} if sign == "!=" else set()
                if absent := sorted(wanted - {*keys.values(), "missing"}):
                    self.notes[name, value] = f"'{name} {sign} {value}': no row has {some(absent)}."
            met &= np.array([cell in passing for cell in cells], bool)
        return met

    def _ordered(self, name: str, cells: np.ndarray, sign: str, value: str) -> Iterator[str]:
        holds, limit = ORDERINGS[sign], parse_number(value)
        if ISO_DATE.fullmatch(value):
            if odd := {cell for cell in cells if cell and not ISO_DATE.match(cell)}:
                raise UserError(f"{self._cite(name, cells, odd)}: not dates. Write them as 2018-12-31.")
            yield from (cell for cell in set(cells) if cell and holds(cell[:10], value))
            return
        if limit is None:
            raise UserError(f"'{name} {sign} {value}': {sign} needs a number, or a date such as 2018-12-31.")
        amounts = self._amounts(name, cells)
        codes = find_missing_codes(np.array([amounts[cell].value for cell in cells if cell]))
        self.refuse_codes(name, [code for code in codes if holds(code, limit)])
        for cell, amount in amounts.items():
            if holds(amount.low, limit) != holds(amount.high, limit):
                raise UserError(
                    f"{self._cite(name, cells, {cell})}: '{name} {sign} {value}' cuts through that band. "
                    "Put the limit at the edge of a band."
                )
            if holds(amount.low, limit):
                yield cell

    def _cite(self, name: str, cells: np.ndarray, chosen: set[str]) -> str:
        places = [index for index, cell in enumerate(cells) if cell in chosen]
        examples = some(f"'{cells[index]}' in row {self.rows[index].number}" for index in places)
        return f"{self.table.path}: '{self.header(name)}' has {examples}"

    def _amounts(self, name: str, cells: np.ndarray) -> dict[str, Amount]:
        """Return what each distinct cell stands for, leaving out the missing."""
        distinct, header = set(cells) - {""}, self.header(name)
        parsed = {cell: parse_amount(text) for cell, text in self._without_thousands(name, cells).items()}
        amounts = {cell: amount for cell, amount in parsed.items() if amount}
        dates = {cell: found for cell in distinct - amounts.keys() if (found := number_behind_date(cell))}
        if odd := distinct - amounts.keys() - dates.keys():
            cause = (
                "dates, perhaps numbers that Excel changed. Correct them in the table"
                if all(map(FULL_DATE.fullmatch, odd))
                else "not numbers. Correct them, or list a code for unknown in table.missing"
            )
            raise UserError(f"{self._cite(name, cells, odd)}: {cause}.")
        if inexact := sorted(
            (a.value, cell) for cell, a in amounts.items() if a.low < a.high or SUM.fullmatch(cell)
        ):
            examples = some((f"'{cell}' as {value:g}" for value, cell in inexact), 8)
            self.notes[header, "bands"] = f"'{header}': read {examples}."
        return amounts | (self._repaired(name, cells, dates) if dates else {})

    def _repaired(
        self, name: str, cells: np.ndarray, dates: dict[str, tuple[float, bool]]
    ) -> dict[str, Amount]:
        count, policy = sum(cell in dates for cell in cells), self.settings.excel_dates
        found = f"{self._cite(name, cells, set(dates))}: {count} numbers that Excel turned into dates."
        if policy == "stop":
            raise UserError(
                f"{found} Export the column again from its source, or add table.excel_dates=repair "
                "(Jan.26 becomes 1.26, and 01.Apr 1.4) or table.excel_dates=missing."
            )
        unsure = sum(cell in dates and not dates[cell][1] for cell in cells)
        done = f"Repaired; {unsure} are uncertain, as 01.Apr is read as 1.4 but may have been 1.04."
        self.notes[self.header(name), "dates"] = (
            f"{found} {done if policy == 'repair' else 'Taken as missing.'}"
        )
        return {cell: Amount(value, value, value) for cell, (value, _) in dates.items() if policy == "repair"}

    def _without_thousands(self, name: str, cells: np.ndarray) -> dict[str, str]:
        """Return each distinct cell without separators of thousands. An ambiguous 1,234 is refused."""
        distinct = set(cells) - {""}
        if mark := {"point": ",", "comma": "."}.get(self.settings.decimal):
            grouped = re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d+)?")
            plain = {cell: cell.replace(mark, "") if grouped.fullmatch(cell) else cell for cell in distinct}
            if odd := {cell for cell, text in plain.items() if mark in text and parse_amount(text)}:
                raise UserError(
                    f"{self._cite(name, cells, odd)}, but table.decimal is {self.settings.decimal}. "
                    "Write all numbers with that mark."
                )
            return plain
        doubtful = {cell: match[1] for cell in distinct if (match := MAYBE_THOUSANDS.fullmatch(cell))}
        sure = "".join(cell for cell in distinct - doubtful.keys() if parse_number(cell) is not None)
        sure += "." * (self.table.separator in ("", ",") and "," not in sure)
        if unclear := {cell for cell, mark in doubtful.items() if mark not in sure}:
            raise UserError(
                f"{self._cite(name, cells, unclear)}: decimals or thousands? "
                "Name the decimal mark with table.decimal=point or table.decimal=comma."
            )
        return {cell: cell for cell in distinct}
