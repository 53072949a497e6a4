"""Fitted outcome models, from input values to a chance and its interval."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, stdtrit

from imaging.clinical.outcome.encoder import Encoder
from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.clinical.outcome.scorers import Scorer
from imaging.clinical.outcome.unseen import UnseenCombinations

BEST, AGE_ONLY, CLINICAL_ONLY = "best", "age_only", "clinical_only"
CHUNK = 2000  # rows at a time, as a forest holds a node for each row and tree
LIMIT = (
    "For research only. This is not a medical device, and must not decide whether or how anyone is treated. "
    "It describes patients like those it was trained on, and may not hold at another clinic or time."
)


@dataclass
class Predictor:
    """One fitted model with its preprocessing and calibration. Methods take (rows, inputs) values."""

    family: str
    parameters: dict[str, Any]
    encoder: Encoder
    scorer: Scorer
    line: np.ndarray  # intercept and slope, from score to log-odds
    line_covariance: np.ndarray

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return uncalibrated scores, shape (rows,)."""
        rows, inverse = distinct_rows(values)
        chunks = (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK))
        return np.concatenate([self.scorer(self.encoder(chunk)) for chunk in chunks])[inverse]

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        """Return the probability of the outcome, shape (rows,)."""
        return expit(self.line[0] + self.line[1] * self.scores(values))

    def limits(self, values: np.ndarray, refits: list[Predictor]) -> np.ndarray:
        """Return 95% limits of the log-odds, shape (2, rows), from bootstrap refits and the calibration."""
        design = np.column_stack([np.ones(len(values)), self.scores(values)])
        variance = self.line[1] ** 2 * np.var([refit.scores(values) for refit in refits], 0, ddof=1)
        variance += (design @ self.line_covariance * design).sum(1)
        return design @ self.line + np.outer([-1, 1], stdtrit(len(refits) - 1, 0.975) * np.sqrt(variance))


@dataclass
class OutcomeModel:
    """All that is stored of a run. Methods take (rows, inputs) values."""

    outcome: str  # such as "Live birth = 1"
    inputs: list[Input]
    predictors: dict[str, Predictor]
    best: str
    refits: list[Predictor]  # of the best, on bootstrap samples of patients
    reading: dict[str, Any]  # the settings with which the training table was read
    summary: dict[str, Any]  # counts and held-out results, never a row
    reference: list[Predictor] = field(default_factory=list)  # a barely penalised model, then its refits
    unseen: UnseenCombinations | None = None

    def predict_proba(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return each model's probabilities, shape (rows,), and the best's again as `best`."""
        chances = {name: predictor.predict_proba(values) for name, predictor in self.predictors.items()}
        return chances | {BEST: chances[self.best]}

    def interval(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper 95% limits of the best model's probabilities."""
        rows, inverse = distinct_rows(values)
        best = self.predictors[self.best]
        low, high = best.limits(rows, self.refits)
        if self.reference:
            # Tuning shrinks extreme probabilities, and refits cannot show that bias, so the reference's
            # limits are used. They are widened to hold the best's own, discounted as far as it is shrunk.
            other, width = self.reference[0].limits(rows, self.reference[1:]), high - low
            inset = width / 2 * (1 - width / (other[1] - other[0]).clip(1e-12)).clip(0)
            low, high = np.minimum(low + inset, other[0]), np.maximum(high - inset, other[1])
        return expit(low)[inverse], expit(high)[inverse]

    def flags(self, values: np.ndarray) -> list[list[str]]:
        """Return for each row the reasons to trust its prediction less."""
        unseen = self.unseen.flags(self.inputs, values) if self.unseen else [""] * len(values)
        return [
            list(filter(None, [*map(Input.flag, self.inputs, row, strict=True), combination]))
            for row, combination in zip(values.tolist(), unseen, strict=True)
        ]
