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
    threshold: float | None = None  # the least probability at which the positive class is predicted, if set
    _priors: np.ndarray | None = field(default=None, repr=False, compare=False)  # (fine,), with `balance`
    # The pipeline's (fine,) output, so that an export can be checked on any image.
    _output: np.ndarray = field(default_factory=lambda: np.array([np.nan]), repr=False, compare=False)

    def __str__(self) -> str:
        names = dict.fromkeys(filter(None, [self.fine, self.coarse]))
        return ", ".join(f"{name} (p {self.probabilities[name]:.2f})" for name in names) or "no prediction"


def written_fine(cells: dict[str, str], merged: dict[str, float]) -> str:
    """Return the fine class of a row of predictions.csv, whose cell is blank for one of the `merged` classes.

    `merged` has their probabilities.
    """
    if cells["fine"] or not cells["coarse"] or cells["coarse"] in merged:
        return cells["fine"] or cells["coarse"]
    return max(merged, key=merged.__getitem__, default="")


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
        box = np.rint(outputs["box"]).astype(int).tolist()
        threshold = float(outputs["threshold"]) if self.classes.wanted else None
        return self.classify(outputs["fine"], box, image_flags(outputs), outputs.get("priors"), threshold)

    def classify(
        self,
        fine: np.ndarray,
        box: list[int],
        flags: list[str],
        priors: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> Classification:
        """Return the result for (fine,) probabilities. The coarse class comes from their sums.

        With (fine,) `priors`, the class whose probability is highest for its prior is predicted. A
        `threshold` on the positive class's probability decides between it and the others.
        """
        if NO_EMBRYO in flags:
            return Classification(None, None, {}, box, flags, _output=fine)
        classes = self.classes

        def by_name(values: np.ndarray) -> dict[str, float]:
            both = np.r_[values, values @ classes.membership].tolist()
            return dict(zip(classes.labels, both, strict=True))

        every = merit = by_name(fine / fine.sum(dtype=float))
        if priors is not None:
            merit = {name: every[name] / prior for name, prior in by_name(priors).items()}
        fine_choices, coarse_choices = classes.seen, classes.predicted_coarse
        if threshold is not None:
            called = every[str(classes.positive)] >= threshold
            coarse_choices = [name for name in coarse_choices if (name == classes.positive) == called]
            fine_choices = [
                name for each in coarse_choices for name in classes.members[each] if name in fine_choices
            ]
        best = max(fine_choices, key=merit.__getitem__)
        coarse = max(coarse_choices, key=merit.__getitem__, default=None)
        probabilities = {name: every[name] for name in classes.seen + classes.predicted_coarse}
        uncertain = [UNCERTAIN] * (every[coarse or best] < UNCERTAIN_BELOW)
        return Classification(best, coarse, probabilities, box, flags + uncertain, threshold, priors, fine)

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
            **({"threshold": result and result.threshold} if classes.wanted else {}),
            "box": result and " ".join(map(str, result.box)),
        }

    def parse(self, cells: dict[str, str], flags: list[str]) -> Classification:
        written = {name: cells[column_key(f"p_{name}")] for name in self.classes.labels}
        probabilities = {name: float(cell) for name, cell in written.items() if cell}
        coarse, box = cells["coarse"] or None, list(map(int, cells["box"].split()))
        fine = written_fine(
            cells, {name: probabilities.get(name, 0) for name in self.classes.merged.values()}
        )
        threshold = float(cells["threshold"]) if self.classes.wanted and probabilities else None
        return Classification(fine or None, coarse, probabilities, box, flags, threshold)

    def difference(self, first: Classification, second: Classification) -> float:
        gaps = first._output - second._output
        return float(abs(np.r_[gaps, gaps @ self.classes.membership]).max())

    def combine(self, results: Sequence[Classification]) -> Classification | None:
        if not (used := [result for result in results if NO_EMBRYO not in result.flags]):
            return None
        fine = np.mean([self.classes.in_order(result.probabilities) for result in used], 0)
        common = set.intersection(*(set(result.flags) for result in used)) - {UNCERTAIN}
        return self.classify(fine, [], sorted(common), used[0]._priors, used[0].threshold)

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
