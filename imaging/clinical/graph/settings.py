"""The typed schema of `imaging graph`. docs/graph.md explains each key."""

import re
from dataclasses import dataclass, field

from imaging.clinical.settings import TABLE_TEXT_KEYS, Overrides, TableSettings, listed
from imaging.config.schema import Schema, between, one_of


@dataclass
class RowSettings:
    """Which rows are used, and which are related."""

    group: str | None = None  # by default found by its name; `none` for no column
    group_pattern: str | None = None  # the part of a cell that names the group
    one_per_group: bool = False
    at_most: Overrides = None  # MII <= Eggs: leaves out the rows that break it
    incomplete: str = one_of("condition", "drop")


@dataclass
class IndependenceSettings:
    """The test of conditional independence."""

    alpha: float = between(0.01, 1e-12, 0.5)
    threshold: float = between(0.05, 0, 0.9)
    errors: str = one_of("robust", "pearson")


@dataclass
class CheckSettings:
    """The checks of the graph on held-out and simulated rows."""

    test_fraction: float = between(0.25, 0.05, 0.5)
    sets: int = between(3000, 0, 100_000)
    tests: int = between(120, 1, 2000)
    rows: int = between(5000, 200)


@dataclass
class TransferSettings:
    """The model of implantation in transfers of several embryos."""

    heartbeats: str | None = None
    embryos: str | None = None  # where a row is a cycle
    cycle: str | None = None  # where a row is an embryo
    inputs: Overrides = None
    most: int = between(4, 1, 8)
    cycle_term: bool = True
    twinning: bool = True


@dataclass
class EggSettings:
    """The tests of maturation and of hormones against the egg count."""

    count: str | None = None
    mature: str | None = None
    given: Overrides = None
    hormones: Overrides = None
    trim: float = between(0.0, 0, 0.5)


@dataclass
class GraphSettings(Schema):
    """All settings of `imaging graph`."""

    CONFIG = "graph/config"
    GROUPS = ("experiment",)
    TEXT_KEYS = (
        *TABLE_TEXT_KEYS,
        *("columns", "tiers", "rows.group", "rows.group_pattern", "rows.at_most"),
        *("transfer.heartbeats", "transfer.embryos", "transfer.cycle", "transfer.inputs"),
        *("eggs.count", "eggs.mature", "eggs.given", "eggs.hormones"),
    )

    columns: Overrides = None
    tiers: Overrides = None  # Age, AMH; FSH; Eggs, MII: earliest first
    table: TableSettings = field(default_factory=TableSettings)
    rows: RowSettings = field(default_factory=RowSettings)
    independence: IndependenceSettings = field(default_factory=IndependenceSettings)
    checks: CheckSettings = field(default_factory=CheckSettings)
    transfer: TransferSettings = field(default_factory=TransferSettings)
    eggs: EggSettings = field(default_factory=EggSettings)
    seed: int = between(0, 0, 2**32 - 1)

    def tier_names(self) -> list[list[str]]:
        """Return the columns of each tier, earliest first."""
        return [listed(tier, ",") for tier in listed(self.tiers)]

    def rules(self) -> dict[str, object]:
        """Return each problem's message, with whether these settings have it."""
        transfer, eggs = self.transfer, self.eggs
        rules: dict[str, object] = {
            "transfer.heartbeats needs either transfer.embryos, where a row is a cycle, or transfer.cycle, "
            "where a row is an embryo.": transfer.heartbeats
            and bool(transfer.embryos) == bool(transfer.cycle),
            "The transfer model needs the column transfer.heartbeats.": not transfer.heartbeats
            and (transfer.embryos or transfer.cycle or transfer.inputs),
            "rows.one_per_group would leave one embryo of each transfer. Turn it off.": transfer.cycle
            and self.rows.one_per_group,
            "eggs.count goes with eggs.mature or eggs.hormones. Set both, or neither.": bool(eggs.count)
            != bool(eggs.mature or eggs.hormones),
            "eggs.given needs eggs.mature, the column of mature eggs.": eggs.given and not eggs.mature,
            "checks.sets must be 0, for no rank plots, or at least 100.": 0 < self.checks.sets < 100,
        }
        try:
            re.compile(self.rows.group_pattern or "")
        except re.error as error:
            rules[f"rows.group_pattern is not a regular expression: {error}."] = True
        return rules
