"""Scores the joined grade and each of its parts."""

from collections import Counter
from typing import Any

import numpy as np

from imaging.config.settings import Settings
from imaging.evaluation.intervals import Jackknife, no_interval
from imaging.evaluation.report import Grid, Section, number, with_count, with_interval
from imaging.tasks.classification.graders import graders_headline
from imaging.tasks.classification.report import chance_verdict
from imaging.tasks.gardner.grades import EARLY, Grade
from imaging.tasks.gardner.kromp import add_benchmark
from imaging.tasks.image_level.protocols import NO_EMBRYO
from imaging.tasks.multi_target.assessment import MultiTargetReport
from imaging.tasks.multi_target.metrics import flatten
from imaging.tasks.protocols import Assessment, Results, TaskMethods

UNDEFINED = (
    "ICM and TE are undefined at expansion 1 and 2. They are scored where neither the label nor the "
    "prediction is that early. Weighted kappa is quadratic, and is 0 for a model that guesses."
)


class GardnerReport(MultiTargetReport):
    """Accuracy, within-one accuracy and weighted kappa for each part, beside their baselines."""

    def assess(
        self, targets: Any, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        whole, jackknife = super().assess(targets, results, groups, folds), Jackknife(groups, folds)
        truth: list[Grade] = [targets.grades[index] for index in results]
        found: list[Grade] = [result.grade for result in results.values()]
        whole.scores = [
            {"true_grade": str(grade)} | row for grade, row in zip(truth, whole.scores, strict=True)
        ]
        whole.metrics["ranked_target"] = "grade"
        whole.notes.insert(0, UNDEFINED)
        _add_joined(whole, truth, found, jackknife)
        for part in ("icm", "te"):
            labels, calls = (np.array([getattr(grade, part) for grade in each]) for each in (truth, found))
            strict = jackknife.proportion(labels == calls, labels != "")
            early = int(((labels != "") & [grade.expansion in EARLY for grade in found]).sum())
            whole.metrics["targets"][part] |= {
                "predicted_early": early,
                "accuracy_with_early_as_wrong": strict,
            }
            if early:
                title = f"accuracy, with the {early} predicted as early counted wrong"
                own = [
                    k
                    for k, (name, _) in enumerate(whole.headline, 1)
                    if name.startswith(self.named(part, ""))
                ]
                place = max(own, default=len(whole.headline))
                whole.headline.insert(place, (self.named(part, title), with_count(strict)))
        if missing := found.count(Grade()):
            whole.headline.append(
                (NO_EMBRYO.capitalize(), f"{missing} of {len(found)}, which count as wrong")
            )
        add_benchmark(whole, [self.samples[index] for index in results], truth, found, groups)
        return whole

    def methods(self, targets: Any, settings: Settings | None) -> TaskMethods:
        methods = super().methods(targets, settings)
        methods.reference = f"Labels were Gardner grades (Gardner and Schoolcraft, 1999). {methods.reference}"
        methods.measures += (
            " The inner cell mass (ICM) and trophectoderm (TE) were scored where neither the label nor the "
            "prediction had an expansion under 3. Agreement within one grade and the accuracy of the whole "
            "grade were also given."
        )
        return methods

    def headline(self, name: str, part: Assessment) -> list[tuple[str, str]]:
        metrics = flatten(part.metrics)
        present = [each for each, scores in metrics["per_class"].items() if scores["n"]]
        if len(present) < 2:
            return [(f"recognised as {present[0]} (the only class present)", with_count(metrics["accuracy"]))]
        rows = [("result", verdict)] if (verdict := chance_verdict(metrics)) else []
        rows += [
            ("accuracy", _beside(metrics["accuracy"], metrics["majority_baseline"])),
            ("within one", _beside(metrics["within_one"], metrics["within_one_baseline"])),
            ("weighted kappa", with_interval(metrics["weighted_kappa"])),
        ]
        if observers := metrics.get("observers"):
            rows += [(title.lower(), text) for title, text in graders_headline(observers)]
        return rows

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        counts = Counter(str(result.grade) or "none" for result in results.values())
        grades = Section("Predicted grades", [Grid(["Grade", "Images"], sorted(counts.items()))])
        return [grades, *super().overview(results, shown)]


def _add_joined(whole: Assessment, truth: list[Grade], found: list[Grade], jackknife: Jackknife) -> None:
    complete = np.array([all(grade) or grade.expansion in EARLY for grade in truth])
    if not (counts := Counter(grade for grade, known in zip(truth, complete, strict=True) if known)):
        return
    right = np.array([a == b for a, b in zip(truth, found, strict=True)])
    accuracy, baseline = (
        jackknife.proportion(right, complete),
        no_interval(max(counts.values()) / counts.total()),
    )
    whole.metrics["grade"] = {"n": counts.total(), "accuracy": accuracy, "majority_baseline": baseline}
    whole.headline.insert(0, ("Whole grade: accuracy", _beside(accuracy, baseline)))


def _beside(estimate: dict[str, float], baseline: dict[str, float]) -> str:
    return f"{with_count(estimate)}; baseline {number(baseline['value'])}"
