"""Chooses among a sweep's trials, and scores the choice on images that had no part in it."""

import logging
import shutil
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from imaging.config.compose import key_of
from imaging.config.instantiate import target_names, trust
from imaging.data.splits import Partition
from imaging.data.tables import read_table
from imaging.evaluation.methods import in_words
from imaging.evaluation.report import Grid, Section, counted, number
from imaging.files import atomically, write_bytes
from imaging.inference.opening import open_model
from imaging.runs.check import check_for_training
from imaging.runs.methods import training_methods
from imaging.runs.results import Predictions
from imaging.runs.train import Method, Source, conclude, describe_run, record_fold
from imaging.sweeps.trials import Trial
from imaging.tasks.protocols import Row

log = logging.getLogger(__name__)


def validation_losses(trials: list[Trial], model: str = "model") -> dict[int, float]:
    """Return each finished trial's mean loss on the validation images that all have for this model."""
    losses = {trial.number: trial.losses()[model] for trial in trials if trial.status == "done"}
    common = [
        image for image in next(iter(losses.values()), {}) if all(image in each for each in losses.values())
    ]
    return {trial: fmean(each[image] for image in common) for trial, each in losses.items()}


def best_trial(trials: list[Trial], model: str = "model") -> Trial:
    """Return the first seed of the recipe with the lowest mean loss: a lucky seed is no finding."""
    losses, seeds = validation_losses(trials, model), defaultdict(list)
    for trial in trials:
        if trial.number in losses:
            seeds[trial.recipe].append(trial)
    return min(seeds.values(), key=lambda runs: fmean(losses[trial.number] for trial in runs))[0]


def trial_rows(trials: list[Trial]) -> list[Row]:
    """Return the rows of trials.csv."""
    losses = validation_losses(trials)
    return [
        {
            "trial": trial.number,
            "status": trial.status,
            "overrides": " ".join(trial.words),
            "validation_loss": losses.get(trial.number),
            "cause": trial.cause,
        }
        for trial in trials
    ]


def report_choice(source: Source, trials: list[Trial], folder: Path, method: Method, searched: bool) -> None:
    """Make the sweep's folder a run folder of the winner. With `searched`, Optuna drew the trials."""
    winner = best_trial(trials)
    assert winner.settings
    log.info("Chosen: trial %d, %s", winner.number, " ".join(winner.words))
    checked = check_for_training(source.dataset, winner.settings, method == "cross-validation", source.memo)
    with atomically(folder / "model") as scratch:
        shutil.copytree(winner.folder / "model", scratch)
    for name in ("config.yaml", "splits.csv", "history.csv"):
        write_bytes(folder / name, (winner.folder / name).read_bytes())
    facts = describe_run(checked, winner.settings, method)
    facts["Chosen"] = (
        f"Trial {winner.number} of {len(trials)}, by {checked.targets.loss_name} on validation images."
    )
    table = [
        [*list(row.values())[:3], number(row["validation_loss"], 4), row["cause"]]
        for row in trial_rows(trials)
    ]
    section = Section(
        "Trials",
        [Grid(["Trial", "Status", "Settings", f"Validation {checked.targets.loss_name}", ""], table)],
    )
    details: dict[str, Any] = {"method": method, "seconds": None, "trial": winner.number}
    predictions = Predictions(checked.targets.spec, source.dataset.samples, folder)
    if method == "training":
        with trust(*target_names(winner.settings.network)):  # the user has just named it
            model = open_model(folder, winner.settings.trainer.device)
        test = checked.partitions[0].test
        predictions.add(test, model.predict_samples([source.dataset.samples[index] for index in test]))
    else:
        chosen = {each.name: best_trial(trials, each.name) for each in checked.partitions[:-1]}
        for partition in checked.partitions[:-1]:
            _copy_predictions(chosen[partition.name], partition, predictions)
            record_fold(predictions, checked, partition)
        details["trial_by_fold"] = {name: trial.number for name, trial in chosen.items()}
        facts["Corrected for choosing"] = (
            "Nested cross-validation: each fold is predicted by the trial that its validation images chose, "
            + "; ".join(f"{name} by trial {trial.number}" for name, trial in chosen.items())
            + ". The best out-of-fold figure of any trial is flattered by being picked; these are not."
        )
        log.info("Corrected for choosing, by nested cross-validation:")
    choice = _choice_sentences(trials, checked.targets.loss_name, method, searched)
    methods = training_methods(checked, winner.settings, method, folder, choice)
    conclude(checked, predictions, facts, details, methods, [section])


def _choice_sentences(trials: list[Trial], loss: str, method: Method, searched: bool) -> list[str]:
    """For methods.md. It gives the keys that varied but not their values, which may be paths."""
    words = [word for trial in trials for word in trial.words]
    varied = dict.fromkeys(key_of(word) for word in words if words.count(word) < len(trials))
    nested, stopped = method != "training", sum(trial.status != "done" for trial in trials)
    search = f"a {'random' if nested else 'Bayesian'} search in Optuna (Akiba et al., 2019)"
    return [
        f"Hyperparameters were chosen among {counted(len(trials), 'trial')} of "
        f"{search if searched else 'a grid'}"
        + f" over {in_words(varied)}" * bool(varied)
        + f", by the {loss} on validation images"
        + ", averaged over seeds" * ("seed" in varied)
        + ".",
        f"Of these trials, {stopped} failed or were stopped early." * bool(stopped),
        "The choice was made again within each fold, so the cross-validation is nested (Varma and Simon, "
        "2006)." * nested,
        f"The settings below are those chosen{' for the final model' * nested}.",
    ]


def _copy_predictions(trial: Trial, partition: Partition, predictions: Predictions) -> None:
    """Take the results of the partition's test images from a finished trial, with their files."""
    stored = {row["image"]: row.cells for row in read_table(trial.folder / "predictions.csv", ["image"]).rows}
    decoder, objects = predictions.decoder, defaultdict(list)
    if decoder.lists_objects and any(cells["objects"] != "0" for cells in stored.values()):
        for row in read_table(trial.folder / "objects.csv", ["image"]).rows:
            objects[row["image"]].append(row.cells)
    for index in partition.test.tolist():
        cells, rows = stored[predictions.samples[index].name], objects[predictions.samples[index].name]
        predictions.results[index] = decoder.parse(cells, cells["flag"].split("; ") if cells["flag"] else [])
        if rows:
            predictions.results[index].objects = decoder.parse_objects(
                predictions.results[index], rows, trial.folder
            )
        for name in filter(None, map(cells.get, decoder.file_columns)):
            write_bytes(predictions.folder / name, (trial.folder / name).read_bytes())
