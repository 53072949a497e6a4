"""Classes at two levels, or at one."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.images import read_image, to_grey
from imaging.data.splits import Partition
from imaging.data.tables import column_key, parse_number
from imaging.errors import UserError, some
from imaging.evaluation.classification import level_metrics
from imaging.evaluation.intervals import Bootstrap, Estimate
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import Gallery, Grid, Section, counted, with_interval
from imaging.inference.results import Classification
from imaging.inference.spec import ModelSpec
from imaging.memo import Memo
from imaging.parallel import thread_map
from imaging.tasks.base import Assessment, Row, Task
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.classification.report import PER_CLASS, level_section

if TYPE_CHECKING:
    from imaging.training.learner import Learner

WORST_SHOWN = 18
SUSPECT_BELOW = 0.1


class ClassificationTask(Task):
    score_name = "Accuracy"
    loss_name = "log loss"
    difference_name = "the difference in a probability"

    @classmethod
    def for_training(cls, settings: Settings, dataset: Dataset) -> Self:
        _require_labels(dataset)
        classes = Hierarchy.of(
            settings.task, {sample["label"] or sample["grade"] for sample in dataset.samples}
        )
        labels, _ = classes.read_labels(dataset.samples)
        return cls(ModelSpec.of(settings, classes.learnable_from(set(labels))), dataset.samples)

    @staticmethod
    def draw(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        from imaging.data.synthetic import STAGES, draw_embryo

        embryo = draw_embryo(rng.choice(STAGES), rng, min(*shape, 512))
        margins = [(spare // 3, spare - spare // 3) for spare in np.subtract(shape, len(embryo))]
        return np.pad(embryo, [*margins, (0, 0)], "edge")

    @staticmethod
    def difference(first: Classification, second: Classification) -> float:
        return np.max([abs(p - second.probabilities[name]) for name, p in first.probabilities.items()])

    @property
    def classes(self) -> Hierarchy:
        assert self.spec.classes
        return self.spec.classes

    @cached_property
    def labels(self) -> list[str]:
        return self.classes.read_labels(self.samples)[0]

    def target_problems(self, dataset: Dataset) -> list[str]:
        _require_labels(dataset)
        return self.classes.read_labels(self.samples)[1]

    def read_target(self, index: int, pixels: np.ndarray) -> None:
        return None

    @cached_property
    def _cropper(self) -> Any:
        from imaging.transforms.locate import EmbryoCropper

        return EmbryoCropper(self.spec.preprocessing)

    def shrink(self, pixels: np.ndarray, target: None) -> tuple[np.ndarray, np.ndarray]:
        from imaging.transforms.geometry import as_images, as_pixels

        crops, boxes = self._cropper(as_images([pixels]))
        return as_pixels(crops[0]), boxes[0].numpy()

    def stratify_key(self, index: int, target: None) -> str:
        return self.labels[index]

    def conflict(self, index: int, other: int) -> bool:
        labels = [self.labels[index], self.labels[other]]
        return all(labels) and not self.classes.allowed(labels).all(0).any()

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        labels, problems = np.array(self.labels), []
        used = Counter(labels[np.concatenate([partitions[0].train, partitions[0].test])])
        needed = max(3, len(partitions) - 1)
        present = [name for name in self.classes.fine if used[name]]
        if len(present) < 2 and not used[""]:
            problems.append(f"Only one class has images ({some(present)}). A classifier needs at least two.")
        for name in present:
            unseen = [partition.name for partition in partitions if name not in labels[partition.train]]
            if used[name] < needed or unseen:
                cause = f"none is left to train {some(unseen)}" if unseen else f"this split needs {needed}"
                problems.append(
                    f"Class '{name}' is too rare: it has {counted(used[name], 'image')}, and {cause}. "
                    "Add images from other groups, merge it with another class, or use fewer folds."
                )
        return problems

    def describe(self, indices: np.ndarray) -> str:
        counts = Counter(self.labels[index] for index in indices)
        names = dict.fromkeys(self.classes.fine + [name for name in self.classes.coarse if counts[name]])
        return "; ".join(f"{counts[name]} of class {name}" for name in names)

    def notes(self) -> list[str]:
        notes = []
        if self.classes.merged:
            notes.append(f"Classes {some(self.classes.merged, 9)} are merged: they had only coarse labels.")
        if absent := [name for name in self.classes.fine if name not in self.labels]:
            notes.append(f"No image is labelled as class {some(absent, 9)}.")
        return notes

    def learner(self, settings: Settings, loaded: Sequence[Any], memo: Memo) -> "Learner":
        from imaging.tasks.classification.learner import FineTuner, HeadFitter

        if settings.model.frozen:
            return HeadFitter(settings, self.spec, loaded, self.labels, memo)
        return FineTuner(settings, self.spec, loaded, self.labels)

    def record(self, index: int, result: Classification | None, out: Path, rois: bool) -> Row:
        return self.calls(result) | {"box": result and " ".join(map(str, result.box))}

    def calls(self, result: Classification | None) -> Row:
        # Merged classes keep their columns, blank, so that scripts find them.
        merged, probabilities = self.classes.merged, result.probabilities if result else {}
        names = [
            *merged,
            *(name for name in self.classes.fine if name not in merged.values()),
            *self.classes.coarse,
        ]
        return {
            "fine": result.fine if result and result.fine not in merged.values() else None,
            "coarse": result and result.coarse,
            **{f"p_{name}": probabilities.get(name) for name in names},
        }

    def restore(self, index: int, cells: dict[str, str], source: Path, out: Path) -> Row:
        blank = self.record(index, None, out, False)
        return {
            key: parse_number(cells[column_key(key)]) if key[:2] == "p_" else cells[key] or None
            for key in blank
        }

    def loss(self, index: int, result: Classification) -> float:
        return -math.log(max(result.probabilities[self.labels[index]], 1e-15))

    def assess(self, rows: dict[int, Row], units: np.ndarray, out: Path) -> Assessment:
        classes, labels = self.classes, [self.labels[index] for index in rows]
        fine = np.array([[row[f"p_{name}"] for name in classes.fine] for row in rows.values()])
        allowed = classes.allowed(labels)
        coarse, coarse_truth = fine @ classes.membership, (allowed @ classes.membership).argmax(1)
        exact = allowed.sum(1) == 1  # the others have only a coarse label
        levels = {"coarse": (coarse_truth, coarse, classes.coarse, units)}
        if exact.any() and not classes.is_flat:
            levels["fine"] = (allowed[exact].argmax(1), fine[exact], classes.fine, units[exact])
        metrics: dict[str, Any] = {}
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
        sections.append(self._worst_cases(rows, p_label, ~right, suspect))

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
        self, rows: dict[int, Row], p_label: np.ndarray, wrong: np.ndarray, suspect: np.ndarray
    ) -> Section:
        indices, pictures = list(rows), []
        for place in sorted(np.flatnonzero(wrong), key=p_label.__getitem__)[:WORST_SHOWN]:
            label = f"label {self.labels[indices[place]]} (p {p_label[place]:.2f})"
            pictures.append(
                self._picture(indices[place], rows, label + (", suspect\n" if suspect[place] else "\n"))
            )
        note = (
            "The wrong calls that gave their label the least probability, as the network saw them. "
            f"predictions.csv marks the {suspect.sum()} under {SUSPECT_BELOW} as suspect. "
            "Have them graded again, blind. Changing labels to agree with the model inflates its scores."
        )
        parts: list[Any] = [note, Gallery(pictures)] if pictures else ["No call was wrong."]
        return Section("Worst cases, and labels that look wrong", parts)

    def overview(self, rows: dict[int, Row], shown: list[int], out: Path) -> list[Section]:
        counts = [
            [level.capitalize(), name, sum(row[level] == name for row in rows.values())]
            for level in ["coarse", "fine"][: 2 - self.classes.is_flat]
            for name in getattr(self.classes, level)
            if level == "coarse" or name not in self.classes.merged.values()
        ]
        note = "Each image is shown as the network saw it. Check that the embryo fills the picture."
        pictures = list(thread_map(lambda index: self._picture(index, rows), shown))
        return [
            Section("Calls", [Grid(["Level", "Class", "Images"], counts)]),
            Section("Images", [note, Gallery(pictures)]),
        ]

    def _picture(self, index: int, rows: dict[int, Row], label: str = "") -> tuple[np.ndarray, str]:
        sample, row = self.samples[index], rows[index]
        names = dict.fromkeys(filter(None, [row["fine"], row["coarse"]]))
        calls = (f"{name} (p {row['p_' + name]:.2f})" for name in names)
        pixels = crop_resize(read_image(sample.path), Window(*map(int, row["box"].split())), 224)
        pixels = pixels if self.spec.preprocessing.colour else to_grey(pixels)
        return pixels, f"{sample.path.name}\n{label}called {', '.join(calls)}\n{row['flag']}"


def _require_labels(dataset: Dataset) -> None:
    if not dataset.has("label", "grade"):
        has_masks = any(sample.masks for sample in dataset.samples)
        mend = "It has masks: use task=cumulus, or a segmenter." if has_masks else "Add one."
        raise UserError(f"{dataset.source} has no 'label' or 'grade' column. {mend}")


def _share(estimate: dict[str, float]) -> str:
    return with_interval(estimate) + (
        f", {estimate['count']} of {estimate['total']}" if "count" in estimate else ""
    )
