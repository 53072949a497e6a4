"""Scores the results of a model of structures, and lays out their report."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

from imaging.config.settings import Settings
from imaging.evaluation.intervals import UNIT, Estimate, Jackknife
from imaging.evaluation.methods import in_words
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import Gallery, Grid, Section, literal, new_figure, number, with_interval
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.tasks.protocols import Assessment, Report, Results, TaskMethods
from imaging.tasks.segmentation.report import LOCATING, PICTURE_SIDE, dice_loss_phrase, outline_picture
from imaging.tasks.structures.decode import IGNORED, SavedStructures
from imaging.tasks.structures.metrics import score_case, structure_metrics
from imaging.tasks.structures.targets import StructureMasks

WORST_SHOWN = 16
TINT = 0.25
THIN = 2  # of the network's pixels
COLOURS = {
    "orange": (255, 150, 0),
    "blue": (0, 110, 255),
    "green": (0, 200, 100),
    "yellow": (255, 240, 40),
    "pink": (255, 90, 200),
    "cyan": (0, 235, 255),
    "red": (230, 20, 20),
    "purple": (130, 50, 220),
}
IGNORED_COLOUR = (0, 0, 0)
METHOD = (
    "Scores are taken for each image at its own size, then averaged. A structure that neither the "
    "reference nor the model has in an image is not scored there. One that only one of them has scores 0. "
    "An image's mean Dice is the mean over its scored structures. Errors are the model less the reference."
)


class StructureReport(Report):
    """Overlap, areas and thickness for each structure."""

    score_name = "Dice"

    def methods(self, targets: StructureMasks | None, settings: Settings | None) -> TaskMethods:
        return TaskMethods(
            locating=LOCATING.format("object"),
            size=int(self.spec.calibration.get("size", 0)) or None,
            loss=dice_loss_phrase(settings, "cross-entropy")
            + ", for the structures and for the object's hull",
            calibration="Each model's input size was chosen from the thickness of its training masks; the "
            "size given is the final model's.",
            output=f"Each pixel was labelled as background or as one of {in_words(self.spec.output.names)}.",
            measures="Each structure was scored at the image's own size by the Dice coefficient "
            "(Dice, 1945), intersection over union, and the errors of area and thickness. A structure that "
            "neither the reference nor the model had in an image was not scored there.",
        )

    def assess(
        self, targets: StructureMasks, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        names = self.spec.output.names

        def score(index: int) -> dict[str, float]:
            found = results[index].labels(self.folder)
            return score_case(found, targets.labels(index, found.shape), names)

        cases = dict(zip(results, progress("scoring", thread_map(score, results), len(results)), strict=True))
        metrics = structure_metrics(list(cases.values()), names, Jackknife(groups, folds))
        headline = [
            ("Mean Dice", with_interval(metrics["dice"])),
            ("Mean IoU", with_interval(metrics["iou"])),
        ]
        headline += [
            (f"Dice, {name}", with_interval(each["dice"])) for name, each in metrics["structures"].items()
        ]
        worst = sorted(cases, key=lambda index: cases[index]["dice"])[:WORST_SHOWN]
        pictures = list(thread_map(lambda i: self._picture(i, results[i], cases[i], targets), worst))
        legend = f"Left: the reference. Right: the model. {self._legend()} Black: ignored."
        sections = [
            _accuracy_section(metrics["structures"], list(cases.values())),
            _resolution_section(names, list(cases.values()), list(results.values())),
            Section("Outlines, worst first", [legend, Gallery(pictures, 2 * PICTURE_SIDE)]),
        ]

        def mean_of(key: str) -> Callable[[np.ndarray], Estimate]:
            values = np.array([case[key] for case in cases.values()])
            return lambda chosen: Jackknife(groups[chosen]).mean(values[chosen], UNIT)

        measures = {"Mean Dice": mean_of("dice")} | {
            f"Dice, {name}": mean_of(f"{name}_dice") for name in names
        }
        return Assessment(metrics, headline, sections, list(cases.values()), measures)

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        rows = [self.spec.parts.decoder(self.spec).columns(result) for result in results.values()]
        summary = [
            [key, len(areas), *(number(value, 0) for value in np.percentile(areas, [0, 25, 50, 75, 100]))]
            for key in (rows[0] if rows else [])
            if key.endswith(("area_px", "area_um2")) and (areas := [row[key] for row in rows if row[key]])
        ]
        header = ["", "Images with it", "Least", "Lower quartile", "Median", "Upper quartile", "Most"]
        pictures = list(thread_map(lambda index: self._picture(index, results[index]), shown))
        return [
            Section("Areas", [Grid(header, summary)]),
            Section(
                "Outlines",
                [self._legend(), Gallery(pictures, PICTURE_SIDE, [bool(results[i].flags) for i in shown])],
            ),
        ]

    def facts(self) -> dict[str, str]:
        listed = (f"{place} {name}" for place, name in enumerate(self.spec.output.names, 1))
        size = f"{self.spec.calibration['size']:.0f} px, chosen" if self.spec.calibration else "Chosen"
        return {
            "Structures, by their value in a mask": ", ".join(listed),
            "Resolution": f"{size} from the training masks. The recipe's size is the least allowed.",
        }

    def _legend(self) -> str:
        pairs = zip(cycle(COLOURS), self.spec.output.names, strict=False)
        return " ".join(f"{colour.capitalize()}: {name}." for colour, name in pairs)

    def _picture(
        self,
        index: int,
        result: SavedStructures,
        case: dict[str, float] | None = None,
        targets: StructureMasks | None = None,
    ) -> tuple[np.ndarray, str]:
        sample, names = self.samples[index], self.spec.output.names
        pixels, panels = sample.read(), [result.labels(self.folder)]
        measure = ", ".join(f"{name} {area:,} px" for name in names if (area := result.areas[f"{name}_"]))
        if case and targets:
            panels.insert(0, targets.labels(index, pixels.shape))
            scores = {name: case[f"{name}_dice"] for name in names}
            measure = "Dice: " + ", ".join(f"{name} {dice:.2f}" for name, dice in scores.items() if dice >= 0)
        box = Window.of(np.logical_or.reduce([(labels > 0) & (labels != IGNORED) for labels in panels]))
        window = box.around(1.15) if box.width else Window.frame(pixels.shape)
        colours = dict(zip(range(1, len(names) + 1), cycle(COLOURS.values()), strict=False)) | {
            IGNORED: IGNORED_COLOUR
        }
        drawn = [
            _overlay(pixels, [(labels == value, colour) for value, colour in colours.items()], window)
            for labels in panels
        ]
        return np.hstack(drawn), f"{self.names[index]}\n{measure}\n{'; '.join(result.flags)}"


def _overlay(
    pixels: np.ndarray, masks: list[tuple[np.ndarray, tuple[int, int, int]]], window: Window
) -> np.ndarray:
    """Return the window with each mask outlined and tinted, since neighbours share an outline."""
    picture = outline_picture(pixels, masks, window)
    for mask, colour in masks:
        inside = (
            crop_resize(
                np.pad(mask, 1).view(np.uint8) * 255,
                window._replace(left=window.left + 1, top=window.top + 1),
                len(picture),
            )
            > 127
        )
        picture[inside] = (1 - TINT) * picture[inside] + TINT * np.array(colour)
    return picture


def _accuracy_section(structures: dict[str, dict[str, Any]], cases: list[dict[str, float]]) -> Section:
    figure, (axis,) = new_figure(width=7)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(cases))
    for place, name in enumerate(structures):
        axis.plot([case[f"{name}_dice"] for case in cases], place + jitter, ".", color="#0072B2", alpha=0.6)
    axis.set_yticks(range(len(structures)), list(map(literal, structures)))
    axis.set(title="Dice of each image", xlabel="Dice", ylim=(len(structures) - 0.5, -0.5))

    def count(share: dict[str, Any]) -> str:
        return "{count} of {total}".format(**share) if share["total"] else "–"

    overlap = [
        [
            name,
            with_interval(each["dice"]),
            with_interval(each["iou"]),
            count(each["missed"]),
            count(each["found_where_absent"]),
        ]
        for name, each in structures.items()
    ]
    errors = [
        [
            name,
            with_interval(each["area_error_percent"], 1),
            with_interval(each["absolute_area_error_percent"], 1),
            with_interval(each["thickness_error_px"], 2),
            each["thickness_error_px"]["n"] or "–",
        ]
        for name, each in structures.items()
    ]
    error_titles = [
        "Area error, signed (%)",
        "Area error, absolute (%)",
        "Mean thickness error (px)",
        "Rings in both",
    ]
    return Section(
        "Structures",
        [
            METHOD,
            Grid(
                ["Structure", "Dice (95% interval)", "IoU (95% interval)", "Missed", "Found where absent"],
                overlap,
            ),
            Grid(["Structure", *error_titles], errors),
            figure,
        ],
    )


def _resolution_section(
    names: list[str], cases: list[dict[str, float]], results: list[SavedStructures]
) -> Section:
    sizes = " or ".join(map(str, sorted({result.network_px for result in results})))
    zooms, rows = np.array([result.network_px / result.crop_px for result in results]), []
    for name in names:
        thickness = np.array([case[f"{name}_true_thickness_px"] for case in cases])
        if (known := np.isfinite(thickness)).any():
            seen = (thickness * zooms)[known]
            thin = f"{(seen < THIN).sum()} of {len(seen)}"
            rows.append([name, number(np.median(thickness[known]), 1), number(np.median(seen), 1), thin])
    note = (
        f"Each object was cropped and outlined at {sizes} px, a size chosen from the training masks, "
        "from model.size up to task.max_size. Thickness is that of the reference: a ring's width, or a "
        f"disc's radius. Where a structure is often under {THIN} of the network's pixels, "
        "raise those settings."
    )
    header = ["Structure", "Median thickness (px)", "In the network's pixels", f"Under {THIN} of them"]
    return Section("Resolution", [note, Grid(header, rows)])
