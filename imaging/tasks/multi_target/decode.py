"""From the outputs for one image to a class for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from imaging.data.tables import column_key
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.decode import (
    UNCERTAIN,
    UNCERTAIN_BELOW,
    Classification,
    ClassificationDecoder,
)
from imaging.tasks.image_level.protocols import IMAGE_FLAGS, NO_EMBRYO
from imaging.tasks.multi_target.classes import own, owned, target_column, target_specs
from imaging.tasks.protocols import Decoder, Order, Outputs, Row


@dataclass
class Classifications:
    """The predictions for one image. A target that is undefined for it has no class and no probabilities."""

    targets: dict[str, Classification]
    box: list[int]
    flags: list[str]
    raw: dict[str, Classification] = field(repr=False, compare=False)  # as if every target were defined

    def __str__(self) -> str:
        return (
            "; ".join(f"{name} {each}" for name, each in self.targets.items() if each.fine) or "no prediction"
        )


class MultiTargetDecoder(Decoder):
    """Gives the columns `<target>`, `p_<target>_<class>` and `box`."""

    difference_name = ClassificationDecoder.difference_name

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.parts = {name: ClassificationDecoder(each) for name, each in target_specs(spec).items()}
        self.flag_meanings = IMAGE_FLAGS | {  # type: ignore[misc]
            _uncertain(name): f"The class predicted for {name} has p under {UNCERTAIN_BELOW}."
            for name in self.parts
        }

    def decode(self, outputs: Outputs) -> Classifications:
        return self.join(
            {name: part.decode(outputs | own(name, outputs)) for name, part in self.parts.items()}
        )

    def join(self, raw: dict[str, Classification]) -> Classifications:
        """Return one result from those of the targets."""
        first = next(iter(raw.values()))
        flags = [flag for flag in first.flags if flag != UNCERTAIN]
        targets = raw | {
            name: Classification(None, None, {}, first.box, flags) for name in self.undefined(raw)
        }
        uncertain = [_uncertain(name) for name, each in targets.items() if UNCERTAIN in each.flags]
        return Classifications(targets, first.box, flags + uncertain, raw)

    def undefined(self, raw: dict[str, Classification]) -> list[str]:
        """Return the targets that mean nothing, given the others."""
        return []

    def columns(self, result: Classifications | None) -> Row:
        row: Row = {}
        for name, part in self.parts.items():
            each = result.targets[name] if result else None
            cells = part.columns(each) | {"fine": each and each.fine}
            omitted = ["box", "coarse"] if part.classes.is_flat else ["box"]
            row |= {target_column(name, key): cell for key, cell in cells.items() if key not in omitted}
        return row | {"box": result and " ".join(map(str, result.box))}

    def parse(self, cells: dict[str, str], flags: list[str]) -> Classifications:
        shared, raw = [flag for flag in flags if flag not in map(_uncertain, self.parts)], {}
        for name, part in self.parts.items():
            keys = map(column_key, part.columns(None))
            written = {key: cells.get(target_column(name, key), "") for key in keys} | {"box": cells["box"]}
            if part.classes.is_flat:
                written["coarse"] = written["fine"] if part.classes.predicted_coarse else ""
            raw[name] = part.parse(written, shared + [UNCERTAIN] * (_uncertain(name) in flags))
        return self.join(raw)

    def difference(self, first: Classifications, second: Classifications) -> float:
        return max(part.difference(first.raw[name], second.raw[name]) for name, part in self.parts.items())

    def combine(self, results: Sequence[Classifications]) -> Classifications | None:
        if all(NO_EMBRYO in result.flags for result in results):
            return None
        raw: Any = {
            name: part.combine([each.raw[name] for each in results]) for name, part in self.parts.items()
        }
        return self.join(raw)

    def order(self) -> Order | str:
        """Rank by the first target whose classes have an order."""
        name = self.spec.output.ranked
        order = self.parts[name].order()
        return Order(f"{name}: {order.by}", order.near_tie) if isinstance(order, Order) else order

    def score(self, result: Classifications) -> float | None:
        return self.parts[name := self.spec.output.ranked].score(result.targets[name])

    def summary(self, result: Classifications) -> Row:
        return {name: each.fine for name, each in result.targets.items()}

    def describe(self) -> dict[str, Any]:
        return {
            key: each
            for name, part in self.parts.items()
            for key, each in owned(name, part.describe()).items()
        }


def _uncertain(name: str) -> str:
    return f"{UNCERTAIN}: {name}"
