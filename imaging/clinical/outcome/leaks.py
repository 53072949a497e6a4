"""Finds target leakage: columns that all but give away the outcome, as those recorded after it do."""

import numpy as np
from sklearn.metrics import roc_auc_score

LEAK_AUC = 0.9
MAX_LEVELS = 30
MIN_ROWS = 20  # for a pattern to be more than luck


def screen(values: np.ndarray, y: np.ndarray, ordered: bool) -> tuple[str, str]:
    """Return why a column is a leak, and a milder suspicion; either may be empty. Missing is a value."""
    known, aucs = ~np.isnan(values), []
    if ordered:
        aucs.append(0.5 + abs(roc_auc_score(y, np.nan_to_num(values, nan=-1e300)) - 0.5))
        if len(np.unique(values)) > MAX_LEVELS:
            edges = np.quantile(values[known], np.linspace(0.1, 0.9, 9))
            values = np.where(known, np.searchsorted(edges, values), np.nan)
    levels, codes = np.unique(values, return_inverse=True)
    counts = np.array([np.bincount(codes[y == label], minlength=len(levels)) for label in (0, 1)])
    # Each level's rate comes from other rows, or a column of ids would look perfect.
    folds, rates = np.where(y, y.cumsum(), (1 - y).cumsum()) % 5, np.zeros(len(y))
    for fold in np.unique(folds):
        rest = folds != fold
        hits, total = (np.bincount(codes[rest], w, len(levels)) for w in (y[rest], None))
        rates[~rest] = ((hits + y.mean()) / (total + 1))[codes[~rest]]
    if (auc := max([*aucs, roc_auc_score(y, rates)])) >= LEAK_AUC:
        return f"alone it has an AUC of {auc:.2f}", ""
    shares = counts / counts.sum(1, keepdims=True)
    if counts.sum(1).min() >= MIN_ROWS and ((shares >= 0.5) & (shares[::-1] <= 0.02)).any():
        return "one of its values goes with most rows of one outcome and next to none of the other", ""
    overall = np.array([[1 - y.mean()], [y.mean()]])
    pure = (counts[::-1] == 0) & (counts >= MIN_ROWS) & (overall**counts < 1e-6)
    mixed = np.flatnonzero(counts.all(0) & ~np.isnan(levels))
    if ordered and len(mixed):  # a rate that tapers off to nothing, as with age, is no sign of a leak
        nearest = counts[:, mixed[abs(np.arange(len(levels))[:, None] - mixed).argmin(1)]]
        pure &= (nearest / nearest.sum(0) > overall / 2)[::-1] | np.isnan(levels)
    if pure.any():
        return "", f"some of its values always have the same outcome ({counts[pure].sum():,} rows)"
    return "", ""
