"""Grid search within one training set. It is never given a row that its models are scored on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from imaging.clinical.outcome.calibration import platt
from imaging.clinical.outcome.encoder import fit_encoder
from imaging.clinical.outcome.folds import draw_folds
from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.clinical.outcome.learners import GIVE_MARGINS, LEARNERS, Grid, Sample, combinations
from imaging.clinical.outcome.model import Predictor
from imaging.clinical.outcome.settings import OutcomeSettings

UNCALIBRATED = np.array([0.0, 1.0]), np.zeros((2, 2))
REFERENCE: Grid = {"knots": [1], "C": [10.0]}  # a logistic model with next to no bias


@dataclass
class SearchResult:
    """The winner of one family, refitted on all rows, and every candidate's inner scores."""

    predictor: Predictor
    score: tuple[float, float]  # higher is better; the second breaks ties
    trials: list[dict[str, Any]]


class GridSearch:
    """Equal rows are fitted once, with a weight: a register of banded values has few different rows."""

    def __init__(
        self,
        inputs: list[Input],
        values: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        settings: OutcomeSettings,
        repeat: int = 0,
    ) -> None:
        self.inputs, self.groups, self.settings, self.seed = inputs, groups, settings, settings.seed + repeat
        self.rows, self.kinds = distinct_rows(np.column_stack([values, y]))
        count = settings.split.inner_folds
        folds = draw_folds(y, groups, count, settings.split.seed + repeat)
        self.splits = [(self._sample(folds != fold), self._sample(folds == fold)) for fold in range(count)]

    def _sample(self, counts: np.ndarray) -> Sample:
        weights = np.bincount(self.kinds, counts, len(self.rows))
        rows = self.rows[weights > 0]
        return Sample(rows[:, :-1], rows[:, -1].astype(np.int64), weights[weights > 0])

    def tune(self, family: str, used: list[int]) -> SearchResult:
        """Return the family's best candidate on the `used` inputs, refitted on all rows."""
        given = asdict(self.settings.prepare) | asdict(getattr(self.settings, family))
        grid = {name: list(dict.fromkeys(v)) if isinstance(v, list) else [v] for name, v in given.items()}
        held_out = defaultdict(list)
        for training, validation in self.splits:
            for candidate in self._fit(family, used, grid, training, self.seed):
                held_out[tuple(candidate.parameters.items())].append(candidate.scores(validation.x))
        _, y, weights = map(np.concatenate, zip(*(validation for _, validation in self.splits), strict=True))
        results = []
        for parameters, parts in held_out.items():
            scores = np.concatenate(parts)
            line, covariance = platt(scores, y, weights) if family in GIVE_MARGINS else UNCALIBRATED
            odds = line[0] + line[1] * scores
            measured = {
                "log_loss": np.average(np.logaddexp(0, odds * (1 - 2 * y)), weights=weights),
                "auc": roc_auc_score(y, odds, sample_weight=weights),
                "accuracy": np.average((odds >= 0) == y, weights=weights),
            }
            gains = measured | {"log_loss": -measured["log_loss"]}
            score = gains[self.settings.tune_by], gains["log_loss"]
            results.append((score, dict(parameters), (line, covariance), measured))
        score, chosen, (line, covariance), _ = max(results, key=lambda result: result[0])
        everything = self._sample(np.ones(len(self.kinds)))
        predictor = next(self._fit(family, used, grid | _only(chosen), everything, self.seed))
        trials = [{"parameters": tried, "chosen": tried is chosen} | found for _, tried, _, found in results]
        return SearchResult(replace(predictor, line=line, line_covariance=covariance), score, trials)

    def reference(self, best: Predictor) -> list[Predictor]:
        """Return a barely penalised logistic model on the inputs as `best` prepares them, then its refits."""
        everything, used = self._sample(np.ones(len(self.kinds))), list(range(len(self.inputs)))
        grid = {name: [best.parameters[name]] for name in asdict(self.settings.prepare)} | REFERENCE
        predictor = next(self._fit("logistic", used, grid, everything, self.seed))
        return [predictor, *self.refits(predictor)]

    def refits(self, predictor: Predictor) -> list[Predictor]:
        """Return the same candidate, fitted on bootstrap samples of patients."""
        rng, (_, groups) = np.random.default_rng(self.seed), np.unique(self.groups, return_inverse=True)
        count, used = groups.max() + 1, list(range(len(self.inputs)))
        grid = asdict(getattr(self.settings, predictor.family)) | _only(predictor.parameters)
        refits: list[Predictor] = []
        while len(refits) < self.settings.bootstraps:
            sample = self._sample(np.bincount(rng.integers(count, size=count), minlength=count)[groups])
            if np.ptp(sample.y):
                refits.append(next(self._fit(predictor.family, used, grid, sample, int(rng.integers(2**31)))))
        return refits

    def _fit(
        self, family: str, used: list[int], grid: Grid, sample: Sample, seed: int
    ) -> Iterator[Predictor]:
        preparing = {name: grid[name] for name in asdict(self.settings.prepare)}
        own = {name: values for name, values in grid.items() if name not in preparing}
        for choice in combinations(preparing):
            encoder = fit_encoder(self.inputs, used, sample.x, sample.weights, **choice)
            for parameters, scorer in LEARNERS[family](sample._replace(x=encoder(sample.x)), own, seed):
                yield Predictor(family, parameters | choice, encoder, scorer, *UNCALIBRATED)


def _only(parameters: dict[str, Any]) -> Grid:
    return {name: [value] for name, value in parameters.items()}
