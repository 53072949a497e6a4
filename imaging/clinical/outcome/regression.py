"""Plain logistic regression, for odds ratios and for the calibration slope."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.special import expit, stdtrit

from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.evaluation.intervals import MIN_GROUPS, Estimate, Jackknife, no_interval

MANY_GROUPS = 200  # from here on, leaving out one hardly changes the information matrix
MIN_EVENTS_PER_TERM = 5


def logistic_coefficients(
    design: np.ndarray, y: np.ndarray, groups: np.ndarray, offset: np.ndarray | float = 0.0
) -> list[Estimate]:
    """Return the coefficient of each column of `design`, shape (rows, terms), with its Wald interval.

    Where rows share a group, the standard error is the larger of the model's and the cluster jackknife's.
    A term that is collinear with others, or separates the outcomes, gets NaN.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    rows, inverse = distinct_rows(np.column_stack([design, y, offset + np.zeros(len(y))]))
    with warnings.catch_warnings(action="ignore"):  # separation is recognised below
        model = GLM(rows[:, -2], rows[:, :-2], Binomial(), rows[:, -1], freq_weights=np.bincount(inverse))
        fitted = model.fit(maxiter=30)
        values, errors = fitted.params, fitted.bse
    undefined = ~(errors * np.ptp(design, 0) < 50) | (abs(null_space(design.T @ design)) > 1e-6).any(1)
    jackknife, multiple = Jackknife(groups), 1.959964
    if jackknife.count < len(y):
        chance = expit(design @ values + offset)
        weighted, scores = design.T * chance * (1 - chance), jackknife.totals(design * (y - chance)[:, None])
        information = weighted @ design
        if jackknife.count < MANY_GROUPS:
            members = jackknife.groups == np.arange(jackknife.count)[:, None]
            information = np.array([information - weighted[:, own] @ design[own] for own in members])
        steps = (np.linalg.pinv(information, hermitian=True) @ scores[..., None])[..., 0]
        errors = np.maximum(errors, np.sqrt((jackknife.count - 1) * steps.var(0)))
        count = jackknife.effective_groups(np.ones(len(y), bool))
        multiple = stdtrit(max(count, MIN_GROUPS) - 1, 0.975) if jackknife.count >= MIN_GROUPS else np.nan
    limits = np.where(undefined, np.nan, values + np.outer([0, -multiple, multiple], errors))
    return [dict(zip(("value", "ci_low", "ci_high"), term, strict=True)) for term in limits.T.tolist()]


def odds_ratios(inputs: list[Input], values: np.ndarray, y: np.ndarray, groups: np.ndarray) -> list[dict]:
    """Return each term's odds ratio, alone and adjusted for all other inputs, from rows with known values."""

    def estimate(design: np.ndarray) -> list[Estimate]:
        known = ~np.isnan(design).any(1)
        if np.bincount(y[known], minlength=2).min() < MIN_EVENTS_PER_TERM * design.shape[1]:
            return [no_interval(np.nan) | {"n": int(known.sum())}] * design.shape[1]
        design = np.column_stack([np.ones(known.sum()), design[known] - design[known].mean(0)])
        return [
            {key: float(np.exp(min(value, 700))) for key, value in term.items()} | {"n": len(design)}
            for term in logistic_coefficients(design, y[known], groups[known])[1:]
        ]

    rows: list[dict[str, Any]] = []
    columns: list[np.ndarray] = []
    for each, column in zip(inputs, values.T, strict=True):
        if terms := _terms(each, column):
            columns += terms.values()
            for level, alone in zip(terms, estimate(np.column_stack(list(terms.values()))), strict=True):
                rows.append({"feature": each.name, "level": level, "unadjusted": alone})
    adjusted = estimate(np.column_stack(columns)) if columns else []
    return [row | {"adjusted": ratio} for row, ratio in zip(rows, adjusted, strict=True)]


def _terms(each: Input, column: np.ndarray) -> dict[str, np.ndarray]:
    """Return a number in a unit that suits its spread, or each level against the most common."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) < 2:
        return {}
    if not each.choices:
        spread = np.nanstd(column)
        unit = 1 if 0.3 < spread < 30 or (each.whole and spread < 30) else 10.0 ** round(np.log10(spread))
        return {f"per {unit:g}": column / unit}
    reference = 0 if levels.tolist() == [0, 1] and not each.categorical else levels[counts.argmax()]
    return {
        f"{each.label(level)} vs {each.label(reference)}": np.where(np.isnan(column), np.nan, column == level)
        for level in levels[levels != reference]
    }
