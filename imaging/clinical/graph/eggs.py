"""Whether follicles act alone: in maturing their eggs, and in making a hormone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, stdtr, stdtrit

from imaging.clinical.graph.independence import correlate
from imaging.clinical.graph.regression import Basis, Regression, group_influences, regress, regress_binomial
from imaging.clinical.graph.sample import Sample
from imaging.evaluation.intervals import POSITIVE, Estimate, Jackknife, no_interval

MIN_VARIANCE_ROWS = 200  # squared residuals are so skewed that intervals from fewer are too narrow


@dataclass(frozen=True)
class Maturation:
    """The test of whether eggs mature independently."""

    sample: Sample  # eggs, mature eggs, then what the chance may depend on
    chance: np.ndarray
    metrics: dict[str, Any]


@dataclass(frozen=True)
class Hormone:
    """A hormone's mean and variance against the egg count."""

    sample: Sample  # eggs, hormone
    mean: Regression
    squares: np.ndarray  # squared residuals, NaN where trimmed
    metrics: dict[str, Any]


def maturation(sample: Sample, alpha: float) -> Maturation:
    """Return Pearson's dispersion of the mature count about a binomial: 1 for independent eggs."""
    eggs, mature = sample.values[:, :2].T
    fit = regress_binomial(Basis(sample.values), range(2, len(sample.names)), mature, eggs)
    chance = fit.predict().clip(1e-12, 1 - 1e-12)
    variance = eggs * chance * (1 - chance)
    squares, freedom = (mature - eggs * chance) ** 2 / variance, len(eggs) - len(fit.posterior.mode)
    # With few eggs the sum is not chi-squared, so a scaled one is matched to its exact variance.
    scale = max(np.mean(2 + (1 - 6 * chance * (1 - chance)) / variance) / 2, 1e-6)
    p = chdtrc(freedom / scale, squares.sum() / scale)
    r, r_p, _ = correlate(mature / eggs, eggs, sample.groups, True)
    metrics = {
        "n": len(eggs),
        "mature_fraction": mature.sum() / eggs.sum(),
        "orders": dict(zip(sample.names[2:], fit.orders, strict=True)),
        "dispersion": Jackknife(sample.clusters).mean(squares * len(eggs) / freedom, POSITIVE),
        "p": p,
        "wider_than_binomial": bool(p < alpha),
        "fraction_against_eggs": {"r": r, "p": r_p},
    }
    return Maturation(sample, chance, metrics)


def hormone(sample: Sample, trim: float, alpha: float) -> Hormone:
    """Return fits of the mean and the variance: lines through zero, if each follicle adds its own share."""
    eggs, level = sample.values.T
    mean, kept = regress(Basis(sample.values), 1, [0]), np.ones(len(eggs), bool)
    for count in np.unique(eggs):
        rows = np.flatnonzero(eggs == count)
        cut = int(trim / 2 * len(rows))
        ranked = rows[np.argsort(level[rows], kind="stable")]
        kept[ranked[:cut]] = kept[ranked[len(rows) - cut :]] = False
    centre = regress(Basis(sample.values[kept]), 1, [0]).predict(sample.values)
    squares = np.where(kept, (level - centre) ** 2, np.nan)
    of_mean = _line(eggs, level, sample.clusters)
    of_variance = _line(eggs[kept], squares[kept], sample.clusters[kept])
    if len(eggs) < MIN_VARIANCE_ROWS:
        of_variance |= {key: no_interval(of_variance[key]["value"]) for key in ("slope", "intercept")}
    # The evidence assumes one variance for all counts, which is the very thing in doubt; so both must agree.
    bent = [mean.orders[0] > 1, of_mean["p_curved"] < alpha]
    metrics = {
        "n": len(eggs),
        "mean": of_mean | {"order": mean.orders[0], "shape": ["linear", "unclear", "curved"][sum(bent)]},
        "variance": of_variance | {"shape": "curved" if of_variance["p_curved"] < alpha else "linear"},
    }
    return Hormone(sample, mean, squares, metrics)


def _line(x: np.ndarray, y: np.ndarray, clusters: np.ndarray) -> dict[str, Any]:
    (intercept, slope), _ = robust_polyfit(x, y, clusters, 1)
    return {"slope": slope, "intercept": intercept, "p_curved": robust_polyfit(x, y, clusters, 2)[1]}


def robust_polyfit(
    x: np.ndarray, y: np.ndarray, clusters: np.ndarray, degree: int
) -> tuple[list[Estimate], float]:
    """Return least-squares coefficients and the P of the highest, with cluster-robust (HC3) errors."""
    terms = np.vander(x, degree + 1, increasing=True)
    values = np.linalg.lstsq(terms, y)[0]
    residuals = y - terms @ values
    # With skewed values the sandwich is often too small, so a smooth fit of the spread sets a floor.
    spread = np.polynomial.Polynomial.fit(x, abs(residuals), 1)(x).clip(abs(residuals).mean() / 4 + 1e-30)
    spread *= np.sqrt(np.sum((residuals / spread) ** 2) / max(len(x) - degree - 1, 1))
    influences = group_influences(terms, residuals, clusters), np.linalg.pinv(terms) * spread
    errors = np.max([np.linalg.norm(each, axis=1) for each in influences], axis=0).clip(1e-30)
    freedom = max(len(np.unique(clusters)) - degree - 1, 1)
    estimates, jackknife = [], Jackknife(clusters)
    for value, margin, own in zip(values, stdtrit(freedom, 0.975) * errors, influences[0], strict=True):
        skewed = jackknife.estimate(value - np.append(0, own))
        low, high = np.fmin(value - margin, skewed["ci_low"]), np.fmax(value + margin, skewed["ci_high"])
        estimates.append({"value": value, "ci_low": low, "ci_high": high})
    return estimates, float(2 * stdtr(freedom, -abs(values[-1] / errors[-1])))
