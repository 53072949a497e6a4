"""Puts each patient's embryos in order, for ranking.csv and the report."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from imaging.data.cohorts import Cohorts
from imaging.data.folders import natural_order
from imaging.data.tables import column_key, write_rows
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.ranking import best_embryos, ranking_metrics
from imaging.evaluation.report import Gallery, Grid, Section, counted, number, with_interval
from imaging.parallel import thread_map
from imaging.runs.results import Predictions
from imaging.tasks.image_level.protocols import SEVERAL
from imaging.tasks.protocols import Assessment, Order, Targets

COLUMNS = ["group", "image", "score", "rank", "near_tie", "embryo", "images", "object", "flag"]
TITLE = "Each patient's embryos in order"
PICTURES, PICTURE_SIDE = 48, 130
LISTED = 1000  # embryos


@dataclass
class Entry:
    """One embryo of a patient's ranking."""

    indices: list[int]  # of its images that have a prediction, the one nearest to its score first
    score: float
    result: Any  # of that first image
    flags: list[str]
    number: int | None = None  # in a frame that holds several
    rank: int = 1
    near_tie: bool = False  # with the embryo before or after it


class Ranking:
    """`patients` has each patient's embryos, highest score first. Those without a score are left out.

    Args:
        predictions: The results to rank.
        cohorts: From `find_cohorts`.
    """

    def __init__(self, predictions: Predictions, cohorts: Cohorts | None) -> None:
        self.predictions, self.cohorts = predictions, cohorts or Cohorts("")
        self.order = predictions.decoder.order() if cohorts else ""
        self.patients: dict[str, list[Entry]] = {}
        self.truth: dict[str, np.ndarray] = {}  # (embryos, 2), NaN where unknown
        if isinstance(self.order, Order):
            for patient in sorted(self.cohorts.embryos, key=natural_order):
                if embryos := [
                    each for images in self.cohorts.embryos[patient] for each in self._embryos(images)
                ]:
                    self.patients[patient] = embryos
            gap = self.order.near_tie
            results = [each.result for embryos in self.patients.values() for each in embryos]
            self.near_tie = float(np.median([*map(gap, results)] or [0])) if callable(gap) else gap
            self.patients = {name: _ranked(each, self.near_tie) for name, each in self.patients.items()}

    def _embryos(self, images: list[int]) -> list[Entry]:
        """Return the embryo that these images show, or each embryo of a frame that holds several."""
        results, score = self.predictions.results, self.predictions.decoder.score
        images = [index for index in images if index in results]
        several = [index for index in images if SEVERAL in results[index].flags]
        if several and len(images) == 1:
            return [
                Entry(images, value, each.result, each.flags, at)
                for at, each in enumerate(getattr(results[images[0]], "objects", ()), 1)
                if (value := score(each.result)) is not None
            ]
        scores = {i: value for i in images if i not in several and (value := score(results[i])) is not None}
        if not scores:
            return []
        mean = float(np.mean(list(scores.values())))
        indices = sorted(scores, key=lambda index: abs(scores[index] - mean))
        flags = dict.fromkeys(flag for index in indices for flag in results[index].flags)
        return [Entry(indices, mean, results[indices[0]], list(flags))]

    def write(self) -> None:
        """Write ranking.csv, if any embryo is ranked."""
        rows = []
        for patient, embryos in self.patients.items():
            for each in embryos:
                sample = self.predictions.samples[each.indices[0]]
                cells = [patient, sample.name, each.score, each.rank, "yes" * each.near_tie]
                embryo = sample[column_key(self.cohorts.embryo_column)]
                rows.append([*cells, embryo, len(each.indices), each.number, "; ".join(each.flags)])
        if rows:
            write_rows(self.predictions.folder / "ranking.csv", COLUMNS, rows)

    def assess(
        self, assessment: Assessment, targets: Targets, groups: np.ndarray, folds: np.ndarray | None
    ) -> None:
        """Add the order's metrics and headline. `groups` and `folds` have an entry for each sample."""
        if all(len(embryos) < 2 for embryos in self.patients.values()):
            return
        pairs, firsts = [], [embryos[0].indices[0] for embryos in self.patients.values()]
        for patient, embryos in self.patients.items():
            truth = self.truth[patient] = np.array([_truth(each, targets) for each in embryos])
            known = np.isfinite(truth[:, 0])
            pairs.append((np.array([each.score for each in embryos])[known], truth[known]))
        metrics = ranking_metrics(pairs, groups[firsts], None if folds is None else folds[firsts])
        assessment.metrics["ranking"] = metrics | {"column": self.cohorts.column}
        if metrics["patients"]:
            among, chance = f"Within each {self.cohorts.column}", number(metrics["random_is_best"]["value"])
            assessment.headline += [
                (f"{among}: concordance", f"{with_interval(metrics['concordance'])}; at random 0.500"),
                (
                    f"{among}: top embryo is a best one",
                    f"{with_interval(metrics['top_is_best'])}; at random {chance}",
                ),
            ]

    def sections(self, names: list[str], metrics: dict[str, Any] | None = None) -> list[Section]:
        """Return the report's section, if any. `names` are the images' captions."""
        if not isinstance(self.order, Order):
            return [Section(TITLE, [f"Embryos are not ranked. {self.order}"])] if self.order else []
        column, choices = self.cohorts.column, {k: each for k, each in self.patients.items() if len(each) > 1}
        if not choices:
            why = f"No '{column}' has two embryos with a prediction. " * bool(self.cohorts.embryos)
            return [Section(TITLE, [f"There is nothing to put in order. {why}{self.cohorts.note}"])]
        text = (
            f"Within each '{column}', embryos are ranked by {self.order.by}, highest first. "
            f"≈ marks a near tie: a score within {self.near_tie:.2g} of the one before or after. "
            f"{self.cohorts.note}"
        )
        ranked = {index for embryos in self.patients.values() for each in embryos for index in each.indices}
        if left_out := len({*self.predictions.results, *self.predictions.unreadable} - ranked):
            text += f" Not ranked, for want of a prediction or a {column}: {counted(left_out, 'image')}."
        section = Section(TITLE, [text, *(_metrics_parts(metrics) if metrics else [])])
        rows: list[list[object]] = []
        room = PICTURES
        for patient, embryos in choices.items():
            entries = self._entries(patient, names)
            if not rows and len(embryos) <= room:
                room -= len(embryos)
                captions = [
                    f"{rank}  score {score}\n" + "\n".join(filter(None, rest))
                    for rank, score, *rest in entries
                ]
                pictures = list(zip(thread_map(self._picture, embryos), captions, strict=True))
                section.parts += [f"{column} {patient}", Gallery(pictures, PICTURE_SIDE)]
            else:
                rows += [["" if at else patient, *entry] for at, entry in enumerate(entries)]
        if rows:
            header = [column, "Rank", "Score", "Image", "Label" * bool(self.truth), "Flags"]
            section.parts += [
                Grid(header, rows[:LISTED]),
                *["ranking.csv has the rest."] * (len(rows) > LISTED),
            ]
        return [section]

    def _entries(self, patient: str, names: list[str]) -> list[list[str]]:
        """Return each embryo's rank, score, name, standing by the labels, and flags."""
        embryos, digits = self.patients[patient], max(0, 1 - int(np.log10(self.near_tie or 1)))
        truth = self.truth.get(patient, np.full((len(embryos), 2), np.nan))
        standing, known = np.full(len(embryos), "", object), np.isfinite(truth[:, 0])
        if known.any() and not (best := best_embryos(truth[known])).all():
            standing[known] = np.where(best, "a best one by its label", "")
        return [
            [
                f"#{each.rank}" + " ≈" * each.near_tie,
                number(each.score, digits + 1),
                names[each.indices[0]]
                + f", embryo {each.number}" * bool(each.number)
                + f" and {len(each.indices) - 1} more" * (len(each.indices) > 1),
                own,
                "; ".join(each.flags),
            ]
            for each, own in zip(embryos, standing, strict=True)
        ]

    def _picture(self, embryo: Entry) -> np.ndarray:
        pixels, box = self.predictions.samples[embryo.indices[0]].read(), getattr(embryo.result, "box", None)
        return crop_resize(pixels, Window(*box) if box else Window.frame(pixels.shape), PICTURE_SIDE)


