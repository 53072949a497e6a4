"""From the three predicted parts to a grade."""

from dataclasses import dataclass

from imaging.tasks.classification.decode import NEAR_TIE, Classification
from imaging.tasks.gardner.grades import CLASSES, EARLY, TITLES, Grade
from imaging.tasks.multi_target.classes import ClassesByTarget
from imaging.tasks.multi_target.decode import Classifications, MultiTargetDecoder
from imaging.tasks.protocols import Order, Row

POINTS = {name: int(name) for name in CLASSES["expansion"]} | {"A": 2, "B": 1, "C": 0}  # for ranking


@dataclass(frozen=True)
class GardnerClasses(ClassesByTarget):
    """The classes of `expansion`, `icm` and `te`."""

    aliases: dict[str, str]  # so that `evaluate` reads grades as training did

    def title(self, name: str) -> str:
        return TITLES[name]


class Grading(Classifications):
    """The predicted grade of one image. `targets` has its parts, with their probabilities."""

    @property
    def grade(self) -> Grade:
        """The predicted parts. As text, it is a grade such as 4AB, or 1 or 2 alone."""
        return Grade(*(each.fine or "" for each in self.targets.values()))

    def __str__(self) -> str:
        chances = ", ".join(
            f"{each.probabilities[each.fine]:.2f}" for each in self.targets.values() if each.fine
        )
        return f"{self.grade} (p {chances})" if chances else "no prediction"


class GardnerDecoder(MultiTargetDecoder):
    """Gives `grade`, and the columns of each part."""

    def join(self, raw: dict[str, Classification]) -> Grading:
        return Grading(**vars(super().join(raw)))

    def undefined(self, raw: dict[str, Classification]) -> list[str]:
        return ["icm", "te"] if raw["expansion"].fine in EARLY else []

    def columns(self, result: Classifications | None) -> Row:
        return {"grade": str(result.grade) if isinstance(result, Grading) else None} | super().columns(result)

    def summary(self, result: Classifications) -> Row:
        return super().summary(result) | {"grade": self.columns(result)["grade"]}

    def order(self) -> Order:
        by = "the expected points of the grade: its expansion, plus 2 for each A and 1 for each B"
        return Order(by, NEAR_TIE * 9)  # from 1 to 10 points

    def score(self, result: Classifications) -> float | None:
        terms = [
            POINTS[name] * p for each in result.targets.values() for name, p in each.probabilities.items()
        ]
        return sum(terms) if terms else None
