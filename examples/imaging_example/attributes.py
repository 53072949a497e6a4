"""A new task: several yes/no attributes of each image, as in `task=attributes columns.label=[a,b]`."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from imaging import Settings, UserError
from imaging.data.dataset import Dataset
from imaging.evaluation.auc import auc_estimate
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.report import with_interval
from imaging.inference.spec import ModelSpec
from imaging.tasks.image_level.pipeline import ImageLevelPipeline
from imaging.tasks.image_level.protocols import IMAGE_FLAGS, NO_EMBRYO, ImageTargets, image_flags
from imaging.tasks.protocols import Assessment, Decoder, Outputs, Report, Results, Row
from imaging.tasks.registry import Task
from imaging.training.module import BaseModule

ANSWERS = {"yes": 1, "true": 1, "1": 1, "no": 0, "false": 0, "0": 0}


@dataclass
class Attributes:
    """What a model predicts. It is stored in model.json."""

    names: list[str]


@dataclass
class Prediction:
    """The result for one image."""

    probabilities: np.ndarray  # (attributes,); NaN where no embryo was found
    flags: list[str]


class AttributeTargets(ImageTargets):
    """`answers` has the shape (images, attributes), with NaN where a cell is neither yes nor no."""

    loss_name = "log loss"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self.names = spec.output.names
        if missing := [name for name in self.names if not dataset.has(name)]:
            raise UserError(f"{dataset.source} has no column '{missing[0]}'.")
        rows = [[ANSWERS.get(sample[name].lower(), np.nan) for name in self.names] for sample in dataset]
        self.answers = np.array(rows, np.float32)

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Attributes:
        if not dataset.targets:
            raise UserError("Name the yes/no columns with columns.label=[a,b].")
        return Attributes(dataset.targets)

    def problems(self) -> list[str]:
        return [
            f"{self.samples[row].where}: '{self.names[column]}' must be yes or no."
            for row, column in np.argwhere(np.isnan(self.answers))
        ]

    def encode(self) -> np.ndarray:
        return self.answers

    def stratify_key(self, index: int, target: None) -> str:
        return str(self.answers[index])

    def loss(self, index: int, result: Prediction) -> float:
        p_answer = np.where(self.answers[index], result.probabilities, 1 - result.probabilities)
        return float(-np.log(np.nan_to_num(p_answer, nan=0.5).clip(1e-7)).mean())


class AttributeModule(BaseModule):
    """Trains with binary cross-entropy."""

    score = "accuracy"

    @classmethod
    def from_settings(cls, network: nn.Module, spec: ModelSpec, settings: Settings) -> Self:
        return cls(network, nn.BCEWithLogitsLoss())

    def scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"accuracy": ((logits > 0) == (targets > 0.5)).float().mean()}


class AttributePipeline(ImageLevelPipeline):
    """Gives `probabilities`, shape (batch, attributes). They are not calibrated."""

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return len(spec.output.names)

    def activate(self, logits: Tensor, spec: ModelSpec) -> dict[str, Tensor]:
        return {"probabilities": logits.sigmoid()}


class AttributeDecoder(Decoder):
    """Gives the column `p_<name>` for each attribute."""

    flag_meanings = IMAGE_FLAGS

    def decode(self, outputs: Outputs) -> Prediction:
        flags = image_flags(outputs)
        return Prediction(np.where(NO_EMBRYO in flags, np.nan, outputs["probabilities"].astype(float)), flags)

    def columns(self, result: Prediction | None) -> Row:
        names = self.spec.output.names
        return {f"p_{name}": result and result.probabilities[at] for at, name in enumerate(names)}

    def parse(self, cells: dict[str, str], flags: list[str]) -> Prediction:
        return Prediction(np.array([float(cells[key] or "nan") for key in self.columns(None)]), flags)

    def difference(self, first: Prediction, second: Prediction) -> float:
        return float(np.abs(np.nan_to_num(first.probabilities) - np.nan_to_num(second.probabilities)).max())

    def describe(self) -> dict[str, Any]:
        return {"attributes": self.spec.output.names}


class AttributeReport(Report):
    """The accuracy and AUC of each attribute, with intervals that allow for patients."""

    score_name = "Accuracy"

    def assess(
        self, targets: AttributeTargets, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        jackknife, assessment = Jackknife(groups, folds), Assessment({"attributes": {}}, [])
        truth = targets.answers[list(results)] == 1
        predicted = np.array([result.probabilities for result in results.values()])
        for name, yes, p in zip(targets.names, truth.T, predicted.T, strict=True):
            right = np.where(yes, p > 0.5, p <= 0.5)  # no prediction counts as wrong
            accuracy = partial(jackknife.proportion, right)  # takes a subgroup's mask too
            scores = {"accuracy": accuracy(), "AUC": auc_estimate(jackknife, yes, np.nan_to_num(p, nan=0.5))}
            assessment.metrics["attributes"][name] = scores
            assessment.headline += [(f"{name}: {key}", with_interval(each)) for key, each in scores.items()]
            assessment.measures[f"{name}: accuracy"] = accuracy
        return assessment


class AttributesTask(Task):
    """Names the parts. pyproject.toml registers it."""

    output = Attributes
    targets = AttributeTargets
    module = AttributeModule
    pipeline = AttributePipeline
    decoder = AttributeDecoder
    report = AttributeReport
    settings = ("columns.label",)
