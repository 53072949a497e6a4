"""From a classifier's outputs for one image to its classes, probabilities and flags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from imaging.data.tables import column_key
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.image_level.protocols import IMAGE_FLAGS, NO_EMBRYO, image_flags
from imaging.tasks.protocols import Decoder, Order, Outputs, Row

UNCERTAIN = "uncertain call"
UNCERTAIN_BELOW = 0.6
NEAR_TIE = 0.05  # of the range of scores


@dataclass
class Classification:
    """The prediction for one image. One flagged `no embryo found` has no class and no probabilities."""

    fine: str | None
    coarse: str | None  # also None if the training images were all of one coarse class
    probabilities: dict[str, float]  # of the classes of both levels that the model can predict
    box: list[int]  # left, top, width and height of what the network saw
    flags: list[str]
    # The pipeline's (fine,) output, so that an export can be checked on any image.
    _output: np.ndarray = field(default_factory=lambda: np.array([np.nan]), repr=False, compare=False)

    def __str__(self) -> str:
        names = dict.fromkeys(filter(None, [self.fine, self.coarse]))
        return ", ".join(f"{name} (p {self.probabilities[name]:.2f})" for name in names) or "no prediction"


class ClassificationDecoder(Decoder):
    """Gives the columns `fine`, `coarse`, `p_<class>` and `box`."""

    difference_name = "the difference in a probability"
    flag_meanings: ClassVar = IMAGE_FLAGS | {
        UNCERTAIN: f"The predicted coarse class, or else the fine one, has p under {UNCERTAIN_BELOW}."
    }

    @property
    def classes(self) -> Hierarchy:
        return self.spec.output

    def decode(self, outputs: Outputs) -> Classification:
        return self.classify(
            outputs["fine"], np.rint(outputs["box"]).astype(int).tolist(), image_flags(outputs)
        )

    def classify(self, fine: np.ndarray, box: list[int], flags: list[str]) -> Classification:
        """Return the result for (fine,) probabilities. The coarse class comes from their sums."""
        if NO_EMBRYO in flags:
            return Classification(None, None, {}, box, flags, fine)
        classes, shares = self.classes, fine / fine.sum(dtype=float)
        every = dict(
            zip(
                classes.fine + classes.coarse,
                np.r_[shares, shares @ classes.membership].tolist(),
                strict=True,
            )
        )
        best = max(classes.seen, key=every.__getitem__)
        coarse = max(classes.predicted_coarse, key=every.__getitem__, default=None)
        probabilities = {name: every[name] for name in classes.seen + classes.predicted_coarse}
        uncertain = [UNCERTAIN] * (every[coarse or best] < UNCERTAIN_BELOW)
        return Classification(best, coarse, probabilities, box, flags + uncertain, fine)

    def columns(self, result: Classification | None) -> Row:
        # Merged and unseen classes keep their columns, blank, so that scripts find them.
        classes, probabilities = self.classes, result.probabilities if result else {}
        unmerged = [name for name in classes.fine if name not in classes.merged.values()]
        return {
            "fine": result.fine if result and result.fine in unmerged else None,
            "coarse": result and result.coarse,
            **{
                f"p_{name}": probabilities.get(name) for name in [*classes.merged, *unmerged, *classes.coarse]
            },
            "box": result and " ".join(map(str, result.box)),
        }

    def parse(self, cells: dict[str, str], flags: list[str]) -> Classification:
        written = {name: cells[column_key(f"p_{name}")] for name in self.classes.fine + self.classes.coarse}
        probabilities = {name: float(cell) for name, cell in written.items() if cell}
        coarse, box = cells["coarse"] or None, list(map(int, cells["box"].split()))
        return Classification(cells["fine"] or coarse, coarse, probabilities, box, flags)

    def difference(self, first: Classification, second: Classification) -> float:
        gaps = first._output - second._output
        return float(abs(np.r_[gaps, gaps @ self.classes.membership]).max())

    def combine(self, results: Sequence[Classification]) -> Classification | None:
        if not (used := [result for result in results if NO_EMBRYO not in result.flags]):
            return None
        fine = np.mean([self.classes.in_order(result.probabilities) for result in used], 0)
        common = set.intersection(*(set(result.flags) for result in used)) - {UNCERTAIN}
        return self.classify(fine, [], sorted(common))

    def order(self) -> Order | str:
        classes, scores = self.classes, self.classes.class_scores
        if scores is None:
            return (
                "The classes have no order. Train with task.positive=CLASS to rank by its probability, or "
                "list the classes from worst to best in task.hierarchy and set task.ordinal=true."
            )
        worst, best = classes[int(scores.argmin())], classes[int(scores.argmax())]
        if scores.min():
            by = f"the expected class, where class {worst} counts 1 and class {best} counts {len(classes)}"
        else:
            by = f"the probability of {classes.positive or classes.coarse[-1]}"
        return Order(by, NEAR_TIE * float(np.ptp(scores)))

    def score(self, result: Classification) -> float | None:
        if (scores := self.classes.class_scores) is None or not result.probabilities:
            return None
        return float(self.classes.in_order(result.probabilities) @ scores)

    def describe(self) -> dict[str, Any]:
        return {"fine": self.classes.fine, "coarse": self.classes.coarse}

    def summary(self, result: Classification) -> Row:
        return {"fine": result.fine, "coarse": result.coarse}
