"""The numbers that a data set gives its images."""

from contextlib import suppress

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.missing_codes import find_missing_codes
from imaging.data.splits import Partition
from imaging.data.tables import MAYBE_THOUSANDS, MISSING, parse_number
from imaging.errors import UserError, some
from imaging.evaluation.report import number
from imaging.inference.spec import ModelSpec
from imaging.tasks.image_level.protocols import ImageTargets
from imaging.tasks.regression.decode import Quantity, Regression, RegressionDecoder, crop_side, decimals
from imaging.tasks.regression.line import trend

SIZE_REACH = 1.25  # how far beyond the training images' sizes a prediction follows the size
LARGEST = 1e15


class Values(ImageTargets):
    """`values` has each image's number, or NaN where its cell has a problem."""

    loss_name = "absolute error"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self.header, self.cells = _column(dataset)
        self.values = np.array(list(map(parse_number, self.cells)), float)
        self.values[abs(self.values) > LARGEST] = np.nan

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Quantity:
        unit = _size_unit(dataset) if settings.task.use_size else None
        return Quantity(_column(dataset)[0], unit, sorted(settings.task.not_missing))

    def problems(self) -> list[str]:
        known = np.isfinite(self.values)
        if not known.any():
            return [
                f"'{self.header}' holds no numbers, but {some(dict.fromkeys(map(repr, self.cells)), 3)}. "
                "Choose another column with columns.label=NAME, or for classes use task=flat."
            ]
        codes = set(find_missing_codes(self.values)) - set(self.spec.output.not_missing)
        # 1,5 or 0.125 shows which mark is the decimal one. Where none does, it is the point.
        clear = [cell for cell in np.array(self.cells)[known] if not MAYBE_THOUSANDS.fullmatch(cell)]
        marks = {mark for cell in clear for mark in ".," if mark in cell} if clear else {"."}
        problems = []
        for sample, cell, value in zip(self.samples, self.cells, self.values, strict=True):
            start = f"{sample.where}: '{self.header}' is"
            if cell.casefold() in MISSING:
                problems.append(f"{start} {cell or 'blank'}. Fill it in or remove the row.")
            elif np.isnan(value):
                problems.append(f"{start} '{cell}'. Give a plain number, without a unit or a range.")
            elif value in codes:
                problems.append(
                    f"{start} {cell}, which looks like a code for unknown. Remove the row, or if it is "
                    f"true, train with task.not_missing=[{value:g}]."
                )
            elif (match := MAYBE_THOUSANDS.fullmatch(cell)) and marks != {match[1]}:
                problems.append(
                    f"{start} {cell}, where '{match[1]}' could mark thousands or decimals. "
                    f"Write {cell.replace(match[1], '')} or {cell}0."
                )
        return problems

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        constant = [each.name for each in partitions if np.ptp(self.values[each.train]) == 0]
        problem = (
            f"All images that train {some(constant)} have the same '{self.header}'. Add some that differ."
        )
        return [problem] * bool(constant)

    def encode(self) -> np.ndarray:
        """Return (images, 2): the value, and a size of 0."""
        return np.c_[self.values, np.zeros(len(self.values))].astype(np.float32)

    def encode_for(self, train: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Return (images, 2) values less their trend with size, and crop sizes, both standardised."""
        unit = self.spec.output.size_unit
        scales = np.array([sample.um_per_px if unit == "µm" else 1.0 for sample in self.samples])
        sizes, values = crop_side(boxes.astype(float)) * scales, self.values[train]
        typical, spread = sizes[train].mean(), sizes[train].std()
        # Sizes that hardly differ must not be magnified, and equal ones teach nothing.
        size_gain = 1 / max(spread, 0.1 * typical) if unit and spread > 0.01 * typical else 0.0
        scaling = {
            "centre": values.mean(),
            "spread": values.std(),
            "size_centre": typical,
            "size_gain": size_gain,
            "smallest": sizes[train].min() / SIZE_REACH,
            "largest": sizes[train].max() * SIZE_REACH,
            "um_per_px": np.median(scales[train]),
        }
        # Rounded, so that another unit or origin gives the very same fit.
        scores = ((self.values - values.mean()) / values.std()).round(4)
        sizes = ((sizes.clip(scaling["smallest"], scaling["largest"]) - typical) * size_gain).round(4)
        scaling["trend"] = trend(scores[train], sizes[train])  # which calibration corrects
        encoded = np.c_[scores - scaling["trend"] * sizes, sizes]
        return encoded.astype(np.float32), {key: float(value) for key, value in scaling.items()}

    def stratify_key(self, index: int, target: None) -> float:
        return float(self.values[index])

    def conflict(self, index: int, other: int) -> bool:
        return bool(abs(self.values[index] - self.values[other]) > 0)

    def true_score(self, index: int) -> tuple[float, float]:
        return float(self.values[index]), float(self.values[index])

    def describe(self, indices: np.ndarray) -> str:
        values, digits = self.values[indices], decimals(float(np.ptp(self.values)))
        low, high, mean = (number(each, digits) for each in (values.min(), values.max(), values.mean()))
        return f"{self.header} from {low} to {high}, mean {mean}"

    def loss(self, index: int, result: Regression) -> float:
        assert result._line
        RegressionDecoder(self.spec).set_scale(result, self.samples[index].um_per_px)
        # Without a prediction, the training images' mean stands in.
        return abs(
            (result._line.centre if result.value is None else result.value) - float(self.values[index])
        )


def _column(dataset: Dataset) -> tuple[str, list[str]]:
    """Return the target's header and cells."""
    if len(dataset.targets) > 1:
        raise UserError("columns.label names several columns, but task=regression has one target. Name one.")
    key = next(iter(dataset.targets), "label")
    if not dataset.has(key):
        raise UserError(
            f"{dataset.source} has no 'label' column. Its columns are {some(dataset.headers.values(), 30)}. "
            "Choose the one that holds the numbers with columns.label=NAME."
        )
    return dataset.headers.get(key, key), [sample[key] for sample in dataset]


def _size_unit(dataset: Dataset) -> str:
    scales = {}
    for sample in dataset:
        with suppress(UserError):  # named when the image is read
            scales[sample.name] = sample.um_per_px
    if not any(scales.values()):
        return "px"
    if unscaled := [name for name, scale in scales.items() if not scale]:
        raise UserError(
            f"Some images have a pixel size, but not {some(unscaled)}. Their sizes cannot be compared. "
            "Give every row a um_per_px, or set task.use_size=false."
        )
    return "µm"
