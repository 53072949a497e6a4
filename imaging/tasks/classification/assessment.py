"""Scores a classifier's results, and lays out their report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from imaging.data.images import to_grey
from imaging.evaluation.classification import level_metrics
from imaging.evaluation.intervals import Bootstrap, Estimate
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import Gallery, Grid, Section, with_interval
from imaging.parallel import thread_map
from imaging.tasks.classification.decode import Classification
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.report import PER_CLASS, level_section
from imaging.tasks.classification.targets import Labels
from imaging.tasks.protocols import Assessment, Report, Results

WORST_SHOWN = 18
SUSPECT_BELOW = 0.1


class ClassificationReport(Report):
    """Metrics at both levels, and the worst cases."""

    score_name = "Accuracy"

    @property
    def classes(self) -> Hierarchy:
        return self.spec.output

    def facts(self) -> dict[str, str]:
        members = self.classes.members.items()
        return {
            "Classes": "; ".join(
                name if fine == [name] else f"{name} ({', '.join(fine)})" for name, fine in members
            )
        }

    def assess(self, targets: Labels, results: Results, units: np.ndarray) -> Assessment:
        classes, labels = self.classes, [targets.labels[index] for index in results]
        fine = np.array([[result.probabilities[name] for name in classes] for result in results.values()])
        allowed = classes.allowed(labels)
        coarse, coarse_truth = fine @ classes.membership, (allowed @ classes.membership).argmax(1)
        exact = allowed.sum(1) == 1  # the others have only a coarse label
        levels = {"coarse": (coarse_truth, coarse, classes.coarse, units)}
        if exact.any() and not classes.is_flat:
            levels["fine"] = (allowed[exact].argmax(1), fine[exact], classes.fine, units[exact])
        metrics: dict[str, Any] = {"positive": classes.positive}
        headline, sections = [], []
        for level, (truth, probabilities, names, level_units) in levels.items():
            scores = metrics[level] = level_metrics(truth, probabilities, names, level_units, classes.ordinal)
            title = f"{len(names)}-class"
            sections.append(level_section(f"{title} results", scores, truth, probabilities))
            headline.append((f"{title} accuracy", _share(scores["accuracy"])))
            if level == "coarse" and classes.positive:
                scores |= {key: scores["per_class"][classes.positive][key] for key in PER_CLASS}
                headline += [
                    (f"{name} for {classes.positive}", _share(scores[key])) for key, name in PER_CLASS.items()
                ]
            else:
                headline.append((f"{title} macro AUC", with_interval(scores["macro_auc"])))
                if classes.ordinal:
                    headline.append((f"{title} weighted kappa", with_interval(scores["weighted_kappa"])))
        if (critical := np.array(labels) == classes.critical).any():
            metrics["critical_missed"] = Bootstrap(units).proportion(
                coarse.argmax(1) != coarse_truth, critical
            )
            others = " or ".join(
                name for name, members in classes.members.items() if classes.critical not in members
            )
            headline.append((f"Class {classes.critical} called {others}", _share(metrics["critical_missed"])))
        p_label = (fine * allowed).sum(1)
        right = allowed[range(len(fine)), fine.argmax(1)] == 1
        suspect = ~right & (p_label < SUSPECT_BELOW)
        sections.append(self._worst_cases(results, labels, p_label, ~right, suspect))

        def share(hits: np.ndarray, among: Any = True) -> Callable[[np.ndarray], Estimate]:
            return lambda chosen: Bootstrap(units[chosen]).proportion(hits[chosen], (among & chosen)[chosen])

        coarse_right = coarse.argmax(1) == coarse_truth
        measures = {f"{len(classes.coarse)}-class accuracy": share(coarse_right)}
        if "fine" in levels:
            measures[f"{len(classes.fine)}-class accuracy"] = share(right, exact)
        if classes.positive:
            positive = coarse_truth == classes.coarse.index(classes.positive)
            called = coarse.argmax(1) == classes.coarse.index(classes.positive)
            measures |= {"Sensitivity": share(called, positive), "Specificity": share(~called, ~positive)}
        columns = [
            {"true_class": label, "true_class_p": p, "suspect_label": "yes" if doubt else ""}
            for label, p, doubt in zip(labels, p_label, suspect, strict=True)
        ]
        return Assessment(metrics, headline, sections, columns, measures)

    def _worst_cases(
        self, results: Results, labels: list[str], p_label: np.ndarray, wrong: np.ndarray, suspect: np.ndarray
    ) -> Section:
        indices, pictures = list(results), []
        for place in sorted(np.flatnonzero(wrong), key=p_label.__getitem__)[:WORST_SHOWN]:
            label = f"label {labels[place]} (p {p_label[place]:.2f})"
            pictures.append(
                self._picture(
                    indices[place],
                    results[indices[place]],
                    label + (", suspect\n" if suspect[place] else "\n"),
                )
            )
        note = (
            "The wrong calls that gave their label the least probability, as the network saw them. "
            f"predictions.csv marks the {suspect.sum()} under {SUSPECT_BELOW} as suspect. "
            "Have them graded again, blind. Changing labels to agree with the model inflates its scores."
        )
        parts: list[Any] = [note, Gallery(pictures)] if pictures else ["No call was wrong."]
        return Section("Worst cases, and labels that look wrong", parts)

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        counts = [
            [level.capitalize(), name, sum(getattr(result, level) == name for result in results.values())]
            for level in ["coarse", "fine"][: 2 - self.classes.is_flat]
            for name in getattr(self.classes, level)
            if level == "coarse" or name not in self.classes.merged.values()
        ]
        note = "Each image is shown as the network saw it. Check that the embryo fills the picture."
        pictures = list(thread_map(lambda index: self._picture(index, results[index]), shown))
        return [
            Section("Calls", [Grid(["Level", "Class", "Images"], counts)]),
            Section("Images", [note, Gallery(pictures)]),
        ]

    def _picture(self, index: int, result: Classification, label: str = "") -> tuple[np.ndarray, str]:
        sample = self.samples[index]
        pixels = crop_resize(sample.read(), Window(*result.box), 224)
        pixels = pixels if self.spec.preprocessing.colour else to_grey(pixels)
        return pixels, f"{sample.path.name}\n{label}called {result}\n{'; '.join(result.flags)}"


def _share(estimate: dict[str, float]) -> str:
    return with_interval(estimate) + (
        f", {estimate['count']} of {estimate['total']}" if "count" in estimate else ""
    )
