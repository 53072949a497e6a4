"""Training with one held-out test set, and cross-validation: the same steps on other partitions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset, read_dataset
from imaging.data.splits import Partition
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.curves import learning_curves
from imaging.evaluation.methods import Methods
from imaging.files import PathLike, atomically
from imaging.memo import Memo
from imaging.progress import progress
from imaging.runs.check import CheckedData, check_for_training
from imaging.runs.evaluate import write_results
from imaging.runs.methods import training_methods
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.records import (
    data_hashes,
    describe_recipe,
    signature,
    write_config,
    write_model_card,
    write_splits,
)
from imaging.runs.results import Predictions
from imaging.tasks.protocols import Row

if TYPE_CHECKING:
    from imaging.training.learner import FoldResult, Learner

log = logging.getLogger(__name__)
Method = Literal["training", "cross-validation", "validation"]
NOT_A_TEST = (
    "These figures come from the validation images, which also chose the epoch, the calibration and the "
    "winning trial. They are for choosing, not for reporting."
)


@dataclass
class Source:
    """A data set, and what runs on it can share."""

    dataset: Dataset
    hashes: dict[str, str]
    memo: Memo = field(default_factory=Memo)

    @classmethod
    def read(cls, data: PathLike, settings: Settings) -> Source:
        """List the data set, and hash its files."""
        dataset = read_dataset(Path(data), settings.data_options)
        return cls(dataset, data_hashes(dataset))


def train(
    data: PathLike, settings: Settings, out: PathLike | None = None, method: Method = "training"
) -> Path:
    """Return the run folder. Continues an unfinished run of the same settings and data."""
    settings.refuse_unused(method)
    source = Source.read(data, settings)
    folder = choose_output(
        out, default_name(settings, method), {"method": method, **signature(settings, source.hashes)}
    )
    run(source, settings, folder, method)
    log.info("Next: imaging predict %s IMAGES", folder)
    return folder


def default_name(settings: Settings, method: Method) -> str:
    """Return the name of the run's folder under runs/."""
    return f"{settings.task.name}-cv" if method == "cross-validation" else settings.task.name


def run(
    source: Source,
    settings: Settings,
    folder: Path,
    method: Method,
    watch: Callable[[list[dict[str, float]]], None] = lambda history: None,
) -> None:
    """Fill a run folder. With the method `validation`, the test images stay closed."""
    started = source.memo.clock()
    checked = check_for_training(source.dataset, settings, method == "cross-validation", source.memo)
    log.info("%s", checked.describe(np.arange(len(source.dataset))))
    with claim_output(folder, {"method": method, **signature(settings, source.hashes)}):
        spec, continued = checked.targets.spec, (folder / "checkpoints").exists()
        learner = spec.parts.learner(checked.training_set(settings), source.memo)
        log.info("%s on %s", "Continuing" if continued else "Training", learner.device)
        write_config(folder, settings, source.dataset, source.hashes, method, str(learner.device))
        write_splits(folder, checked)
        history, losses, predictions = [], [], Predictions(spec, source.dataset.samples, folder)
        for partition in progress("models", checked.partitions):
            result = learner.learn(partition, folder, watch)
            history += result.history
            write_table(folder / "history.csv", history)
            losses += _validate(learner, result, partition, predictions if method == "validation" else None)
            if method != "validation":
                predictions.add(partition.test, learner.predict(result.spec, result.network, partition.test))
                record_fold(predictions, checked, partition)
            if partition is checked.partitions[-1]:
                _save(folder / "model", checked, result, partition)
            elif settings.keep_folds:
                _save(folder / "folds" / partition.slug.removeprefix("fold-"), checked, result, partition)
        if losses:
            write_table(folder / "validation.csv", losses)
        seconds = None if continued else round(source.memo.clock() - started, 1)
        duration = "in several sittings" if seconds is None else f"{seconds:.0f} s"
        facts = describe_run(checked, settings, method) | {"Device": f"{learner.device}, {duration}"}
        curves = learning_curves(history, spec.parts.report.score_name)
        methods = training_methods(checked, settings, method, folder)
        conclude(checked, predictions, facts, {"method": method, "seconds": seconds}, methods, [curves])


def _validate(
    learner: Learner, fold: FoldResult, partition: Partition, predictions: Predictions | None
) -> list[Row]:
    """Return the rows of validation.csv, and add the validation images' results to any `predictions`."""
    targets, rows = learner.data.targets, []
    for network, val in fold.validations:
        for index, result in zip(val.tolist(), learner.predict(fold.spec, network, val), strict=True):
            if isinstance(result, UserError):
                raise result
            rows.append(
                {
                    "model": partition.name,
                    "image": targets.samples[index].name,
                    "loss": targets.loss(index, result),
                }
            )
            if predictions:
                predictions.add([index], [result])
    return rows


def _save(folder: Path, checked: CheckedData, fold: FoldResult, partition: Partition) -> None:
    from imaging.inference.store import write_model

    with atomically(folder) as scratch:
        write_model(scratch, checked.mark_seen(fold.spec, partition.train), fold.network)


def describe_run(checked: CheckedData, settings: Settings, method: Method) -> dict[str, str]:
    """Return the report's lines on the split, the training data and the recipe."""
    origin = "as the data gives them" if checked.dataset.has("fold") else "stratified"
    splits = {
        "training": "One model, scored on a held-out test set.",
        "validation": "One model, scored on validation images. The test set stayed closed.",
        "cross-validation": f"{len(checked.partitions) - 1} folds, {origin}. The figures pool the "
        "out-of-fold predictions. They estimate the stored model, which is trained alike on all folds.",
    }
    return {
        "Split": splits[method],
        "Stored model trained on": checked.describe(checked.partitions[-1].train),
        "Recipe": describe_recipe(settings),
    }


def conclude(
    checked: CheckedData,
    predictions: Predictions,
    facts: dict[str, str],
    details: dict[str, Any],
    methods: Methods,
    sections: list,
) -> None:
    """Write the results, and the card of the model that is in their folder."""
    last, notes = checked.partitions[-1], [NOT_A_TEST] if details["method"] == "validation" else []
    if unused := len(checked.dataset) - len(last.train) - len(last.test):
        notes.append(f"The {unused} images whose split is 'test' were left out. Score them with evaluate.")
    results = write_results(checked, predictions, facts, details, methods, sections, notes)
    write_model_card(predictions.folder / "model", facts, results.headline, notes + checked.notes())


def record_fold(predictions: Predictions, checked: CheckedData, partition: Partition) -> None:
    """Note the fold of the partition's test images, unless the data has a column that says it."""
    if partition.name.startswith("fold ") and not checked.dataset.has("fold"):
        predictions.folds |= dict.fromkeys(partition.test.tolist(), partition.name.removeprefix("fold "))
