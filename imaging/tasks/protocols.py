"""The parts of a task that need no torch. Indices are into the data set's samples."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset, Sample
from imaging.data.folders import distinct_names
from imaging.data.splits import Partition
from imaging.errors import UserError
from imaging.evaluation.report import Section
from imaging.evaluation.subgroups import Measures
from imaging.inference.spec import ModelSpec

Outputs = dict[str, np.ndarray]  # a pipeline's tensors for one image
Row = dict[str, Any]  # columns of predictions.csv
Results = dict[int, Any]  # by index. Every result has a list of `flags`


@dataclass(frozen=True)
class Order:
    """How a model ranks a patient's embryos."""

    by: str  # what the score is, such as "the probability of good"
    near_tie: float | Callable[[Any], float]  # the largest gap that is a near tie; it may depend on a result


class Targets(ABC):
    """The labels or masks of a data set."""

    loss_name = "loss"
    label_columns: Sequence[str] = ()  # the keys of those that it finds by itself; they are not subgroups

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        self.spec, self.dataset, self.samples = spec, dataset, dataset.samples

    @staticmethod
    @abstractmethod
    def output(settings: Settings, dataset: Dataset) -> Any:
        """Return the task's `output` for a model that is to be trained on this data."""

    @abstractmethod
    def read(self, index: int, pixels: np.ndarray) -> Any:
        """Return an image's target, or raise a UserError. `pixels` is the image, to check a mask against."""

    @abstractmethod
    def loss(self, index: int, result: Any) -> float:
        """Return the error of a prediction, by which sweeps rank trials whatever loss they trained with."""

    def problems(self) -> list[str]:
        """Return the problems that show without opening an image."""
        return []

    def split_problems(self, partitions: list[Partition]) -> list[str]:
        """Return the reasons why these partitions cannot be trained or scored."""
        return []

    def stratify_key(self, index: int, target: Any) -> Any:
        """Return what splits should spread evenly: a class, or a float, which is cut at its terciles."""
        return target

    def label(self, index: int) -> Any:
        """Return the class or number that colours an image on `explain`'s map, as `Decoder.summary` does."""
        return self.stratify_key(index, None)

    def conflict(self, index: int, other: int) -> bool:
        """Return whether one picture cannot have both of these targets."""
        return False

    def true_score(self, index: int) -> tuple[float, float] | None:
        """Return the lowest and highest `Decoder.score` that an image's target stands for, or None.

        The two differ for a vague target, such as a coarse label.
        """
        return None

    def describe(self, indices: np.ndarray) -> str:
        """Return a phrase that sums up the targets of these images."""
        return ""

    def notes(self) -> list[str]:
        """Return sentences for the report and the model card."""
        return []


