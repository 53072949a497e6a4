"""Draws the trials of a search with Optuna, and stops hopeless ones early."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any

from imaging.config.multirun import Overrides, Plan
from imaging.progress import log_level

History = list[dict[str, float]]
STARTUP_TRIALS = 5
BENEFIT_OF_DOUBT = 0.75  # scores on a few images are noisy
CHECKS = 10  # for pruning, spread over a trial's epochs


class Pruned(Exception):
    """A trial was stopped as hopeless."""


@dataclass
class Search:
    """Each draw depends only on the trials before it, so a continued search draws as an unbroken one."""

    plan: Plan
    adaptive: bool
    drawn: list[dict[str, Any]] = field(default_factory=list)

    def draw(self, earlier: list[tuple[str, float, History]]) -> tuple[Overrides, TrialPruner]:
        """Return the next trial's overrides and pruner.

        `earlier` has each trial's status, loss and first learning curve.
        """
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        choices, intervals = self.plan.choices, self.plan.intervals
        space: dict[str, Any] = {
            str(at): CategoricalDistribution(range(len(axis))) for at, axis in enumerate(choices)
        }
        space |= {each.key: FloatDistribution(each.low, each.high, log=each.log) for each in intervals}
        with log_level(logging.WARNING, "optuna"):
            study = optuna.create_study(
                sampler=optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, seed=len(earlier)),
                pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=3, n_warmup_steps=3),
            )
        for parameters, (status, loss, history) in zip(
            self.drawn, earlier if self.adaptive else [], strict=False
        ):
            # A failure counts as pruned, so that the search keeps away from it.
            done = status == "done"
            study.add_trial(
                optuna.trial.create_trial(
                    state=optuna.trial.TrialState["COMPLETE" if done else "PRUNED"],
                    value=loss if done else None,
                    params=parameters,
                    distributions=space,
                    intermediate_values=_errors(history, len(history)),
                )
            )
        trial = study.ask(space)
        self.drawn.append(trial.params)
        words = [word for at, axis in enumerate(choices) for word in axis[trial.params[str(at)]]]
        return words + [each.word(trial.params[each.key]) for each in intervals], TrialPruner(trial)


@dataclass
class TrialPruner:
    """Stops a trial whose validation score is clearly behind three quarters of the finished ones."""

    trial: Any
    checked: int = 0

    def __call__(self, history: History, epochs: int) -> None:
        for step, error in _errors(history, epochs).items():
            if self.checked < step < CHECKS:
                self.checked = step
                self.trial.report(BENEFIT_OF_DOUBT * error, step)
                if self.trial.should_prune():
                    raise Pruned


def _errors(history: History, epochs: int) -> dict[int, float]:
    """At each tenth of the epochs. From the score, since trials may train with different losses."""
    marks = {step: math.ceil(step * epochs / CHECKS) for step in range(1, CHECKS + 1)}
    return {
        step: 1 - max(row["val_score"] for row in history[:epoch])
        for step, epoch in marks.items()
        if 0 < epoch <= len(history)
    }
