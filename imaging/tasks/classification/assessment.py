"""Scores a classifier's results, and lays out their report."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from imaging.config.settings import Settings
from imaging.data.images import to_grey
from imaging.errors import UserError, some
from imaging.evaluation.classification import NO_CLASS, level_metrics, subgroup_measures
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import Gallery, Grid, Section, number, with_count
from imaging.parallel import thread_map
from imaging.tasks.classification.decode import Classification
from imaging.tasks.classification.graders import beside_graders, graders_headline, graders_section
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.methods import classifier_methods
from imaging.tasks.classification.metrics import class_numbers, varies
from imaging.tasks.classification.report import (
    PER_CLASS,
    chance_verdict,
    level_headline,
    level_section,
    overlooked_classes,
)
from imaging.tasks.classification.targets import Labels, unseen_notes
from imaging.tasks.image_level.protocols import NO_EMBRYO
from imaging.tasks.protocols import Assessment, Report, Results, TaskMethods

WORST_SHOWN = 18
SUSPECT_BELOW = 0.1
REGRADE = "Have them graded again, blind."
RECHECK = "Check them against their source, but a label can be unlikely and still true."


class Level(NamedTuple):
    """The predictions at one level of classes."""

    names: list[str]
    truth: np.ndarray  # (images,) class numbers; `NO_CLASS` for an image with only a coarse label
    probabilities: np.ndarray  # (images, classes)
    predicted: np.ndarray  # (images,) class numbers; `NO_CLASS` for an image without a prediction


def scored_levels(classes: Hierarchy, labels: list[str], results: list[Classification]) -> dict[str, Level]:
    """Return the levels that the model predicts and the labels can score.

    A class that neither the training images nor the labels have is left out, unless it lies between ordered
    classes that they have.
    """

    fine = np.array([classes.in_order(result.probabilities) for result in results])

    def level(key: str, seen: list[str], probabilities: np.ndarray, members: dict) -> Level:
        names, calls = getattr(classes, key), [getattr(result, key) for result in results]
        kept = sorted({*map(names.index, seen), *class_numbers(labels, names, members)} - {NO_CLASS})
        kept = list(range(kept[0], kept[-1] + 1)) if classes.ordinal else kept
        names = [names[k] for k in kept]
        truth, predicted = class_numbers(labels, names, members), class_numbers(calls, names, {})
        return Level(names, truth, probabilities[:, kept], predicted)

    levels = {}
    if classes.predicted_coarse:
        coarse = fine @ classes.membership
        levels["coarse"] = level("coarse", classes.predicted_coarse, coarse, classes.members)
    finer = level("fine", classes.seen, fine, {})
    repeats = any(len(each.names) == len(finer.names) for each in levels.values())
    if (finer.truth != NO_CLASS).any() and not repeats:
        levels["fine"] = finer
    return levels


def decision_rule(classes: Hierarchy) -> str:
    """Return how a class is predicted from the probabilities, or "" if it is simply the likeliest."""
    rules = []
    if classes.wanted:
        rules.append(
            f"{classes.positive} is predicted from a threshold, set on validation images for a "
            f"{classes.wanted[0]} of {classes.wanted[1]:g}"
        )
    if classes.balance:
        rules.append("each probability is divided by its class's prior, and the highest is predicted")
    return "; ".join(rules)


class ClassificationReport(Report):
    """Metrics at both levels, and the worst cases."""

    score_name = "Accuracy"

    @property
    def classes(self) -> Hierarchy:
        return self.spec.output

    def facts(self) -> dict[str, str]:
        classes = self.classes
        facts = {
            "Classes": "; ".join(
                name if fine == [name] else f"{name} ({', '.join(fine)})"
                for name, fine in classes.members.items()
            ),
            "Meaning of the classes": "; ".join(f"{name}: {text}" for name, text in classes.meanings.items()),
            "Decision rule": decision_rule(classes),
        }
        return {name: text for name, text in facts.items() if text}

    def methods(self, targets: Labels | None, settings: Settings | None) -> TaskMethods:
        return classifier_methods(self.classes, self.spec.calibration.get("temperature"), targets, settings)

    def limits(self) -> list[str]:
        return unseen_notes(self.classes)

    def assess(
        self, targets: Labels, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        classes, labels = self.classes, [targets.labels[index] for index in results]
        fine = np.array([classes.in_order(result.probabilities) for result in results.values()])
        if not (levels := scored_levels(classes, labels, list(results.values()))):
            raise UserError(
                " ".join(["These images have only coarse labels.", *self.limits(), "Give them fine labels."])
            )
        assessment = Assessment({"positive": classes.positive, "hierarchy": classes.members}, [])
        for key, level in levels.items():
            self._add_level(assessment, key, level, groups, folds)
        finest = list(levels)[-1]
        self._add_decision_rule(assessment, results, assessment.metrics[finest])
        self._add_graders(assessment, targets, list(results), levels[finest], groups, folds)
        if "coarse" in levels and (critical := np.array(labels) == classes.critical).any():
            names, truth, _, predicted = levels["coarse"]
            missed = Jackknife(groups, folds).proportion(predicted != truth, critical)
            assessment.metrics["critical_missed"] = missed
            title = f"Class {classes.critical} not predicted as {names[truth[critical][0]]}"
            assessment.headline.append((title, with_count(missed)))
        predicted = class_numbers([result.fine or "" for result in results.values()], classes.fine, {})
        allowed = classes.allowed(labels)
        if missing := int((predicted == NO_CLASS).sum()):
            assessment.headline.append(
                (NO_EMBRYO.capitalize(), f"{missing} of {len(labels)}, which count as wrong")
            )
        # A label that the model could never have predicted is no more suspect for that.
        judged = (predicted != NO_CLASS) & allowed[:, np.isin(classes.fine, classes.seen)].any(1)
        p_label = np.where(judged, (fine * allowed).sum(1), np.nan)
        wrong = ~judged | (allowed[range(len(fine)), predicted] == 0)
        # A model that guesses would cast doubt on every label of a rare class.
        trusted = not all(
            varies(levels[key].truth) and chance_verdict(assessment.metrics[key]) for key in levels
        )
        suspect = wrong & (p_label < SUSPECT_BELOW) & trusted
        advice = REGRADE if targets.are_grades else RECHECK
        assessment.sections.append(self._worst_cases(results, labels, p_label, wrong, suspect, advice))
        assessment.scores = [
            {
                "true_class": label,
                "true_class_p": None if np.isnan(p) else p,
                "suspect_label": "yes" if doubt else "",
            }
            for label, p, doubt in zip(labels, p_label, suspect, strict=True)
        ]
        return assessment

    def _add_level(
        self, assessment: Assessment, key: str, level: Level, groups: np.ndarray, folds: np.ndarray | None
    ) -> None:
        classes, title, scored = self.classes, f"{len(level.names)}-class", level.truth != NO_CLASS
        truth, probabilities = level.truth[scored], level.probabilities[scored]
        own_folds = None if folds is None else folds[scored]
        metrics = level_metrics(
            truth,
            probabilities,
            level.names,
            groups[scored],
            classes.ordinal,
            own_folds,
            level.predicted[scored],
        )
        positive = classes.positive if key == "coarse" and classes.positive in level.names else None
        if positive:
            metrics |= {name: metrics["per_class"][positive][name] for name in PER_CLASS}
        assessment.metrics[key] = metrics
        assessment.headline += level_headline(title, metrics, positive)
        if varies(truth):
            assessment.sections.append(
                level_section(
                    f"{title} results", metrics, truth, probabilities, groups[scored], classes.meanings
                )
            )
            place = level.names.index(positive) if positive else None
            assessment.measures |= subgroup_measures(
                title, level.truth, level.probabilities, groups, folds, place, level.predicted
            )

    def _add_decision_rule(self, assessment: Assessment, results: Results, finest: dict[str, Any]) -> None:
        classes = self.classes
        if rule := decision_rule(classes):
            assessment.metrics["decision_rule"] = rule
        if thresholds := sorted({each.threshold for each in results.values()} - {None}):
            assessment.metrics["thresholds"] = thresholds
            span = " to ".join(dict.fromkeys(number(each) for each in (thresholds[0], thresholds[-1])))
            title = "Threshold for a {} of {:g}".format(*classes.wanted or ())
            assessment.headline.append((title, f"p of {classes.positive} from {span}"))
        if not rule and (overlooked := overlooked_classes(finest)):
            assessment.notes.append(
                f"The model finds only {some(overlooked, 3)}. If rare classes matter as much as common ones, "
                "train with task.balance=true: it finds more of them, at some cost in accuracy."
            )

    def _add_graders(
        self,
        assessment: Assessment,
        targets: Labels,
        indices: list[int],
        level: Level,
        groups: np.ndarray,
        folds: np.ndarray | None,
    ) -> None:
        classes = self.classes
        # All classes of the level, since a grader may have given one that no majority has.
        names = classes.fine if set(level.names) <= set(classes.fine) else classes.coarse
        votes = {
            grader: class_numbers([labels[index] for index in indices], names, classes.members)
            for grader, labels in targets.votes.items()
        }
        predicted = np.r_[class_numbers(level.names, names, {}), NO_CLASS][level.predicted]
        if metrics := beside_graders(votes, predicted, classes.ordinal, groups, folds):
            assessment.metrics["observers"] = metrics
            assessment.headline += graders_headline(metrics)
            assessment.sections.append(graders_section(metrics))

    def _worst_cases(
        self,
        results: Results,
        labels: list[str],
        p_label: np.ndarray,
        wrong: np.ndarray,
        suspect: np.ndarray,
        advice: str,
    ) -> Section:
        indices, pictures = list(results), []
        for place in sorted(np.flatnonzero(wrong), key=np.nan_to_num(p_label).__getitem__)[:WORST_SHOWN]:
            label = f"label {labels[place]}" + f" (p {p_label[place]:.2f})" * bool(
                np.isfinite(p_label[place])
            )
            label += ", suspect\n" if suspect[place] else "\n"
            pictures.append(self._picture(indices[place], results[indices[place]], label))
        note = "The wrong predictions that gave their label the least probability, as the network saw them."
        if suspect.any():
            note += (
                f" predictions.csv marks the {suspect.sum()} under {SUSPECT_BELOW} as suspect. "
                f"{advice} Changing labels to agree with the model inflates its scores."
            )
        parts: list[Any] = [note, Gallery(pictures)] if pictures else ["No prediction was wrong."]
        return Section("Worst cases" + ", and labels to check" * bool(suspect.any()), parts)

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        return [
            Section("Predicted classes", [self.counts(list(results.values()))]),
            self.gallery(results, shown),
        ]

    def counts(self, results: list[Classification]) -> Grid:
        """Return a table of how often each class was predicted."""
        classes, rows = self.classes, []
        levels = {
            "coarse": classes.predicted_coarse,
            "fine": [name for name in classes.seen if name not in classes.coarse],
        }
        for level, names in levels.items():
            counts = Counter(getattr(result, level) for result in results)
            rows += [
                [level.capitalize(), name, counts[name], classes.meanings.get(name, "")] for name in names
            ]
        header, first = ["Level", "Class", "Images", "Meaning" if classes.meanings else ""], classes.is_flat
        return Grid(header[first:], [row[first:] for row in rows])

    def gallery(self, results: Results, shown: list[int]) -> Section:
        """Return pictures of the images that are `shown`, with their predictions."""
        note = "Each image is shown as the network saw it. Check that the embryo fills the picture."
        pictures = list(thread_map(lambda index: self._picture(index, results[index]), shown))
        return Section(
            "Images", [note, Gallery(pictures, flagged=[bool(results[each].flags) for each in shown])]
        )

    def _picture(self, index: int, result: Classification, label: str = "") -> tuple[np.ndarray, str]:
        sample = self.samples[index]
        pixels = crop_resize(sample.read(), Window(*result.box), 224)
        pixels = pixels if self.spec.preprocessing.colour else to_grey(pixels)
        prediction = result if NO_EMBRYO in result.flags else f"predicted {result}"
        return pixels, f"{self.names[index]}\n{label}{prediction}\n{'; '.join(result.flags)}"
