"""Why LVQ said what it did: the nearest codebook vector, and the most similar training cases."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.clinical.outcome.model import Predictor
from imaging.clinical.outcome.scorers import Codebook, squared_distances
from imaging.errors import UserError

SIMILAR = 3
CASES_FILE = "training_cases.safetensors"  # patients' rows, so it lies beside model/ and not in it
PATIENTS_FILE = "training_patients.json"  # likewise their ids


@dataclass
class Cases:
    """Training rows, among which a patient's nearest neighbours are found."""

    values: np.ndarray
    y: np.ndarray
    numbers: np.ndarray  # of their rows in the training table

    @classmethod
    def of(cls, values: np.ndarray, y: np.ndarray, numbers: np.ndarray) -> Cases:
        """Keep a few of each set of equal rows, at random, as the table may be sorted by outcome."""
        _, kinds = distinct_rows(values)
        order = np.lexsort([np.random.default_rng(0).random(len(y)), kinds])
        kept = order[np.arange(len(y)) - np.searchsorted(kinds[order], kinds[order]) < SIMILAR]
        return cls(values[kept], y[kept], numbers[kept])

    def write(self, run: Path) -> None:
        """Write the cases into a run folder."""
        (run / CASES_FILE).write_bytes(save(vars(self)))

    @classmethod
    def read(cls, run: Path, inputs: int) -> Cases | None:
        """Return the cases of a run folder whose model has so many `inputs`, or None if it has none."""
        if not (path := run / CASES_FILE).is_file():
            return None
        try:
            cases = cls(**load(path.read_bytes()))
            if cases.values.shape != (len(cases.y), inputs):
                raise ValueError("it is of another model")
        except (SafetensorError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}). Copy it again, or delete it.") from None
        return cases


def _codebook(predictor: Predictor) -> Codebook:
    assert isinstance(predictor.scorer, Codebook)
    return predictor.scorer


def justify(
    predictor: Predictor, values: np.ndarray, numbers: np.ndarray, cases: Cases | None
) -> list[dict[str, Any]]:
    """Return for each row its nearest codebook vector and, given `cases`, its nearest training rows."""
    book, (rows, inverse) = _codebook(predictor), distinct_rows(values)
    x = predictor.encoder(rows)
    distances = book.distances(x)
    reasons: list[dict[str, Any]] = [
        {
            "vector": int(nearest) + 1,
            "vector_outcome": int(book.labels[nearest]),
            "distance": float(far) ** 0.5,
        }
        for nearest, far in zip(distances.argmin(1), distances.min(1), strict=True)
    ]
    if cases:
        known, count = predictor.encoder(cases.values)[:, book.columns], min(SIMILAR, len(cases.y))
        for start in range(0, len(x), 200):
            apart = squared_distances(x[start : start + 200, book.columns], known)
            for reason, row in zip(reasons[start:], apart, strict=False):
                similar = np.argpartition(row, count - 1)[:count]
                similar = similar[row[similar].argsort()]
                reason["similar_rows"] = " ".join(map(str, cases.numbers[similar]))
                reason["similar_outcomes"] = " ".join(map(str, cases.y[similar]))
    return [{"row": number} | reasons[kind] for number, kind in zip(numbers.tolist(), inverse, strict=True)]


def codebook_rows(
    predictor: Predictor, inputs: list[Input], values: np.ndarray | None = None, y: np.ndarray | None = None
) -> list[dict[str, Any]]:
    """Return each vector in the inputs' own units and, given training rows, the rate of its nearest."""
    book, encoder = _codebook(predictor), predictor.encoder
    names = [f"at {encoder.names(inputs)[column]}" for column in book.columns]
    places = book.vectors * encoder.scale[book.columns] + encoder.centre[book.columns]
    nearest = None if values is None else book.distances(encoder(values)).argmin(1)
    rows = []
    for index, place in enumerate(places.tolist()):
        row: dict[str, Any] = {"vector": index + 1, "vector_outcome": int(book.labels[index])}
        if nearest is not None and y is not None:
            own = y[nearest == index]
            row |= {"training_rows": len(own), "outcome_rate": float(own.mean()) if len(own) else None}
        rows.append(row | dict(zip(names, place, strict=True)))
    return rows
