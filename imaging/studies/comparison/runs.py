"""Reads finished runs and sweeps back from their folders."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from imaging.data.tables import Row, read_table
from imaging.errors import UserError
from imaging.evaluation.intervals import Estimate, Jackknife
from imaging.evaluation.scorecard import Scorecard
from imaging.files import PathLike
from imaging.runs.outputs import UNFINISHED, is_finished
from imaging.tasks.registry import get_task

ROUNDED = 1e-5  # how far the digits of predictions.csv may move a measure, or what share of a large one
SCORED_ON = {
    "training": "test",
    "evaluation": "test",
    "cross-validation": "out-of-fold",
    "validation": "validation",
}


@dataclass
class Run:
    """The files of a finished run."""

    folder: Path
    metrics: dict[str, Any]
    config: dict[str, Any]  # empty where evaluate found none
    rows: dict[str, Row]  # of predictions.csv, by image
    history: list[dict[str, Any]]  # the stored model's epochs that have validation images

    @property
    def scored_on(self) -> str:
        return SCORED_ON[self.metrics["method"]]

    @property
    def provenance(self) -> dict[str, Any]:
        return self.config.get("provenance", {})

    def jackknife(self, images: Sequence[str]) -> Jackknife:
        """Return the groups and folds of these images."""
        rows = [self.rows[image] for image in images]
        # Groups are numbered as they first appear, which is alike in every run.
        _, starts, places = np.unique([row["unit"] for row in rows], return_index=True, return_inverse=True)
        folds = np.array([row["fold"] for row in rows]) if self.scored_on == "out-of-fold" else None
        return Jackknife(starts[places], folds)

    def scorecard(self, images: Sequence[str]) -> Scorecard:
        """Return the task's measures on these images."""
        rows = [self.rows[image] for image in images]
        if not (scorecard := get_task(self.metrics["kind"]).scorecard):
            raise UserError(f"{self.folder} is of a task that has no measures to compare. Leave it out.")
        return scorecard(self.metrics, rows, self.jackknife(images))

    def stored(self, measure: str) -> Estimate:
        """Return the entry of metrics.json at a path such as coarse.accuracy."""
        return reduce(getitem, measure.split("."), self.metrics)

    def at_kept_epoch(self, column: str) -> float:
        """Return a column of history.csv at the kept epoch, averaged over the validation splits."""
        values = [row[column] for row in self.history if row["kept"]]
        return float(np.mean(values)) if values else np.nan


@dataclass
class Found:
    """What the folders given to `compare` hold."""

    runs: list[Run] = field(default_factory=list)
    winners: list[Run] = field(default_factory=list)  # the top folders of sweeps that picked a trial
    left_out: list[dict[str, str]] = field(default_factory=list)  # run and why


def read_runs(paths: Sequence[PathLike]) -> Found:
    """Return the runs in these folders. A sweep stands for its finished trials."""
    found, problems = Found(), []
    for path in map(Path, paths):
        try:
            if (path / "trials.csv").is_file() and not (path / UNFINISHED).exists():
                _read_sweep(path, found)
            else:
                found.runs.append(_read_run(path))
        except UserError as error:
            problems += error.problems
    if problems or not found.runs:
        raise UserError(*problems or ["Name at least one finished run or sweep."])
    return found


def _read_sweep(folder: Path, found: Found) -> None:
    for row in read_table(folder / "trials.csv", ["trial", "status"]).rows:
        trial = folder / "trials" / row["trial"]
        if row["status"] == "done":
            found.runs.append(_read_run(trial))
        else:
            why = f"{row['status'].capitalize()} ({row['overrides']}). {row['cause']}"
            found.left_out.append({"run": str(trial), "why": why.strip()})
    if is_finished(folder) and not any(folder.samefile(each.folder) for each in found.winners):
        found.winners.append(_read_run(folder))


def _read_run(folder: Path) -> Run:
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Check the path.")
    if (folder / "stopped.json").exists():
        raise UserError(f"{folder} is a trial that failed or was pruned. Name its sweep, or leave it out.")
    if (folder / UNFINISHED).exists():
        raise UserError(f"{folder} is unfinished. Wait for it, or repeat its command to continue it.")
    with _intact(folder / "metrics.json"):
        metrics = json.loads((folder / "metrics.json").read_bytes()) if is_finished(folder) else {}
        if not metrics.get("kind") or metrics.get("method") not in SCORED_ON:
            raise UserError(f"{folder} is not a run or a sweep. Give the --out of train, cv or evaluate.")
    run = Run(folder, metrics, {}, {}, [])
    with _intact(path := folder / "config.yaml"):
        if path.exists():
            run.config = yaml.safe_load(path.read_bytes())
            if missing := {"seed", "model", "provenance"} - run.config.keys():
                raise KeyError(min(missing))
    with _intact(path := folder / "history.csv"):
        run.history = [
            {key: float(row[key] or "nan") for key in ("round", "epoch", "val_loss", "val_score", "kept")}
            for row in (read_table(path, ["round"]).rows if path.exists() else [])
            if row["model"] == "model" and row["round"] != "refit"
        ]
    with _intact(path := folder / "predictions.csv"):
        run.rows = {row["image"]: row for row in read_table(path, ["image", "unit"]).rows}
        card = run.scorecard(list(run.rows))
        for key in filter(None, [next(iter(card.measures)), card.tie_breaker]):
            measure, stored = card.measures[key], run.stored(key)["value"]
            if stored is not None and not math.isclose(
                measure.replicates[0], stored, rel_tol=ROUNDED, abs_tol=ROUNDED
            ):
                raise ValueError(f"its {measure.title} is not that of metrics.json")
    return run


@contextmanager
def _intact(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} is damaged or was edited ({error!r}). Restore the run's files, or repeat the run."
        ) from None