class Decoder(ABC):
    """Turns a pipeline's outputs into a typed result, and a result into columns of predictions.csv."""

    difference_name = "the difference"
    file_columns: tuple[str, ...] = ()  # those that name a file beside predictions.csv
    draws_outlines = False
    # Whether objects.csv is written. A saved result then has a list of `objects`, which are numbered from 1.
    # Each has `flags`, and a `box` of left, top, width and height.
    lists_objects = False
    flag_meanings: ClassVar[dict[str, str]] = {}  # a sentence for each flag that it raises, for reports

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @abstractmethod
    def decode(self, outputs: Outputs) -> Any:
        """Return the result for one image."""

    @abstractmethod
    def columns(self, result: Any) -> Row:
        """Return the columns of a saved result. For None, an image that was not read, all are None."""

    @abstractmethod
    def parse(self, cells: dict[str, str], flags: list[str]) -> Any:
        """Return the saved result that a row of predictions.csv holds. `cells` is by `column_key`."""

    @abstractmethod
    def difference(self, first: Any, second: Any) -> float:
        """Return how far two results for one image differ. An export must stay within 0.001."""

    def set_scale(self, result: Any, um_per_px: float | None) -> None:  # noqa: B027
        """Adjust a result from `decode` to its image's pixel size, if the prediction depends on that."""

    def save(self, result: Any, sample: Sample, name: str, folder: Path, rois: bool) -> Any:
        """Write a result's large parts into the folder under `name`, and return what is kept in memory."""
        return result

    def object_columns(self, each: Any, um_per_px: float | None) -> Row:
        """Return one object's measures or calls for objects.csv. For None, all are None."""
        return {}

    def parse_objects(self, result: Any, rows: list[dict[str, str]], folder: Path) -> list[Any]:
        """Return the `objects` of a result from `parse`, given its rows of objects.csv and their folder."""
        return []

    def combine(self, results: Sequence[Any]) -> Any:
        """Return one result for several focal planes of an object, or None if none shows it."""
        raise UserError("--combine is for classifiers. Leave it out.")

    def uncertainty(self, result: Any) -> float:
        """Return a number that puts the saved outlines most in need of correction first, highest first."""
        return len(result.flags)

    def order(self) -> Order | str:
        """Return how results are ranked, or a sentence on how to give them an order, or "" if none can be."""
        return ""

    def score(self, result: Any) -> float | None:
        """Return the number that ranks a result, highest first, or None if it has no prediction."""
        return None

    def summary(self, result: Any) -> dict[str, Any]:
        """Return the columns of `explain`'s features.csv. The first colours its map."""
        return self.columns(result)

    def describe(self) -> dict[str, Any]:
        """Return what the outputs mean, for an export's metadata."""
        return {}


@dataclass
class Assessment:
    """The scores of a set of predictions."""

    metrics: dict[str, Any]  # for metrics.json
    headline: list[tuple[str, str]]  # for the terminal, the top of the report and the model card
    sections: list[Section] = field(default_factory=list)
    scores: list[Row] = field(default_factory=list)  # further columns for each image
    measures: Measures = field(default_factory=dict)  # for subgroups
    notes: list[str] = field(default_factory=list)  # advice that follows from the scores


@dataclass
class TaskMethods:
    """What methods.md says of a task: whole sentences in the past tense, which name no patient or file.

    An empty one is left out. `imaging.evaluation.references` has the papers that they may cite.
    """

    reference: str = ""  # what the labels or masks are
    locating: str = "The object was located in each image and cropped."  # used with `model.locate`
    size: int | None = None  # the network's input, if it is not `model.size`
    loss: str = "the task's loss"  # a phrase, after "Training minimised"
    calibration: str = ""  # what was fitted on validation images
    output: str = ""  # what is predicted, and any rule or threshold
    imbalance: str = ""  # how unequal classes were handled
    measures: str = ""  # how predictions were scored


class Report(ABC):
    """Scores and pictures saved results. `folder` is the run's."""

    score_name = "Score"  # on learning curves

    def __init__(self, spec: ModelSpec, samples: list[Sample], folder: Path) -> None:
        self.spec, self.samples, self.folder = spec, samples, folder

    @cached_property
    def names(self) -> list[str]:
        """Each image's file name for captions, with its folders if another image has the same."""
        paths = [sample.path for sample in self.samples]
        counts = Counter(path.name for path in paths)
        return [
            path.name if counts[path.name] == 1 else Path(name).with_name(path.name).as_posix()
            for path, name in zip(paths, distinct_names(paths), strict=True)
        ]

    @abstractmethod
    def assess(
        self, targets: Any, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        """Score the results against the task's `Targets`.

        `groups` has a number for each result, and so has `folds` after cross-validation. Pass both to
        `Jackknife` for intervals.
        """

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        """Return sections on results that have no targets, with pictures of those `shown`."""
        return []

    def limits(self) -> list[str]:
        """Return sentences on what the model cannot do, which `predict` shows with its results."""
        return []

    def methods(self, targets: Any, settings: Settings | None) -> TaskMethods:
        """Return the task's sentences for methods.md. Here `spec` is the trained model's.

        `targets` is None in predict, and `settings` is None wherever the model was trained earlier.
        """
        return TaskMethods()

    def facts(self) -> dict[str, str]:
        """Return lines for reports and the model card on what the model predicts."""
        return {}
