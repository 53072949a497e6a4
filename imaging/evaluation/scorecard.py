"""What a task tells `compare` about a finished run.

A task's `scorecard(metrics, rows, jackknife)` gets the run's metrics.json, some rows of its predictions.csv
(cells by `column_key`) and a `Jackknife` of their groups. It returns a `Scorecard`.
"""

from dataclasses import dataclass, field

import numpy as np

from imaging.evaluation.intervals import UNBOUNDED, Bounds


@dataclass
class Measure:
    """One statistic of a run, as replicates, from which paired differences between runs are taken."""

    title: str
    replicates: np.ndarray  # (1 + groups,): see Jackknife
    bounds: Bounds = UNBOUNDED
    higher_is_better: bool = True
    tested: bool = False  # whether differences in it are tested, even if it does not rank
    among: np.ndarray | None = None  # a mask of the rows that it depends on, if not all
    beside: str | None = None  # the key of a measure without which this one can mislead


@dataclass
class Scorecard:
    """A run's measures, and what must agree between runs that are compared."""

    measures: dict[str, Measure]  # by their path in metrics.json, such as coarse.accuracy. The first ranks
    truth: list[str]  # each row's target
    tie_breaker: str | None = None  # a key of `measures`
    score_name: str = "score"  # of val_score in history.csv
    classes: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # on this run's result; those of the leader are shown
    roc: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # class: a mask, and scores
    ranking: tuple[str, np.ndarray] | None = None  # what orders a patient's embryos, and each row's value
