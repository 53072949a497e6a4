"""Many trials on one split. Validation images choose among them, and test images score only the choice."""

import logging
from collections import defaultdict
from functools import partial
from pathlib import Path

from imaging.config.compose import key_of
from imaging.config.multirun import Overrides, Plan
from imaging.config.settings import Settings
from imaging.config.unused import NO_EFFECT
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.runs.check import check_for_training
from imaging.runs.outputs import Signature, choose_output, claim_output
from imaging.runs.records import signature
from imaging.runs.train import Method, Source, default_name
from imaging.sweeps.search import Search, TrialPruner
from imaging.sweeps.selection import report_choice, trial_rows, validation_losses
from imaging.sweeps.trials import Trial

log = logging.getLogger(__name__)


def sweep(data: PathLike, plan: Plan, out: PathLike | None = None, method: Method = "training") -> Path:
    """Return the sweep's folder. Continues an unfinished sweep of the same settings and data."""
    composed = [(words, _compose(plan, words, method)) for words in plan.grid()]
    valid = {number: each for number, (_, each) in enumerate(composed, 1) if isinstance(each, Settings)}
    if not valid:
        raise UserError(*dict.fromkeys(str(error) for _, error in composed))
    if not (plan.trials and plan.choices):  # such a search has only sampled its combinations
        _refuse_unused(composed)
    first = next(iter(valid.values()))
    if not first.split.val_fraction:
        raise UserError("A sweep judges its trials on validation images. Add split.val_fraction=0.2.")
    source = Source.read(data, first)
    if any(
        (each.task, each.split, each.data_options) != (first.task, first.split, first.data_options)
        for each in valid.values()
    ):
        raise UserError(
            "All trials share one task, data set and split. Vary task, columns.* and split.* by run."
        )
    marks = {"method": method, "the sweep": repr([[words for words, _ in composed], plan.intervals])}
    marks |= _signature(valid, source)
    folder = choose_output(out, f"{default_name(first, method)}-sweep", marks)
    # Before any trial, so that a fault in the data is not recorded as theirs.
    check_for_training(
        source.dataset, first, method == "cross-validation", source.memo, keep=False if plan.launch else None
    )
    each_method: Method = "validation" if plan.pick and method == "training" else method
    with claim_output(folder, marks):
        trials: list[Trial] = []

        def add(words: Overrides, settings: Settings | UserError) -> Trial:
            number = len(trials) + 1
            trial = Trial(
                number,
                words,
                folder / "trials" / str(number),
                settings if isinstance(settings, Settings) else None,
            )
            if not trial.settings:
                trial.stop("failed", str(settings))
            trials.append(trial)
            return trial

        def attempt(batch: list[Trial], pruner: TrialPruner | None = None) -> None:
            waiting = [trial for trial in batch if trial.status == "waiting"]
            if not plan.launch:
                for trial in waiting:
                    trial.run(source, each_method, pruner)
            elif waiting:
                plan.launch(folder, [partial(_job, data, trial, each_method, pruner) for trial in waiting])
                if lost := [trial.number for trial in waiting if trial.status == "waiting"]:
                    log.info("The jobs of trials %s ended early. See %s.", lost, folder / "jobs")
                    for trial in waiting:
                        if trial.status == "waiting":
                            trial.stop("failed", "Its job ended early: out of time or memory?")
            write_table(folder / "trials.csv", rows := trial_rows(trials))
            for row in (rows[trial.number - 1] for trial in batch):
                outcome = (
                    f"validation loss {row['validation_loss']:.4f}"
                    if row["status"] == "done"
                    else row["status"]
                )
                log.info(
                    "Trial %d of %d, %s: %s %s",
                    row["trial"],
                    plan.trials or len(composed),
                    row["overrides"],
                    outcome,
                    row["cause"],
                )

        if plan.trials:
            # In cross-validation, every validation image is another fold's test image.
            search = Search(plan, adaptive=method == "training")
            for _ in range(plan.trials):
                losses = validation_losses(trials)
                words, pruner = search.draw(
                    [(each.status, losses.get(each.number, 0), each.curve()) for each in trials]
                )
                attempt([add(words, _compose(plan, words, method))], pruner)
        else:
            every = [add(words, settings) for words, settings in composed]
            for batch in [every] if plan.launch else [[trial] for trial in every]:
                attempt(batch)
        if not any(trial.status == "done" for trial in trials):
            raise UserError(
                *(f"Trial {trial.number} ({' '.join(trial.words)}) failed: {trial.cause}" for trial in trials)
            )
        if plan.pick:
            report_choice(source, trials, folder, method, searched=bool(plan.trials))
    if failed := sum(trial.status == "failed" for trial in trials):
        log.info("%d of %d trials failed: see %s", failed, len(trials), folder / "trials.csv")
    log.info("Next: imaging compare %s", folder)
    return folder


def _compose(plan: Plan, words: Overrides, method: Method) -> Settings | UserError:
    try:
        settings = plan.compose(words)
        settings.refuse_unused(method)
        return settings
    except UserError as error:
        return error


def _refuse_unused(composed: list[tuple[Overrides, Settings | UserError]]) -> None:
    """Refuse a swept value that has no effect in any trial. If it has one in some, only the others fail."""
    causes = defaultdict(list)
    for words, result in composed:
        problems = result.problems if isinstance(result, UserError) else []
        for word in words:
            start = f"{key_of(word)} {NO_EFFECT}"
            causes[word].append(next((each for each in problems if each.startswith(start)), None))
    if unused := {each[0]: None for each in causes.values() if all(each)}:
        raise UserError(*map(str, unused))


def _signature(valid: dict[int, Settings], source: Source) -> Signature:
    """The first trial's, and how the others differ from it."""
    marks = signature(next(iter(valid.values())), source.hashes)
    return marks | {
        f"{key} of trial {number}": value
        for number, settings in valid.items()
        for key, value in signature(settings, {}).items()
        if marks.get(key) != value
    }


def _job(data: PathLike, trial: Trial, method: Method, pruner: TrialPruner | None) -> None:
    assert trial.settings
    trial.run(Source.read(data, trial.settings), method, pruner)
