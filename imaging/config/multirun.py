"""Reads Hydra's sweep syntax into a plan, and hands its jobs to a Hydra launcher."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext

from imaging.config.compose import check_keys, composing, configure, key_of, quoted
from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import PathLike

Overrides = list[str]
MAX_TRIALS = 10_000
SHORT_NAMES = ("hydra/launcher", "hydra.launcher.")

ConfigStore.instance().store("imaging_job", {"job": 0})


@dataclass(frozen=True)
class Interval:
    """The range in which a search draws one setting: on a `log` scale or not, `whole` numbers or not."""

    key: str
    low: float
    high: float
    log: bool
    whole: bool

    def word(self, value: float) -> str:
        """Return the `key=value` word of a drawn number."""
        return f"{self.key}={round(value) if self.whole else f'{value:.4g}'}"


@dataclass
class Plan:
    """A trial takes one entry from each list of `choices`, and a number from each interval."""

    choices: list[list[Overrides]]
    intervals: list[Interval]
    compose: Callable[[Overrides], Settings]
    trials: int  # 0 for the whole grid
    pick: bool
    launch: Callable[[Any, Sequence[Callable[[], None]]], None] | None = None  # takes a folder and jobs

    def grid(self) -> list[Overrides]:
        """Return each trial's words. For a search, return enough to check every choice and interval end."""
        ends = [[[each.word(each.low)], [each.word(each.high)]] for each in self.intervals]
        axes = self.choices + ends
        if self.trials:
            picks = [
                [axis[min(at, len(axis) - 1)] for axis in axes]
                for at in range(max(map(len, axes), default=1))
            ]
            return [list(chain(*pick)) for pick in picks]
        return [list(chain(*pick)) for pick in product(*axes)]


def plan_sweep(
    words: Sequence[str], config_dir: PathLike | None = None, config: PathLike | None = None
) -> Plan:
    """Return the plan of the sweep that these words describe. The other arguments are `configure`'s."""
    launcher = [word for word in words if key_of(word).startswith(SHORT_NAMES)]
    words = [word for word in words if word not in launcher]
    check_keys(Settings, words)
    own = [word for word in words if key_of(word).partition(".")[0] == "sweep"]
    sweep = configure(*own, config_dir=config_dir).sweep
    given = {key_of(word) for word in words}

    def unless_given(others: Sequence[str]) -> Overrides:
        return [word for word in others if key_of(word) not in given]

    fixed, choices, intervals = [], [], []
    for word in [*unless_given(sweep.over), *(word for word in words if word not in own)]:
        if isinstance(values := _values(word), Interval):
            intervals.append(values)
        elif len(values) > 1:
            choices.append([[value] for value in values])
        else:
            fixed += values
    if sweep.cases:
        choices.insert(
            0,
            [
                list(case)
                for case in dict.fromkeys(tuple(unless_given(shlex.split(case))) for case in sweep.cases)
            ],
        )
    if intervals and not sweep.trials:
        raise UserError(
            f"{intervals[0].key} is an interval, which a grid cannot list. Add sweep.trials=20 to search."
        )
    if not sweep.trials and math.prod(map(len, choices)) > MAX_TRIALS:
        raise UserError(
            f"The grid has over {MAX_TRIALS:,} trials, the limit. Search it with sweep.trials=100."
        )

    def settings(trial: Overrides) -> Settings:
        return configure(*fixed, *trial, config_dir=config_dir, config=config)

    launch = partial(_launch, launcher) if launcher else None
    return Plan(choices, intervals, settings, sweep.trials, sweep.pick, launch)


def _values(word: str) -> Overrides | Interval:
    key = key_of(word)
    if key in Settings.TEXT_KEYS and word.partition("=")[2][:1] not in "'\"":
        return [word]  # a path or a sentence may have commas
    try:
        override = OverridesParser.create().parse_override(word)
    except HydraException as error:
        raise UserError(f"'{word}' is not valid: {str(error).splitlines()[0]}") from None
    if isinstance(interval := override.value(), IntervalSweep):
        low, high, log = float(interval.start or 0), float(interval.end or 0), "log" in interval.tags
        if low > high or (log and low <= 0):
            raise UserError(f"'{word}': an interval goes from low to high, and a log one starts above 0.")
        return Interval(key, low, high, log, type(Settings().flat().get(key)) is int)
    if not override.is_sweep_override():
        return [word]
    values = zip(range(MAX_TRIALS + 1), override.sweep_string_iterator(), strict=False)
    return list(dict.fromkeys(f"{word.partition('=')[0]}={value}" for _, value in values))


def _launch(words: Overrides, folder: Path, jobs: Sequence[Callable[[], None]]) -> None:
    from hydra._internal.callbacks import Callbacks

    if not any(name.__name__ == "SlurmLauncher" for name in Plugins.instance().discover()):
        raise UserError('hydra/launcher needs submitit. In the project\'s folder: pip install ".[slurm]"')
    with composing(Settings):
        # As an override, since each job composes its settings again.
        place = f"hydra.sweep.dir={quoted(str((folder / 'jobs').resolve()))}"
        config: Any = compose("imaging_job", [*words, place], return_hydra_config=True)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks())
        launcher = Plugins.instance().instantiate_launcher(context, lambda job: jobs[job.job](), config)
        # Each job records its own end, and the sweep reads those records.
        launcher.launch([[f"job={number}"] for number in range(len(jobs))], 0)
