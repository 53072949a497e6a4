"""The outline and area of one complex in each image."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.images import distinct_names, read_image, write_png
from imaging.data.masks import majority, read_mask
from imaging.data.rois import write_roi
from imaging.data.tables import parse_number
from imaging.errors import UserError, some
from imaging.evaluation.intervals import Bootstrap, Estimate
from imaging.evaluation.report import Gallery, Grid, Section, counted, number, with_interval
from imaging.inference.results import Segmentation
from imaging.inference.spec import ModelSpec
from imaging.memo import Memo
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.tasks.base import Assessment, Row, Task
from imaging.tasks.segmentation.metrics import LOST_BELOW, dice, score_case, segmentation_metrics
from imaging.tasks.segmentation.report import (
    MODEL_COLOUR,
    TRUTH_COLOUR,
    accuracy_section,
    observer_section,
    outline_picture,
)

if TYPE_CHECKING:
    from imaging.training.learner import Learner

WORST_SHOWN = 24
SCORE_COLUMNS = ("dice", "iou", "true_area_px", "area_error_percent", "boundary_mean_px", "boundary_95_px")


class SegmentationTask(Task):
    score_name = "Dice"
    loss_name = difference_name = "1 − Dice"

    @classmethod
    def for_training(cls, settings: Settings, dataset: Dataset) -> Self:
        return cls(ModelSpec.of(settings), dataset.samples)

    @staticmethod
    def draw(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        from imaging.data.synthetic import draw_complex

        return draw_complex(rng, shape)[0]

    @staticmethod
    def difference(first: Segmentation, second: Segmentation) -> float:
        return 1 - dice(first.mask, second.mask)

    @cached_property
    def _mask_users(self) -> Counter[Path]:
        return Counter(path for sample in self.samples for path in set(sample.masks.values()))

    @cached_property
    def _names(self) -> list[str]:
        return distinct_names([sample.path for sample in self.samples])

    def target_problems(self, dataset: Dataset) -> list[str]:
        if not self._mask_users:
            raise UserError(
                f"{dataset.source} names no masks. Give a table with a 'mask' column, "
                "or a folder with images/ beside masks/ and the same file names in both."
            )
        return [
            f"{sample.where}: the image has no mask. Add one or leave it out."
            for sample in self.samples
            if not sample.masks
        ]

    def _true_masks(self, index: int, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        sample, masks, problems = self.samples[index], {}, []
        for observer, path in sample.masks.items():
            try:
                masks[observer] = read_mask(path, shape, sample.path.stem, shared=self._mask_users[path] > 1)
            except UserError as error:
                problems += error.problems
        if problems:
            raise UserError(*problems)
        return masks

    def read_target(self, index: int, pixels: np.ndarray) -> list[np.ndarray]:
        masks = self._true_masks(index, pixels.shape)
        empty = [observer for observer, mask in masks.items() if not mask.any()]
        if 0 < len(empty) < len(masks):
            raise UserError(
                f"only the mask of {some(empty)} is empty. If it was not drawn, leave its cell blank."
            )
        return list(masks.values())

    def shrink(self, pixels: np.ndarray, target: list[np.ndarray]) -> Any:
        from imaging.tasks.segmentation.dataset import OutlinedFrame

        return OutlinedFrame.of(pixels, target, self.spec.preprocessing)

    def stratify_key(self, index: int, target: list[np.ndarray] | None) -> float:
        """The share of the frame that the complex covers."""
        return sum(np.count_nonzero(mask) / mask.size for mask in target) / len(target) if target else 0

    def strata(self, stratify_keys: list[float]) -> np.ndarray:
        """Small, middling and large complexes."""
        return np.digitize(stratify_keys, np.quantile(stratify_keys, [1 / 3, 2 / 3]))

    def describe(self, indices: np.ndarray) -> str:
        counts = Counter(len(self.samples[index].masks) for index in indices)
        return "; ".join(
            f"{images} with {counted(masks, 'mask')}" for masks, images in sorted(counts.items())
        )

    def learner(self, settings: Settings, loaded: Sequence[Any], memo: Memo) -> "Learner":
        from imaging.tasks.segmentation.learner import SegmenterLearner

        if not any(frame.crop for frame in loaded):
            raise UserError("Every mask is empty. Make the complex white and the rest black.")
        return SegmenterLearner(settings, self.spec, loaded, [sample.path for sample in self.samples])

    def record(self, index: int, result: Segmentation | None, out: Path, rois: bool) -> Row:
        row: Row = dict.fromkeys(["mask", "area_px", "area_um2", *["roi"] * rois])
        if result:
            row |= {"mask": f"masks/{self._names[index]}.png", "area_px": result.area_px}
            write_png(out / row["mask"], result.mask.view(np.uint8) * 255)
        if result and result.area_px:
            if scale := self.samples[index].um_per_px:
                row["area_um2"] = result.area_px * scale**2
            if rois:
                row["roi"] = f"rois/{self._names[index]}.roi"
                write_roi(out / row["roi"], result.mask)
        return row

    def restore(self, index: int, cells: dict[str, str], source: Path, out: Path) -> Row:
        mask = f"masks/{self._names[index]}.png"
        (out / mask).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / mask, out / mask)
        return {
            "mask": mask,
            "area_px": int(cells["area_px"] or 0) or None,
            "area_um2": parse_number(cells["area_um2"]),
        }

    def loss(self, index: int, result: Segmentation) -> float:
        return 1 - dice(result.mask, majority(list(self._true_masks(index, result.mask.shape).values())))

    def assess(self, rows: dict[int, Row], units: np.ndarray, out: Path) -> Assessment:
        def score(index: int) -> dict[str, Any]:
            found = read_image(out / rows[index]["mask"]) > 0
            return score_case(found, self._true_masks(index, found.shape))

        cases = dict(zip(rows, progress("scoring", thread_map(score, rows), len(rows)), strict=True))
        metrics = segmentation_metrics(list(cases.values()), units)
        headline = [
            ("Dice", with_interval(metrics["dice"])),
            ("IoU", with_interval(metrics["iou"])),
            ("Area ICC(2,1)", with_interval(metrics["area_icc"])),
            ("Area error, absolute (%)", with_interval(metrics["absolute_area_error_percent"], 2)),
            (f"Complexes lost (Dice under {LOST_BELOW})", "{count} of {total}".format(**metrics["lost"])),
        ]
        sections = [accuracy_section(metrics, list(cases.values()))]
        if observers := metrics.get("observers"):
            headline.append(("Dice with a single observer", with_interval(observers["model_dice"])))
            headline.append(("Observers' Dice with each other", with_interval(observers["observer_dice"])))
            sections.append(observer_section(observers))
        worst = sorted(cases, key=lambda index: cases[index]["dice"])[:WORST_SHOWN]
        pictures = list(thread_map(lambda index: self._picture(index, rows[index], out, cases[index]), worst))
        sections.append(
            Section("Outlines, worst first", ["Red: the model. Blue: the reference.", Gallery(pictures, 260)])
        )
        scores = [{column: case[column] for column in SCORE_COLUMNS} for case in cases.values()]

        def mean_of(column: str) -> Callable[[np.ndarray], Estimate]:
            values = np.array([row[column] for row in scores])
            return lambda chosen: Bootstrap(units[chosen]).mean(values[chosen])

        measures = {"Dice": mean_of("dice"), "Area error, signed (%)": mean_of("area_error_percent")}
        return Assessment(metrics, headline, sections, scores, measures)

    def overview(self, rows: dict[int, Row], shown: list[int], out: Path) -> list[Section]:
        summary = [
            [column, len(areas), *(number(value, 0) for value in np.percentile(areas, [0, 25, 50, 75, 100]))]
            for column in ("area_px", "area_um2")
            if (areas := [row[column] for row in rows.values() if row[column]])
        ]
        header = ["", "Complexes", "Least", "Lower quartile", "Median", "Upper quartile", "Most"]
        pictures = list(thread_map(lambda index: self._picture(index, rows[index], out), shown))
        return [Section("Areas", [Grid(header, summary)]), Section("Outlines", [Gallery(pictures, 260)])]

    def _picture(
        self, index: int, row: Row, out: Path, case: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, str]:
        sample = self.samples[index]
        pixels = read_image(sample.path)
        outlines = [(read_image(out / row["mask"]) > 0, MODEL_COLOUR)]
        measure = f"{row['area_px']:,} px" if row["area_px"] else "no area"
        if case:
            outlines.insert(0, (majority(list(self._true_masks(index, pixels.shape).values())), TRUTH_COLOUR))
            measure = f"Dice {case['dice']:.3f}, area error {number(case['area_error_percent'], 1)}%"
        return outline_picture(pixels, outlines), f"{sample.path.name}\n{measure}\n{row['flag']}"
