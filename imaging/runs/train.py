"""Training with one held-out test set, and cross-validation: the same steps on other partitions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from imaging.data.dataset import Dataset, read_dataset
from imaging.data.splits import Partition
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.curves import learning_curves
from imaging.files import PathLike, atomically
from imaging.memo import Memo
from imaging.runs.outputs import choose_output, claim_output
from imaging.progress import progress
from imaging.config.settings import Settings
from imaging.runs.check import Checked, check_for_training
from imaging.runs.evaluate import write_results
from imaging.runs.predict import result_row
from imaging.runs.records import (
    data_hashes,
    describe_recipe,
    signature,
    write_config,
    write_model_card,
    write_splits,
)
from imaging.tasks.base import Row

if TYPE_CHECKING:
    from imaging.training.learner import Learner, FoldResult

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
    def read(cls, data: PathLike) -> "Source":
        dataset = read_dataset(Path(data))
        return cls(dataset, data_hashes(dataset))


def train(
    data: PathLike, settings: Settings, out: PathLike | None = None, method: Method = "training"
) -> Path:
    """Returns the run folder. Continues an unfinished run of the same settings and data."""
    source = Source.read(data)
    folder = choose_output(
        out, default_name(settings, method), {"method": method, **signature(settings, source.hashes)}
    )
    run(source, settings, folder, method)
    log.info("Next: imaging predict %s IMAGES", folder)
    return folder


def default_name(settings: Settings, method: Method) -> str:
    return settings.task.name + "-cv" * (method == "cross-validation")


def run(
    source: Source,
    settings: Settings,
    folder: Path,
    method: Method,
    watch: Callable[[list[dict[str, float]]], None] = lambda history: None,
) -> None:
    """Fills a run folder. With the method `validation`, the test images stay closed."""
    started, continued = source.memo.clock(), (folder / "checkpoints").exists()
    checked = check_for_training(source.dataset, settings, method == "cross-validation", source.memo)
    log.info("%s", checked.describe(np.arange(len(checked.units))))
    with claim_output(folder, {"method": method, **signature(settings, source.hashes)}):
        learner = checked.task.learner(settings, checked.loaded, source.memo)
        log.info("%s on %s", "Continuing" if continued else "Training", learner.device)
        write_config(folder, settings, source.dataset, source.hashes, method, str(learner.device))
        write_splits(folder, checked)
        history, losses = [], []
        rows: dict[int, Row] = {}
        for partition in progress("models", checked.partitions):
            learnt = learner.learn(partition, folder, watch)
            history += learnt.history
            write_table(folder / "history.csv", history)
            found, scored = _score(checked, learner, learnt, partition, folder, method)
            losses += found
            rows |= scored
            if partition is checked.partitions[-1]:
                _save(folder / "model", checked, learnt, partition)
            elif settings.keep_folds:
                _save(folder / "folds" / partition.slug.removeprefix("fold-"), checked, learnt, partition)
        write_table(folder / "validation.csv", losses)
        seconds = None if continued else round(source.memo.clock() - started, 1)
        facts = describe_run(checked, settings, method) | {
            "Device": f"{learner.device}, "
            + ("in several sittings" if seconds is None else f"{seconds:.0f} s")
        }
        conclude(
            folder,
            checked,
            rows,
            facts,
            {"method": method, "seconds": seconds},
            [learning_curves(history, checked.task.score_name)],
        )


def _score(
    checked: Checked, learner: "Learner", learnt: "FoldResult", partition: Partition, folder: Path, method: Method
) -> tuple[list[Row], dict[int, Row]]:
    """The loss on each validation image, and the rows of predictions.csv."""
    task, losses, rows = checked.task, [], {}
    for network, val in learnt.rounds:
        for index, result in zip(val.tolist(), learner.results(learnt.spec, network, val), strict=True):
            if isinstance(result, UserError):
                raise result
            losses.append(
                {"model": partition.name, "image": task.samples[index].name, "loss": task.loss(index, result)}
            )
            if method == "validation":
                rows[index] = result_row(task, index, result, folder)
    if method != "validation":
        results = learner.results(learnt.spec, learnt.network, partition.test)
        for index, result in zip(partition.test.tolist(), results, strict=True):
            rows[index] = result_row(task, index, result, folder) | fold_column(checked, partition)
    return losses, rows


def _save(folder: Path, checked: Checked, learnt: "FoldResult", partition: Partition) -> None:
    from imaging.inference.store import save_model

    seen = {checked.spectra[index] for index in partition.train} | set(checked.inherited)
    with atomically(folder) as scratch:
        save_model(scratch, replace(learnt.spec, training_spectra=sorted(seen)), learnt.network)


def describe_run(checked: Checked, settings: Settings, method: Method) -> dict[str, str]:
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
    folder: Path,
    checked: Checked,
    rows: dict[int, Row],
    facts: dict[str, str],
    details: dict[str, Any],
    sections: list,
) -> None:
    """Writes the results, and the card of the model that is in the folder."""
    last, notes = checked.partitions[-1], [NOT_A_TEST] * (details["method"] == "validation")
    if unused := len(checked.units) - len(last.train) - len(last.test):
        notes.append(f"The {unused} images whose split is 'test' were left out. Score them with evaluate.")
    results = write_results(folder, checked, dict(sorted(rows.items())), facts, details, sections, notes)
    write_model_card(folder / "model", checked.task.spec, facts, results.headline, notes + checked.notes())


def fold_column(checked: Checked, partition: Partition) -> Row:
    drawn_here = partition.name.startswith("fold ") and not checked.dataset.has("fold")
    return {"fold": partition.name.removeprefix("fold ")} if drawn_here else {}
