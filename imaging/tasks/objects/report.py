"""Scores the objects that a model found, and lays out their report."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from imaging.config.settings import Settings
from imaging.evaluation.curves import GUIDE
from imaging.evaluation.intervals import Estimate
from imaging.evaluation.pictures import numbered_picture
from imaging.evaluation.report import Gallery, Section, new_figure, with_count, with_interval
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.tasks.objects.metrics import LEAST_IOU, Matches, match_objects, object_metrics
from imaging.tasks.objects.targets import ObjectMasks
from imaging.tasks.protocols import Assessment, Results, TaskMethods
from imaging.tasks.segmentation.assessment import FRAME_SIDE, SegmentationReport
from imaging.tasks.segmentation.decode import outline_of, read_object_mask
from imaging.tasks.segmentation.report import MODEL_COLOUR, TRUTH_COLOUR

WORST_SHOWN = 12
TITLES = {
    "f1": f"F1 at IoU {LEAST_IOU}",
    "precision": "Precision",
    "recall": "Recall",
    "matched_dice": "Dice of matched objects",
    "absolute_count_error": "Count error, absolute",
    "count_error": "Count error, signed",
}
METHOD = (
    f"A found and a marked object match, one to one, if their IoU is {LEAST_IOU} or more. Precision is the "
    "share of found objects that match, recall that of marked ones, and F1 their harmonic mean, all over "
    "the objects of all images. Count errors are in objects an image, found less marked."
)


class ObjectsReport(SegmentationReport):
    """Detection, counts and outlines."""

    def methods(self, targets: Any, settings: Settings | None) -> TaskMethods:
        measures = (
            "A found and a marked object matched, one to one, if their intersection over union was "
            f"{LEAST_IOU} or more. Performance was measured by precision, recall and F1 over all objects, "
            "the Dice coefficient (Dice, 1945) of matched objects, and the error of each image's count."
        )
        return replace(super().methods(targets, settings), reference="", measures=measures)

    def assess(
        self,
        targets: ObjectMasks,  # type: ignore[override]
        results: Results,
        groups: np.ndarray,
        folds: np.ndarray | None = None,
    ) -> Assessment:
        def score(index: int) -> Matches:
            labels = read_object_mask(self.folder / results[index].object_mask)
            return match_objects(labels, targets.instances(index, labels.shape))

        cases = dict(zip(results, progress("scoring", thread_map(score, results), len(results)), strict=True))
        rows = [case.columns() for case in cases.values()]
        scores = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
        metrics = object_metrics(scores, groups, folds)
        headline = [(title, with_interval(metrics[key])) for key, title in TITLES.items()]
        headline.append(("Images with the right count", with_count(metrics["count_right"])))

        def picture(index: int) -> tuple[np.ndarray, str]:
            pixels, case = self.samples[index].read(), cases[index]
            marked = list(map(outline_of, targets.instances(index, pixels.shape).objects))
            layers = [
                (marked, TRUTH_COLOUR),
                ([each.outline for each in results[index].objects], MODEL_COLOUR),
            ]
            caption = f"{self.names[index]}\n{case.true} marked, {case.found} found, {len(case.dice)} matched"
            return numbered_picture(pixels, layers, FRAME_SIDE), caption

        def among(key: str) -> Callable[[np.ndarray], Estimate]:
            return lambda chosen: object_metrics(
                {name: values[chosen] for name, values in scores.items()},
                groups[chosen],
                None if folds is None else folds[chosen],
            )[key]

        worst = sorted(cases, key=lambda index: cases[index].columns()["f1"])[:WORST_SHOWN]
        gallery = Gallery(list(thread_map(picture, worst)), FRAME_SIDE)
        legend = "Red: the model, with the numbers of objects.csv. Blue: the marked objects."
        sections = [
            _accuracy_section(list(cases.values())),
            Section("Images, worst first", [legend, gallery]),
        ]
        return Assessment(
            metrics, headline, sections, rows, {TITLES[key]: among(key) for key in ("f1", "count_error")}
        )


def _accuracy_section(cases: list[Matches]) -> Section:
    figure, (counts, overlaps) = new_figure(2)
    counts.plot([case.true for case in cases], [case.found for case in cases], "o", alpha=0.4, label="Image")
    counts.axline((0, 0), slope=1, label="Equal counts", **GUIDE)
    counts.legend()
    counts.set(title="Objects in each image", xlabel="Objects marked", ylabel="Objects found")
    overlaps.hist([dice for case in cases for dice in case.dice], np.linspace(2 / 3, 1, 34).tolist())
    overlaps.set(title="Dice of each matched object", xlabel="Dice", ylabel="Objects")
    return Section("Counts and outlines", [METHOD, figure])
