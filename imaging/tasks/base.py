"""What a workflow may ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset, Sample
from imaging.data.splits import Partition
from imaging.evaluation.report import Section
from imaging.evaluation.subgroups import Measures
from imaging.inference.spec import ModelSpec
from imaging.memo import Memo

if TYPE_CHECKING:
    from imaging.training.learner import Learner

Row = dict[str, Any]  # the task's own columns of predictions.csv


@dataclass
class Assessment:
    metrics: dict[str, Any]
    headline: list[tuple[str, str]]  # for the terminal, the top of the report and the model card
    sections: list[Section]
    scores: list[Row]  # further columns for each image
    measures: Measures  # for subgroups


class Task(ABC):
    """A kind of model, applied to some samples. Indices are into `samples`."""

    score_name: str  # on learning curves
    loss_name: str
    difference_name: str

    def __init__(self, spec: ModelSpec, samples: list[Sample]) -> None:
        self.spec, self.samples = spec, samples

    @classmethod
    @abstractmethod
    def for_training(cls, settings: Settings, dataset: Dataset) -> Self: ...

    @staticmethod
    @abstractmethod
    def draw(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """A synthetic image of this height and width."""

    @staticmethod
    @abstractmethod
    def difference(first: Any, second: Any) -> float:
        """Between two predictions for one image."""

    @abstractmethod
    def target_problems(self, dataset: Dataset) -> list[str]:
        """Problems that show without opening a file. Raises where the data is not for this task at all."""

    @abstractmethod
    def read_target(self, index: int, pixels: np.ndarray) -> Any:
        """Checks the target against its image."""

    @abstractmethod
    def shrink(self, pixels: np.ndarray, target: Any) -> Any:
        """The small copy that training keeps."""

    @abstractmethod
    def stratify_key(self, index: int, target: Any) -> Any:
        """What splits should spread evenly. The target is None for a file with a problem."""

    def strata(self, stratify_keys: list[Any]) -> np.ndarray:
        return np.array(stratify_keys)

    def conflict(self, index: int, other: int) -> bool:
        """Whether one picture cannot have both of these targets."""
        return False

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        return []

    @abstractmethod
    def describe(self, indices: np.ndarray) -> str:
        """The targets of these images, in a sentence."""

    def notes(self) -> list[str]:
        return []

    @abstractmethod
    def learner(self, settings: Settings, loaded: Sequence[Any], memo: Memo) -> "Learner": ...

    @abstractmethod
    def record(self, index: int, result: Any, out: Path, rois: bool) -> Row:
        """Writes a prediction's files and gives its columns, all blank if the result is None."""

    @abstractmethod
    def restore(self, index: int, cells: dict[str, str], source: Path, out: Path) -> Row:
        """Undoes the writing of a `record` to the run folder `source`, and copies its files."""

    @abstractmethod
    def loss(self, index: int, result: Any) -> float:
        """What a sweep judges trials by. It does not depend on the loss that they trained with."""

    @abstractmethod
    def assess(self, rows: dict[int, Row], units: np.ndarray, out: Path) -> Assessment:
        """Scores the predictions. `units` has one number for each of them."""

    @abstractmethod
    def overview(self, rows: dict[int, Row], shown: list[int], out: Path) -> list[Section]:
        """Reports on predictions that have no targets, with pictures of those `shown`."""
