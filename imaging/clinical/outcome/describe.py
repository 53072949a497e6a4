"""The descriptive table of features by outcome, with a test for each feature."""

from typing import Any

import numpy as np
from scipy import stats

from imaging.clinical.outcome.inputs import Input
from imaging.evaluation.intervals import MIN_GROUPS, Jackknife

SIDES = ("all", "yes", "no")
MAX_SKEW = 1.0


def describe(inputs: list[Input], values: np.ndarray, y: np.ndarray, groups: np.ndarray) -> list[dict]:
    """Return a row for each number or level. Percentages and tests are over the known values."""
    rows = []
    for each, column in zip(inputs, values.T, strict=True):
        known = ~np.isnan(column)
        x, sides = column[known], [column[known & own] for own in (y >= 0, y == 1, y == 0)]
        if each.choices or each.categorical:
            scores = x[:, None] == np.unique(x)
            found = [_row(each.label(v), [_share(side == v) for side in sides]) for v in np.unique(x)]
            if np.unique(x).tolist() == [0, 1] and not each.categorical:
                del found[0]  # the count of 1 says it all
        else:
            scores = x[:, None]
            found = [_row("mean ± SD", [_mean(side) for side in sides])]
            if len(set(x)) > 2 and abs(stats.skew(x)) > MAX_SKEW:
                scores = stats.rankdata(x)[:, None]
                found.insert(0, _row("median (IQR)", [_median(side) for side in sides]))
        if len(set(x)) > 1 and min(map(len, sides)) > 1:
            found[0] |= _test(scores, y[known], groups[known], ranked=len(found) > 1)
        if not known.all():
            found.append(_row("missing", [_share(~known[own]) for own in (y >= 0, y == 1, y == 0)]))
        rows += [{"feature": each.name} | row for row in found]
    return rows


def _row(level: str, cells: list[str]) -> dict[str, Any]:
    return {"level": level} | dict(zip(SIDES, cells, strict=True))


def _share(chosen: np.ndarray) -> str:
    return f"{chosen.sum():,} ({chosen.mean():.1%})" if len(chosen) else "–"


def _mean(x: np.ndarray) -> str:
    return f"{x.mean():.2f} ± {x.std(ddof=1):.2f}" if len(x) > 1 else "–"


def _median(x: np.ndarray) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(x, [50, 25, 75])) if len(x) else "–"


def _test(scores: np.ndarray, y: np.ndarray, groups: np.ndarray, ranked: bool) -> dict[str, Any]:
    """Test (rows, 1) numbers or ranks, or (rows, levels) indicators, against the outcome."""
    yes, no = scores[y == 1], scores[y == 0]
    if scores.shape[1] > 1:
        result = stats.chi2_contingency([yes.sum(0), no.sum(0)], correction=False)
        name = "χ²" + " (expected count below 5)" * bool(result.expected_freq.min() < 5)
    elif ranked:
        name, result = "Mann-Whitney", stats.mannwhitneyu(yes[:, 0], no[:, 0])
    else:
        moments = [moment for side in (yes, no) for moment in (side.mean(), side.std(ddof=1), len(side))]
        name, result = "t", stats.ttest_ind_from_stats(*moments)
    found, clusters = {"test": name, "statistic": result.statistic, "p": result.pvalue}, Jackknife(groups)
    if clusters.count == len(y):
        return found
    if clusters.count < MIN_GROUPS:
        return {}
    # The score test of a GEE. It is too eager for rare levels, so the larger P-value is kept.
    totals = clusters.totals((scores - scores.mean(0)) * (y - y.mean())[:, None])
    weights, _, rank, _ = np.linalg.lstsq(totals, np.ones(len(totals)), rcond=1e-9)
    statistic = totals.sum(0) @ weights
    p = stats.chi2.sf(statistic, max(rank, 1))
    return found if p < found["p"] else {"test": "clustered score", "statistic": statistic, "p": p}
