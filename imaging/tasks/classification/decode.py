"""From a classifier's outputs for one image to its classes, probabilities and flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imaging.data.tables import column_key
from imaging.tasks.classification.hierarchy import Hierarchy
from imaging.tasks.image_level.protocols import NO_EMBRYO, image_flags
from imaging.tasks.protocols import Decoder, Outputs, Row

UNCERTAIN = "uncertain call"
UNCERTAIN_BELOW = 0.6


@dataclass
class Classification:
    """The prediction for one image."""

    fine: str
    coarse: str
    probabilities: dict[str, float]  # every class of both levels
    box: list[int]  # left, top, width and height of what the network saw
    flags: list[str]

    def __str__(self) -> str:
        names = dict.fromkeys([self.fine, self.coarse])
        return ", ".join(f"{name} (p {self.probabilities[name]:.2f})" for name in names)


class ClassificationDecoder(Decoder):
    """Gives the columns `fine`, `coarse`, `p_<class>` and `box`."""

    difference_name = "the difference in a probability"

    @property
    def classes(self) -> Hierarchy:
        return self.spec.output

    def decode(self, outputs: Outputs) -> Classification:
        return self.classify(
            outputs["fine"], np.rint(outputs["box"]).astype(int).tolist(), image_flags(outputs)
        )

    def classify(self, fine: np.ndarray, box: list[int], flags: list[str]) -> Classification:
        """Return the result for (fine,) probabilities. The coarse class comes from their sums."""
        classes = self.classes
        fine = fine / fine.sum(dtype=float)
        coarse = fine @ classes.membership
        return Classification(
            classes.fine[fine.argmax()],
            classes.coarse[coarse.argmax()],
            dict(zip(classes.fine + classes.coarse, [*fine.tolist(), *coarse.tolist()], strict=True)),
            box,
            [*flags, UNCERTAIN] if coarse.max() < UNCERTAIN_BELOW else flags,
        )

    def columns(self, result: Classification | None) -> Row:
        # Merged classes keep their columns, blank, so that scripts find them.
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
        names = self.classes.fine + self.classes.coarse
        probabilities = {name: float(cells[column_key(f"p_{name}")]) for name in names}
        box = list(map(int, cells["box"].split()))
        return Classification(cells["fine"] or cells["coarse"], cells["coarse"], probabilities, box, flags)

    def difference(self, first: Classification, second: Classification) -> float:
        return np.max([abs(p - second.probabilities[name]) for name, p in first.probabilities.items()])

    def combine(self, results: Sequence[Classification]) -> Classification | None:
        if not (used := [result for result in results if NO_EMBRYO not in result.flags]):
            return None
        fine = np.mean([[result.probabilities[name] for name in self.classes] for result in used], 0)
        common = set.intersection(*(set(result.flags) for result in used)) - {UNCERTAIN}
        return self.classify(fine, [], sorted(common))

    def describe(self) -> dict[str, Any]:
        return {"fine": self.classes.fine, "coarse": self.classes.coarse}

    def summary(self, result: Classification) -> dict[str, str]:
        return {"fine": result.fine, "coarse": result.coarse}
