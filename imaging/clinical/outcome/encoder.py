"""Imputation, encoding and scaling, learnt from training rows only."""

from dataclasses import dataclass

import numpy as np

from imaging.clinical.outcome.inputs import OTHER, Input

VALUE, IS_MISSING = -3, -2  # kinds of feature; from 0 up, the code of a category


@dataclass
class Encoder:
    """Maps (rows, inputs) values to (rows, features): scaled numbers, one-hot codes, missing indicators."""

    fill: np.ndarray  # for each input
    source: np.ndarray  # these four for each feature
    kind: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        filled = np.where(missing, self.fill, values)[:, self.source]
        marks = np.where(self.kind == IS_MISSING, missing[:, self.source], filled == self.kind)
        return (np.where(self.kind == VALUE, filled, marks) - self.centre) / self.scale

    def names(self, inputs: list[Input]) -> list[str]:
        """Return the name of each feature."""
        return [
            inputs[source].name
            + ("" if kind == VALUE else f": {'missing' if kind < 0 else list(inputs[source].choices)[kind]}")
            for source, kind in zip(self.source, self.kind, strict=True)
        ]


def fit_encoder(
    inputs: list[Input],
    used: list[int],
    values: np.ndarray,
    weights: np.ndarray,
    impute: str,
    scale: str,
    rare: int,
) -> Encoder:
    """Return an encoder of the `used` inputs. Each row of `values` stands for `weights` equal rows."""
    fill, features = np.zeros(len(inputs)), []
    for index in used:
        column = values[:, index]
        known = ~np.isnan(column)
        marked = weights[~known].sum() >= rare
        levels, inverse = np.unique(column[known], return_inverse=True)
        counts = np.bincount(inverse, weights[known], len(levels))
        if inputs[index].categorical:
            fill[index] = OTHER if marked or not known.any() else levels[counts.argmax()]
            features += [(index, code, 0.0, 1.0) for code in levels[(counts >= rare) & (levels != OTHER)]]
        elif len(levels) > 1:
            middle = np.searchsorted(counts.cumsum(), counts.sum() / 2 + np.array([-0.25, 0.25]))
            fill[index] = levels[middle].mean() if impute == "median" else np.average(levels, weights=counts)
            filled = np.where(known, column, fill[index])
            mean = np.average(filled, weights=weights)
            # Standardised, a rare yes/no would outweigh all else in a distance.
            if scale == "range" or len(levels) == 2:
                features.append((index, VALUE, levels[0], np.ptp(levels)))
            else:
                features.append(
                    (index, VALUE, mean, np.average((filled - mean) ** 2, weights=weights) ** 0.5)
                )
        if marked:
            features.append((index, IS_MISSING, 0.0, 1.0))
    # With nothing that varies, one constant feature lets each model give the base rate.
    source, kind, centre, spread = np.array(features or [(used[0], IS_MISSING, 0, 1)], float).T
    return Encoder(fill, source.astype(np.int64), kind.astype(np.int64), centre, spread)
