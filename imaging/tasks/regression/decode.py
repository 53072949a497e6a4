"""From a regression model's outputs for one image to its value, interval and flags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from imaging.evaluation.report import number
from imaging.tasks.image_level.protocols import IMAGE_FLAGS, NO_EMBRYO, image_flags
from imaging.tasks.protocols import Decoder, Order, Outputs, Row

UNUSUAL_SIZE = "unusual size"
ASSUMED_SCALE = "pixel size assumed"
COLUMNS = ("prediction", "prediction_low", "prediction_high")
NEAR_TIE = 0.25  # of an interval's half-width: the order of two such embryos is right about 6 times in 10


@dataclass(frozen=True)
class Quantity:
    """What a regression model predicts."""

    name: str  # the column's header
    size_unit: str | None  # "µm" or "px": that of the crop's size, which is an input. None if it is not
    not_missing: list[float]  # true values that look like codes for unknown


class Line(NamedTuple):
    """An image's prediction as a function of its crop's size."""

    centre: float  # the training images' mean
    intercept: float  # less the centre
    slope: float
    margin: float  # the interval's half-width
    side: float  # of the crop, in pixels
    um_per_px: float  # typical of the training images; 1 if sizes are in pixels
    smallest: float  # beyond these two sizes the line is not followed
    largest: float


@dataclass
class Regression:
    """The prediction for one image, and its 90% interval. One flagged `no embryo found` has None."""

    value: float | None
    low: float | None
    high: float | None
    box: list[int]  # left, top, width and height of what the network saw
    flags: list[str]
    _line: Line | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "no prediction"
        digits = decimals(self.high - self.low)
        return f"{number(self.value, digits)} ({number(self.low, digits)} to {number(self.high, digits)})"


def decimals(spread: float) -> int:
    """Return how many decimals show three digits of a spread."""
    return max(0, 2 - math.floor(math.log10(spread))) if 0 < spread < math.inf else 3


def crop_side(boxes: Any) -> Any:
    """Return the side of the squares that have the area of (..., 4) boxes, in an array or a tensor."""
    return (boxes[..., 2] * boxes[..., 3]) ** 0.5


class RegressionDecoder(Decoder):
    """Gives the columns `prediction`, `prediction_low`, `prediction_high` and `box`."""

    difference_name = "the difference in a prediction, as a share of its interval's width,"
    flag_meanings: ClassVar = IMAGE_FLAGS | {
        UNUSUAL_SIZE: "The embryo is far smaller or larger than any in training, as at another "
        "magnification. Do not trust its prediction.",
        ASSUMED_SCALE: "The model measures in µm, but this image has no pixel size. That of the training "
        "images was used. Give --um-per-px.",
    }

    def decode(self, outputs: Outputs) -> Regression:
        box, flags = np.rint(outputs["box"]).astype(int).tolist(), image_flags(outputs)
        intercept, slope, margin = outputs["line"].tolist()
        side, stored = float(crop_side(outputs["box"])), self.spec.calibration
        sizes = (stored[key] for key in ("um_per_px", "smallest", "largest"))
        line = Line(stored["centre"], intercept, slope, margin, side, *sizes)
        result = Regression(None, None, None, box, flags, line)
        self.set_scale(result, None)
        return result

    def set_scale(self, result: Regression, um_per_px: float | None) -> None:
        for embryo in getattr(result, "objects", ()):
            self.set_scale(embryo.result, um_per_px)
        line, unit = result._line, self.spec.output.size_unit
        if line is None or NO_EMBRYO in result.flags:
            return
        size = line.side * (um_per_px if unit == "µm" and um_per_px else line.um_per_px)
        followed = min(max(size, line.smallest), line.largest)
        # The centre is added only here, since float32 would round away the differences among large values.
        value = line.centre + line.intercept + line.slope * followed
        result.value, result.low, result.high = value, value - line.margin, value + line.margin
        raised = {UNUSUAL_SIZE: unit and followed != size, ASSUMED_SCALE: unit == "µm" and not um_per_px}
        result.flags = [flag for flag in result.flags if flag not in raised] + list(
            filter(raised.get, raised)
        )

    def columns(self, result: Regression | None) -> Row:
        values = (result.value, result.low, result.high) if result else (None, None, None)
        return dict(zip(COLUMNS, values, strict=True)) | {"box": result and " ".join(map(str, result.box))}

    def parse(self, cells: dict[str, str], flags: list[str]) -> Regression:
        value, low, high = (float(cells[key]) if cells[key] else None for key in COLUMNS)
        return Regression(value, low, high, list(map(int, cells["box"].split())), flags)

    def difference(self, first: Regression, second: Regression) -> float:
        assert first._line
        assert second._line
        ours, theirs = (
            np.array(
                [line.intercept + line.slope * min(line.side * line.um_per_px, line.largest), line.margin]
            )
            for line in (first._line, second._line)
        )
        return float(abs(ours - theirs).max() / (2 * first._line.margin))

    def combine(self, results: Sequence[Regression]) -> Regression | None:
        if not (used := [result for result in results if result.value is not None]):
            return None
        value, low, high = np.array([[each.value, each.low, each.high] for each in used]).mean(0).tolist()
        return Regression(value, low, high, [], sorted(set.intersection(*(set(each.flags) for each in used))))

    def order(self) -> Order:
        return Order(
            f"the predicted {self.spec.output.name}", lambda each: NEAR_TIE * (each.high - each.value)
        )

    def score(self, result: Regression) -> float | None:
        return result.value

    def summary(self, result: Regression) -> Row:
        return {"prediction": result.value}

    def describe(self) -> dict[str, Any]:
        return {"quantity": self.spec.output.name}
