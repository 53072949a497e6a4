"""Scores a segmenter's results, and lays out their report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from imaging.config.settings import Settings
from imaging.data.images import read_image
from imaging.data.masks import majority
from imaging.evaluation.intervals import UNBOUNDED, UNIT, Bounds, Estimate, Jackknife
from imaging.evaluation.pictures import numbered_picture
from imaging.evaluation.report import Gallery, Grid, Section, counted, number, with_count, with_interval
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.tasks.protocols import Assessment, Report, Results, TaskMethods
from imaging.tasks.segmentation.decode import SavedSegmentation
from imaging.tasks.segmentation.metrics import LOST_BELOW, score_case, segmentation_metrics
from imaging.tasks.segmentation.report import (
    LOCATING,
    MODEL_COLOUR,
    TRUTH_COLOUR,
    accuracy_section,
    dice_loss_phrase,
    observer_section,
    outline_picture,
)
from imaging.tasks.segmentation.targets import Masks

WORST_SHOWN = 24
FRAME_SIDE = 530
SCORE_COLUMNS = ("dice", "iou", "true_area_px", "area_error_percent", "boundary_mean_px", "boundary_95_px")


class SegmentationReport(Report):
    """Overlap, areas, and the model beside the observers."""

    score_name = "Dice"

    def methods(self, targets: Masks | None, settings: Settings | None) -> TaskMethods:
        observers = max((len(sample.masks) for sample in self.samples), default=0)
        methods = TaskMethods(
            reference="The reference outline was the majority vote of an image's observers."
            * (observers > 1),
            locating=LOCATING.format("complex"),
            loss=dice_loss_phrase(settings, "binary cross-entropy"),
            output="Pixels with a probability above 0.5 formed the outline"
            + ", and holes in it were filled" * self.spec.output.fill_holes
            + ".",
            measures="Outlines were scored at each image's own size by the Dice coefficient (Dice, 1945), "
            "intersection over union and boundary distance, and areas by their percentage error, ICC(2,1) "
            "(Shrout and Fleiss, 1979) and limits of agreement (Bland and Altman, 1986). A complex that was "
            "not found scored a Dice of 0.",
        )
        if self.spec.output.separate:
            methods.locating = (
                "The network first searched the shrunken image for objects, and then outlined each in a "
                "crop. A watershed on its map of object centres told touching objects apart."
            )
            methods.loss += ", and a like loss on the map of centres"
            methods.measures = f"The largest object in each image was scored. {methods.measures}"
        return methods

    def assess(
        self, targets: Masks, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        def score(index: int) -> dict[str, Any]:
            found = read_image(self.folder / results[index].mask) > 0
            return score_case(found, targets.by_observer(index, found.shape))

        cases = dict(zip(results, progress("scoring", thread_map(score, results), len(results)), strict=True))
        metrics = segmentation_metrics(list(cases.values()), groups, folds)
        headline = [
            ("Dice", with_interval(metrics["dice"])),
            ("IoU", with_interval(metrics["iou"])),
            ("Area ICC(2,1)", with_interval(metrics["area_icc"])),
            ("Area error, absolute (%)", with_interval(metrics["absolute_area_error_percent"], 2)),
            (f"Complexes lost (Dice under {LOST_BELOW})", with_count(metrics["lost"])),
        ]
        sections = [accuracy_section(metrics, list(cases.values()))]
        if observers := metrics.get("observers"):
            headline.append(("Dice with a single observer", with_interval(observers["model_dice"])))
            headline.append(("Observers' Dice with each other", with_interval(observers["observer_dice"])))
            sections.append(observer_section(observers))
        worst = sorted(cases, key=lambda index: cases[index]["dice"])[:WORST_SHOWN]
        pictures = list(
            thread_map(lambda index: self._picture(index, results[index], cases[index], targets), worst)
        )
        sections.append(
            Section("Outlines, worst first", ["Red: the model. Blue: the reference.", Gallery(pictures, 260)])
        )
        if several := [index for index, result in results.items() if len(result.objects) > 1]:
            sections.append(self._numbered(results, several[:WORST_SHOWN]))
        scores = [{column: case[column] for column in SCORE_COLUMNS} for case in cases.values()]

        def mean_of(column: str, bounds: Bounds) -> Callable[[np.ndarray], Estimate]:
            values = np.array([row[column] for row in scores])
            return lambda chosen: Jackknife(groups[chosen], None if folds is None else folds[chosen]).mean(
                values[chosen], bounds, models_vary=True
            )

        measures = {
            "Dice": mean_of("dice", UNIT),
            "Area error, signed (%)": mean_of("area_error_percent", UNBOUNDED),
        }
        return Assessment(metrics, headline, sections, scores, measures)

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        measured = [
            (each.shape.area, self.samples[index].um_per_px)
            for index, result in results.items()
            for each in result.objects
        ]
        columns = {
            "area_px": [area for area, _ in measured],
            "area_um2": [area * scale**2 for area, scale in measured if scale],
        }
        summary = [
            [column, len(areas), *(number(value, 0) for value in np.percentile(areas, [0, 25, 50, 75, 100]))]
            for column, areas in columns.items()
            if areas
        ]
        header = ["", "Objects", "Least", "Lower quartile", "Median", "Upper quartile", "Most"]
        sections = [Section("Areas", [Grid(header, summary)])]
        if groups := [index for index in shown if len(results[index].objects) > 1]:
            sections.append(self._numbered(results, groups))
        if singles := [index for index in shown if len(results[index].objects) < 2]:
            pictures = list(thread_map(lambda index: self._picture(index, results[index]), singles))
            flagged = [bool(results[index].flags) for index in singles]
            sections.append(Section("Outlines", [Gallery(pictures, 260, flagged)]))
        return sections

    def _numbered(self, results: Results, shown: list[int]) -> Section:
        def picture(index: int) -> tuple[np.ndarray, str]:
            objects = results[index].objects
            layer = [each.outline for each in objects], MODEL_COLOUR
            caption = f"{self.names[index]}\n{counted(len(objects), 'object')}"
            return numbered_picture(self.samples[index].read(), [layer], FRAME_SIDE), caption

        gallery = Gallery(list(thread_map(picture, shown)), FRAME_SIDE)
        return Section("Images with several objects", ["The numbers are those of objects.csv.", gallery])

    def _picture(
        self,
        index: int,
        result: SavedSegmentation,
        case: dict[str, Any] | None = None,
        targets: Masks | None = None,
    ) -> tuple[np.ndarray, str]:
        sample = self.samples[index]
        pixels = sample.read()
        outlines = [(read_image(self.folder / result.mask) > 0, MODEL_COLOUR)]
        measure = f"{result.area_px:,} px" if result.area_px else "no area"
        if case and targets:
            outlines.insert(
                0, (majority(list(targets.by_observer(index, pixels.shape).values())), TRUTH_COLOUR)
            )
            measure = f"Dice {case['dice']:.3f}, area error {number(case['area_error_percent'], 1)}%"
        return outline_picture(pixels, outlines), f"{self.names[index]}\n{measure}\n{'; '.join(result.flags)}"
