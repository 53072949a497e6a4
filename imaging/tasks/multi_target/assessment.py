"""Scores each target as a classifier of its own, and joins the reports."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.evaluation.intervals import UNIT, Estimate, Jackknife
from imaging.evaluation.report import Section
from imaging.tasks.classification.assessment import ClassificationReport
from imaging.tasks.classification.methods import class_list, classifier_methods
from imaging.tasks.image_level.protocols import NO_EMBRYO
from imaging.tasks.multi_target.classes import target_column, target_specs
from imaging.tasks.multi_target.metrics import correctness, flatten, mean_accuracy
from imaging.tasks.multi_target.targets import LabelsByTarget
from imaging.tasks.protocols import Assessment, Report, Results, TaskMethods

SUBGROUP_MEASURES = ("class accuracy", "majority baseline", "AUC")  # all would make the tables too wide


class MultiTargetReport(Report):
    """A classifier's metrics and sections for each target, on the images that have its label."""

    score_name = "Accuracy"

    @cached_property
    def parts(self) -> dict[str, ClassificationReport]:
        """Each target's own report."""
        specs = target_specs(self.spec)
        return {name: ClassificationReport(each, self.samples, self.folder) for name, each in specs.items()}

    def named(self, name: str, text: str) -> str:
        """Return the text with a target's name before it."""
        return f"{self.spec.output.title(name)}: {text}"

    def facts(self) -> dict[str, str]:
        return {
            self.named(name, key.lower()): text
            for name, part in self.parts.items()
            for key, text in part.facts().items()
        }

    def methods(self, targets: LabelsByTarget | None, settings: Settings | None) -> TaskMethods:
        title, (first, part) = self.spec.output.title, next(iter(self.parts.items()))
        alike = classifier_methods(part.classes, None, targets.parts[first] if targets else None, settings)
        classes = "; ".join(
            f"for {title(name)}, {class_list(each.classes)}" for name, each in self.parts.items()
        )
        balanced = ", relative to its prevalence" * part.classes.balance
        return replace(
            alike,
            loss=f"the sum, over the targets that had a label, of {alike.loss}",
            output=f"The model gave probabilities for each target's classes: {classes}. For each, the "
            f"class with the highest probability{balanced} was predicted.",
            measures=f"{alike.measures} Each target was scored on the images that had its label.",
        )

    def limits(self) -> list[str]:
        return [self.named(name, line) for name, part in self.parts.items() for line in part.limits()]

    def assess(
        self, targets: LabelsByTarget, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        whole = Assessment({"targets": {}, "ranked_target": self.spec.output.ranked}, [])
        whole.scores, right = [{} for _ in results], []
        for name, part in targets.parts.items():
            labels = [part.labels[index] for index in results]
            calls = [result.targets[name].fine for result in results.values()]
            for row, label in zip(whole.scores, labels, strict=True):
                row |= {
                    target_column(name, key): "" for key in ("true_class", "true_class_p", "suspect_label")
                }
                row[target_column(name, "true_class")] = label
            whole.metrics["targets"][name] = {"hierarchy": part.classes.members}
            if any(labels):
                right.append(correctness(labels, calls, part.classes.members))
            self._add_target(whole, name, targets, results, groups, folds)
        if not right:
            raise UserError("None of these images has a label, so there is nothing to score.")
        jackknife = Jackknife(groups, folds)
        whole.metrics["mean_accuracy"] = jackknife.estimate(mean_accuracy(jackknife, right), UNIT)
        return whole

    def headline(self, name: str, part: Assessment) -> list[tuple[str, str]]:
        """Return a target's rows of the summary."""
        return part.headline

    def _add_target(
        self,
        whole: Assessment,
        name: str,
        targets: LabelsByTarget,
        results: Results,
        groups: np.ndarray,
        folds: np.ndarray | None,
    ) -> None:
        labels = targets.parts[name]
        own = {
            index: result.targets[name]
            for index, result in results.items()
            if labels.labels[index] and (result.targets[name].fine or NO_EMBRYO in result.flags)
        }
        if not own:
            whole.notes.append(
                self.named(name, "no image has both a label and a prediction, so it is not scored.")
            )
            return
        scored = np.isin(list(results), list(own))
        part = self.parts[name].assess(labels, own, groups[scored], None if folds is None else folds[scored])
        whole.metrics["targets"][name] = flatten(part.metrics)
        whole.headline += [(self.named(name, title), text) for title, text in self.headline(name, part)]
        whole.sections += [Section(self.named(name, each.title), each.parts) for each in part.sections]
        whole.notes += [self.named(name, note) for note in part.notes]
        whole.measures |= {
            self.named(name, title): _among(scored, measure)
            for title, measure in part.measures.items()
            if title.endswith(SUBGROUP_MEASURES)
        }
        for place, row in zip(np.flatnonzero(scored), part.scores, strict=True):
            whole.scores[place] |= {target_column(name, key): cell for key, cell in row.items()}

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        counts: list[Any] = []
        for name, part in self.parts.items():
            counts += [
                self.spec.output.title(name),
                part.counts([each.targets[name] for each in results.values()]),
            ]
        return [Section("Predicted classes", counts), next(iter(self.parts.values())).gallery(results, shown)]


def _among(scored: np.ndarray, measure: Callable[[np.ndarray], Estimate]) -> Callable[[np.ndarray], Estimate]:
    """Return the measure for masks of all images, given that for masks of the `scored` ones."""
    return lambda chosen: measure(chosen[scored])
