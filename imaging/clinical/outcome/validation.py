"""Nested cross-validation and the test set: every row is scored by models that chose nothing with it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from imaging.clinical.outcome.folds import draw_folds
from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.clinical.outcome.justify import Cases, codebook_rows, justify
from imaging.clinical.outcome.model import AGE_ONLY, BEST, CLINICAL_ONLY, Predictor
from imaging.clinical.outcome.search import GridSearch
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.study import Rows, Study
from imaging.data.folders import natural_order
from imaging.progress import progress

STORED = "stored"
SHUFFLES = 3
WORTH_PROCESSES = 500  # rows × repeats; below that, starting them takes longer than they save


@dataclass
class FitResult:
    """All that one training set gives."""

    predictors: dict[str, Predictor]
    best: str
    trials: list[dict[str, Any]]
    refits: list[Predictor]  # these two only for the stored models
    reference: list[Predictor]
    rate: float


@dataclass
class HeldOut:
    """Each model's probabilities for rows that it was not trained on."""

    rows: Rows
    folds: np.ndarray  # for each row, the name of the fit that scored it
    rates: np.ndarray  # and the rate of the outcome in that fit's training rows
    probabilities: dict[str, np.ndarray] = field(default_factory=dict)

    def fill(self, held: np.ndarray, fitted: FitResult) -> None:
        """Predict the rows of the mask `held`."""
        self.rates[held] = fitted.rate
        for name, predictor in (fitted.predictors | {BEST: fitted.predictors[fitted.best]}).items():
            self.probabilities.setdefault(name, np.full(len(held), np.nan))[held] = predictor.predict_proba(
                self.rows.values[held]
            )


@dataclass
class Validation:
    """The results of all fits of a run."""

    stored: FitResult
    repeats: list[HeldOut]
    test: HeldOut | None = None
    trials: list[dict[str, Any]] = field(default_factory=list)
    winners: list[str] = field(default_factory=list)  # these two for each outer fold
    importances: list[np.ndarray] = field(default_factory=list)
    justifications: list[dict[str, Any]] = field(default_factory=list)
    codebooks: list[dict[str, Any]] = field(default_factory=list)


def validate(study: Study, settings: OutcomeSettings) -> Validation:
    """Fit the stored models and those of each outer fold, and predict the held-out rows."""
    pool, split = study.pool, settings.split
    repeats = []
    for repeat in range(split.repeats):
        folds = study.folds
        if folds is None:
            folds = (draw_folds(pool.y, pool.groups, split.folds, split.seed + repeat) + 1).astype(str)
        repeats.append(HeldOut(pool, folds, np.zeros(len(folds))))
    plan = [
        (repeat, fold)
        for repeat, each in enumerate(repeats)
        for fold in sorted(set(each.folds.tolist()), key=natural_order)
    ]
    clinical = [index for index, each in enumerate(study.inputs) if each.name not in study.image_columns]

    def job(rows: Rows, keep: np.ndarray | slice, repeat: int, store: bool) -> Any:
        data = rows.values[keep], rows.y[keep], rows.groups[keep]
        return delayed(fit_models)(study.inputs, data, settings, repeat, study.age, clinical, store)

    jobs = [job(study.training, slice(None), 0, True)]
    jobs += [job(pool, repeats[repeat].folds != fold, repeat, False) for repeat, fold in plan]
    large = len(distinct_rows(pool.values)[0]) * split.repeats >= WORTH_PROCESSES
    workers = min(settings.workers or (cpu_count() if large else 1), len(jobs))
    fits = iter(progress("Fitting", Parallel(workers, return_as="generator")(jobs), len(jobs)))
    result = Validation(stored := next(fits), repeats)
    result.trials += [{"fit": STORED} | trial for trial in stored.trials]
    if study.test:
        count = len(study.test.y)
        result.test = HeldOut(study.test, np.full(count, STORED), np.zeros(count))
        result.test.fill(np.ones(count, bool), stored)
    _explain(result, study, STORED, stored, study.training, study.test)
    for (repeat, fold), fitted in zip(plan, fits, strict=True):
        held = repeats[repeat].folds == fold
        repeats[repeat].fill(held, fitted)
        result.winners.append(fitted.best)
        name = f"fold {fold}" + f", repeat {repeat + 1}" * (repeat > 0)
        result.trials += [{"fit": name} | trial for trial in fitted.trials]
        if repeat == 0:
            scored = pool.subset(held, name)
            _explain(result, study, name, fitted, pool.subset(~held, name), scored)
            if np.ptp(scored.y):
                result.importances.append(
                    importances(fitted.predictors[fitted.best], scored.values, scored.y)
                )
    return result


def fit_models(
    inputs: list[Input],
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    settings: OutcomeSettings,
    repeat: int,
    age: int | None,
    clinical: list[int],
    store: bool,
) -> FitResult:
    """Tune each model on `data`, which is (values, y, groups). With `store`, also refit for intervals."""
    # One thread gives the same sums on any number of cores, and is quicker on arrays so small.
    with threadpool_limits(1):
        search = GridSearch(inputs, *data, settings, repeat)
        tuned = {family: search.tune(family, list(range(len(inputs)))) for family in settings.families}
        best = max(tuned, key=lambda family: tuned[family].score)
        if age is not None:
            tuned[AGE_ONLY] = search.tune("logistic", [age])
        if len(clinical) < len(inputs):
            rivals = [search.tune(family, clinical) for family in settings.families]
            tuned[CLINICAL_ONLY] = max(rivals, key=lambda rival: rival.score)
        return FitResult(
            {name: each.predictor for name, each in tuned.items()},
            best,
            [{"model": name} | trial for name, each in tuned.items() for trial in each.trials],
            search.refits(tuned[best].predictor) if store else [],
            search.reference(tuned[best].predictor) if store else [],
            float(data[1].mean()),
        )


def _explain(
    result: Validation, study: Study, name: str, fitted: FitResult, training: Rows, scored: Rows | None
) -> None:
    if lvq := fitted.predictors.get("lvq"):
        cases = Cases.of(training.values, training.y, training.numbers)
        result.codebooks += [
            {"fit": name} | row for row in codebook_rows(lvq, study.inputs, training.values, training.y)
        ]
        if scored:
            result.justifications += [
                {"fit": name} | row for row in justify(lvq, scored.values, scored.numbers, cases)
            ]


def importances(predictor: Predictor, values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return how far the AUC falls when each input is shuffled among held-out rows, shape (inputs,)."""
    rng, falls = (
        np.random.default_rng(0),
        np.full(values.shape[1], roc_auc_score(y, predictor.scores(values))),
    )
    for index in np.arange(values.shape[1]).repeat(SHUFFLES):
        shuffled = values.copy()
        shuffled[:, index] = rng.permutation(values[:, index])
        falls[index] -= roc_auc_score(y, predictor.scores(shuffled)) / SHUFFLES
    return falls
