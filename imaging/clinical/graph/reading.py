"""From a clinical table to the numbers of each analysis, with every row that is left out accounted for."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from imaging.clinical.columns import Cohort, parse_rules, read_cohort
from imaging.clinical.graph.regression import EXACT
from imaging.clinical.graph.sample import MIN_ROWS, Sample, with_indicators
from imaging.clinical.graph.settings import GraphSettings
from imaging.clinical.graph.transfers import Transfers
from imaging.clinical.settings import listed
from imaging.data.patients import NO_GROUPS, column_kind, find_groups, normalise_id
from imaging.errors import UserError, some
from imaging.files import PathLike

MAX_VARIABLES = 12  # the tests double with each
FAR_OUT = 10  # standard deviations


class SampleReader:
    """Reads the rows that the settings select. `grouping` says which column names the patients."""

    def __init__(self, path: PathLike, settings: GraphSettings) -> None:
        self.path, self.settings, self._notes = path, settings, list[str]()
        rows, transfer, eggs = settings.rows, settings.transfer, settings.eggs
        limits = parse_rules(rows.at_most)
        named = [transfer.heartbeats, transfer.embryos, transfer.cycle, eggs.count, eggs.mature]
        named += [
            name for each in (settings.columns, transfer.inputs, eggs.hormones) for name in listed(each, ",")
        ]
        self.cohort: Cohort = read_cohort(path, filter(None, named), settings.table)
        if unknown := self.cohort.unknown_names():
            raise UserError(
                f"{path} has no column {some(unknown)}, which table.missing or table.blank names."
            )
        self._find_groups({self.cohort.key(name) for name in named if name})
        if rows.one_per_group:
            first = np.unique(self._groups(), return_index=True)[1]
            self._keep(np.isin(np.arange(len(self.cohort)), first), "First row of each group")
        for small, sign, large in limits:
            if sign != "<=":
                raise UserError("Write rows.at_most as COLUMN <= COLUMN, with ; between rules.")
            self._keep(~(self.cohort.numbers(small) > self.cohort.numbers(large)), f"{small} <= {large}")

    @property
    def notes(self) -> list[str]:
        """What each reading left out or doubts."""
        return list(dict.fromkeys([*self.cohort.notes.values(), *self._notes]))

    def graph_sample(self) -> Sample:
        """Return the graph's variables, with an indicator for each pattern of missing values."""
        columns = listed(self.settings.columns, ",")
        sample = self._sample(columns, self._tiers(columns))
        gaps = np.isnan(sample.values)
        # Too few gaps cannot show what they depend on.
        few = (gaps.sum(0) < MIN_ROWS) | (self.settings.rows.incomplete == "drop")
        sample = with_indicators(self._checked(sample, ~gaps[:, few].any(1), "The graph"))
        if len(sample.names) > MAX_VARIABLES:
            raise UserError(
                f"The graph would have {len(sample.names)} variables, and {MAX_VARIABLES} is the limit. Name "
                "fewer columns."
                " Each pattern of missing values counts as one, unless rows.incomplete=drop."
            )
        for a, b in combinations(range(len(columns)), 2):
            both = sample.values[sample.rows(sample.recorded((a, b)))][:, [a, b]]
            if len(both) < MIN_ROWS or not np.ptp(both, axis=0).all():
                raise UserError(
                    f"{self.path}: '{sample.names[a]}' and '{sample.names[b]}' are both recorded in "
                    f"{len(both)} rows, and a test needs {MIN_ROWS} in which both vary. Leave one of them "
                    "out."
                )
        self._refuse_sums(
            sample.names, sample.values[sample.rows(sample.recorded(range(len(columns)))), : len(columns)]
        )
        return sample

    def maturation_sample(self) -> Sample:
        """Return the egg count, the mature count and the columns of `eggs.given`."""
        eggs = self.settings.eggs
        sample = self._sample([str(eggs.count), str(eggs.mature), *listed(eggs.given, ",")])
        count, mature = self._counts(str(eggs.count)), self._counts(str(eggs.mature))
        if (mature > count).any():
            raise UserError(
                f"{self._cite(mature > count)}: more mature eggs than eggs. Correct them, or leave them out "
                f"with rows.at_most='{eggs.mature} <= {eggs.count}'."
            )
        sample = self._checked(sample, np.isfinite(sample.values).all(1) & (count > 0), "The maturation test")
        if not np.ptp(sample.values[:, 1] / sample.values[:, 0]):
            raise UserError(f"{self.path}: the same share of eggs is mature in every row. Check eggs.mature.")
        return sample

    def hormone_sample(self, hormone: str) -> Sample:
        """Return the egg count and that hormone."""
        sample = self._sample([str(self.settings.eggs.count), hormone])
        known = np.isfinite(self._counts(str(self.settings.eggs.count)) + sample.values[:, 1])
        sample = self._checked(sample, known, f"The test of {hormone}")
        if len(np.unique(sample.values[:, 0])) < 4:
            raise UserError(f"{self.path}: '{sample.names[0]}' needs four different counts to show a curve.")
        return sample

    def transfers(self) -> Transfers:
        """Return the transfers that the implantation model can use."""
        settings = self.settings.transfer
        inputs = listed(settings.inputs or self.settings.columns, ",")
        if self.cohort.key(str(settings.heartbeats)) in map(
            self.cohort.key, [*inputs, *listed(self.settings.columns, ",")]
        ):
            raise UserError(
                f"'{settings.heartbeats}' is the transfer model's outcome. Take it out of the columns and "
                "inputs."
            )
        sample, beats = self._sample(inputs), self._counts(str(settings.heartbeats))
        if settings.cycle:  # an embryo that was not transferred has no count
            ids = np.array([normalise_id(row[self.cohort.key(settings.cycle)]) for row in self.cohort.rows])
            if not all(ids):
                raise UserError(
                    f"{self._cite(ids == '')}: '{settings.cycle}' is empty. Give every row an id."
                )
            cycles, per_row = np.unique(ids, return_inverse=True)[1], np.isfinite(beats) * 1.0
            self._check_cycles(cycles, beats, sample.clusters)
            if blank := np.isnan(beats).sum():
                self._notes.append(
                    f"{blank:,} embryos have no count of heartbeats, and count as not transferred."
                )
        else:
            cycles, per_row = np.arange(len(beats)), np.nan_to_num(self._counts(str(settings.embryos)))
        embryos = np.bincount(cycles, per_row)[cycles]
        gaps = np.bincount(cycles, per_row * np.isnan(sample.values).any(1))[cycles] > 0
        keep = per_row > 0
        for reason, bad in {
            f"in transfers of more than {settings.most} embryos": embryos > settings.most,
            "with no count of heartbeats (if a blank means none, set table.blank)": np.isnan(beats),
            "in transfers where an embryo lacks an input": gaps,
            "with more than two heartbeats an embryo": beats > 2 * embryos,
        }.items():
            if (bad := bad & keep).any():
                self._notes.append(
                    f"The transfer model leaves out {bad.sum():,} of the rows, {reason}: {self._cite(bad)}."
                )
            keep &= ~bad
        self._checked(sample, keep, "The transfer model", quiet=True)
        rows = np.flatnonzero(keep)[np.argsort(cycles[keep], kind="stable")]
        first = rows[np.unique(cycles[rows], return_index=True)[1]]
        if min((beats[first] > 0).sum(), (beats[first] == 0).sum()) < 10:
            raise UserError(
                f"{self.path}: the transfer model needs 10 transfers with a heartbeat and 10 without. "
                f"If a blank means none, add table.blank='{settings.heartbeats} = 0'."
            )
        values = sample.values[rows.repeat(per_row[rows].astype(int))]
        return Transfers(
            sample.names, values, embryos[first].astype(int), beats[first].astype(int), sample.clusters[first]
        )

    def _keep(self, rows: np.ndarray, reason: str) -> None:
        self.cohort = self.cohort.subset(rows, reason)

    def _cite(self, rows: np.ndarray) -> str:
        return f"{self.path}, row {some(self.cohort.rows[index].number for index in np.flatnonzero(rows))}"

    def _find_groups(self, variables: set[str]) -> None:
        """Apply the shared rule to the whole table, whose cells no code for unknown may blank."""
        rows, table = self.settings.rows, self.cohort.table
        keys = {
            self.cohort.spelt(header): key
            for key, header in table.headers.items()
            if key not in variables or column_kind(header) == "patient"
        }
        chosen = rows.group
        if (
            not chosen
            and not find_groups(keys, lambda h: [r[keys[h]] for r in table.rows], len(table.rows)).ids
        ):
            chosen = self.settings.transfer.cycle
        if chosen and chosen.casefold() != NO_GROUPS:
            keys[chosen := self.cohort.spelt(chosen)] = self.cohort.key(chosen)

        def cells(header: str) -> list[str]:
            written = [row[keys[header]] for row in table.rows]
            if rows.group_pattern and header == (chosen or header):
                return [found[0] if (found := re.search(rows.group_pattern, c)) else "" for c in written]
            return written

        found = find_groups(keys, cells, len(table.rows), chosen)
        self.group, self.grouping = next(iter(found.columns), None), found.sentence
        if not self.group:
            if rows.one_per_group or rows.group_pattern:
                raise UserError(f"{self.path} has no column of groups. Name it with rows.group=COLUMN.")
            self.grouping = f"Rows count as unrelated; rows.group names the patients. {self.grouping}".strip()
        elif len(self.cohort) < len(table.rows):
            self.grouping += " That count is of the whole table, before the filters."
        found.groups[found.unidentified] = -1
        self._group_of = dict(zip((row.number for row in table.rows), found.groups, strict=True))

    def _groups(self) -> np.ndarray:
        groups = np.array([self._group_of[row.number] for row in self.cohort.rows])
        if (groups < 0).any():
            cause = "does not match rows.group_pattern" if self.settings.rows.group_pattern else "is empty"
            raise UserError(f"{self._cite(groups < 0)}: '{self.group}' {cause}. Give every row an id.")
        return np.unique(groups, return_inverse=True)[1]

    def _counts(self, name: str) -> np.ndarray:
        values = self.cohort.numbers(name)
        if (odd := (values < 0) | (values % 1 > 0)).any():
            raise UserError(
                f"{self._cite(odd)}: '{name}' is not a count. Correct it, or list it in table.missing."
            )
        return values

    def _tiers(self, columns: list[str]) -> list[int]:
        tiers = self.settings.tier_names()
        places = [
            (self.cohort.key(name), index) for index, tier in enumerate(tiers or [columns]) for name in tier
        ]
        times = Counter(key for key, _ in places)
        if tiers and (odd := [name for name in columns if times[self.cohort.key(name)] != 1]):
            raise UserError(
                f"tiers must name each column once, and does not for {some(odd)}. Write it as "
                "tiers='Age,AMH; FSH; Eggs'."
            )
        return [dict(places)[self.cohort.key(name)] for name in columns]

    def _sample(self, names: Sequence[str], tiers: list[int] | None = None) -> Sample:
        if twice := [name for name, times in Counter(map(self.cohort.header, names)).items() if times > 1]:
            raise UserError(f"{some(twice)} is named twice in one analysis. Name each column once.")
        values, problems = np.empty((len(self.cohort), len(names))), []
        for index, name in enumerate(names):
            try:
                if not self.cohort.is_numeric(name) and any(cells := self.cohort.text(name)):
                    raise UserError(
                        f"{self.path}: '{name}' holds text ({some(sorted(set(cells) - {''}))}), and a graph "
                        "needs numbers. Code two categories as 0 and 1, or leave the column out."
                    )
                values[:, index] = self.cohort.numbers(name)
            except UserError as error:
                problems += error.problems
        if problems:
            raise UserError(*problems)
        groups = self._groups() if self.group else None
        related = groups is not None and len(np.unique(groups)) < len(groups)
        return Sample(
            [self.cohort.spelt(name) for name in names],
            values,
            tiers or [0] * len(names),
            groups if related else None,
        )

    def _checked(self, sample: Sample, keep: np.ndarray, use: str, quiet: bool = False) -> Sample:
        if not (quiet or keep.all()):
            self._notes.append(
                f"{use} uses {keep.sum():,} of {len(keep):,} rows; the others lack a value that it needs."
            )
        kept, problems = sample.take(keep), []
        if (clusters := len(np.unique(kept.clusters))) < MIN_ROWS:
            kind = "rows" if sample.groups is None else f"groups in '{self.group}'"
            hint = "" if sample.groups is None else " If those groups are not patients, add rows.group=none."
            raise UserError(
                f"{self.path}: too few rows. {use} needs {MIN_ROWS} {kind} with its values, and has "
                f"{clusters}. Add rows, or leave out a column that is often missing.{hint}"
            )
        for name, column in zip(sample.names, sample.values.T, strict=True):
            known = column[keep & np.isfinite(column)]
            if len(known) < MIN_ROWS:
                problems.append(
                    f"{self.path}: '{name}' has {len(known)} values, and {MIN_ROWS} are needed. Leave it out."
                )
            elif not np.ptp(known):
                problems.append(
                    f"{self.path}: '{name}' is constant, {known[0]:g} wherever it is recorded. Leave it out, "
                    "or if a blank has a meaning, give that with table.blank."
                )
            elif len(np.unique(known)) > 2:
                middle = known.clip(*np.percentile(known, [1, 99], method="nearest"))
                if (
                    middle.std()
                    and (far := keep & (abs(column - middle.mean()) > FAR_OUT * middle.std())).any()
                ):
                    self._notes.append(
                        f"{self._cite(far)}: '{name}' is over {FAR_OUT} standard deviations from its mean. "
                        "Such a value can hide a dependence; correct it or filter it out if it is wrong."
                    )
        if problems:
            raise UserError(*problems)
        return kept

    def _refuse_sums(self, names: list[str], complete: np.ndarray) -> None:
        if len(complete) >= MIN_ROWS and np.ptp(complete, axis=0).all():
            sizes, axes = np.linalg.eigh(np.corrcoef(complete.T))
            if sizes[0] < 10 * EXACT:
                tied = [names[index] for index in np.flatnonzero(abs(axes[:, 0]) > 1e-3)]
                raise UserError(
                    f"{self.path}: one of {some(tied)} is a copy, multiple or sum of the rest. Leave one out."
                )

    def _check_cycles(self, cycles: np.ndarray, beats: np.ndarray, clusters: np.ndarray) -> None:
        transferred = np.isfinite(beats)
        for values, cause in [
            (beats, "different counts of heartbeats. Give each transferred embryo the whole cycle's count"),
            (
                clusters if self.group else cycles,
                "different groups. Give each cycle an id that no other patient uses",
            ),
        ]:
            one = np.zeros(cycles.max() + 1)
            one[cycles[transferred]] = values[transferred]
            if (odd := transferred & (values != one[cycles])).any():
                raise UserError(f"{self._cite(odd)}: embryos of one cycle have {cause}.")
