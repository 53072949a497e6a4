"""The classes of each target, and each target's share of a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import accumulate, pairwise
from typing import Any

from imaging.inference.spec import ModelSpec
from imaging.tasks.classification.hierarchy import Hierarchy


@dataclass(frozen=True)
class ClassesByTarget:
    """The classes of each target, in the order of the logits."""

    targets: dict[str, Hierarchy]

    def __post_init__(self) -> None:
        given: dict[str, Any] = self.targets
        for name, classes in given.items():
            if isinstance(classes, dict):  # as model.json holds them
                self.targets[name] = Hierarchy(
                    **{item.name: classes[item.name] for item in fields(Hierarchy)}
                )

    @property
    def logits(self) -> dict[str, slice]:
        """Each target's columns of the logits."""
        return self._slices(len)

    @property
    def shares(self) -> dict[str, slice]:
        """Each target's columns of the encoded labels, which are its `Labels.shares`."""
        return self._slices(lambda classes: len(classes.labels))

    @property
    def ranked(self) -> str:
        """The target that ranks embryos: the first whose classes have an order, or else the first."""
        return min(self.targets, key=lambda name: self.targets[name].class_scores is None)

    def title(self, name: str) -> str:
        """Return a target's name for reports."""
        return name

    def _slices(self, width: Callable[[Hierarchy], int]) -> dict[str, slice]:
        ends = pairwise(accumulate(map(width, self.targets.values()), initial=0))
        return {name: slice(*each) for name, each in zip(self.targets, ends, strict=True)}


def target_specs(spec: ModelSpec) -> dict[str, ModelSpec]:
    """Return each target's description, as if it were a classifier of its own."""
    return {
        name: replace(spec, kind="classification", output=classes, calibration=own(name, spec.calibration))
        for name, classes in spec.output.targets.items()
    }


def owned(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a target's outputs or calibration under keys that name it, such as `stage.temperature`."""
    return {f"{name}.{key}": value for key, value in values.items()}


def own(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `owned` for one target."""
    return {key.removeprefix(f"{name}."): each for key, each in values.items() if key.startswith(f"{name}.")}


def target_column(name: str, column: str) -> str:
    """Return what a classifier's column of predictions.csv is called for one of several targets."""
    if column.startswith("p_"):
        return f"p_{name}_{column.removeprefix('p_')}"
    named = {"fine": name, "true_class": f"true_{name}", "true_class_p": f"true_{name}_p"}
    return (named | {"suspect_label": f"suspect_{name}"}).get(column, f"{name}_{column}")