def _ranked(embryos: list[Entry], near_tie: float) -> list[Entry]:
    """Return them highest first. Equal scores share a rank."""
    embryos = sorted(embryos, key=lambda each: -each.score)
    for rank, (before, each) in enumerate(pairwise(embryos), 2):
        each.rank = before.rank if each.score == before.score else rank
        if before.score - each.score <= near_tie:
            before.near_tie = each.near_tie = True
    return embryos


def _truth(embryo: Entry, targets: Targets) -> tuple[float, float]:
    """The range of its images' targets. A frame's one label does not describe each of several embryos."""
    known = [] if embryo.number else list(filter(None, map(targets.true_score, embryo.indices)))
    return (min(low for low, _ in known), max(high for _, high in known)) if known else (np.nan, np.nan)


def _metrics_parts(metrics: dict[str, Any]) -> list[Any]:
    if not metrics["patients"]:
        return ["The order cannot be scored: no patient has embryos whose labels differ."]
    titles = {
        "concordance": "Concordance: pairs in the right order (0.5 at random)",
        "top_is_best": "The top embryo is a best one",
        "random_is_best": "A random embryo is a best one",
        "top_minus_random": "Gain over a random choice",
    }
    header = [
        f"{counted(metrics['patients'], 'patient')} with embryos whose labels differ",
        "Value (95% interval)",
    ]
    clear = metrics["concordance"]["ci_low"] > 0.5
    rows = [[title, with_interval(metrics[key])] for key, title in titles.items()]
    return [Grid(header, rows), *["The order is not clearly better than a random one."] * (not clear)]
