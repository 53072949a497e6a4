"""The intervals and tests of `imaging outcome`, through its own fitting and scoring."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from imaging.clinical.outcome.calibration import slope_and_intercept
from imaging.clinical.outcome.describe import describe
from imaging.clinical.outcome.folds import draw_folds
from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.metrics import score
from imaging.clinical.outcome.model import BEST, OutcomeModel
from imaging.clinical.outcome.regression import odds_ratios
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.validation import FitResult, HeldOut, fit_models
from scenarios import Outcome, Scenario, covers

INPUTS = [Input(name, False, {}, -np.inf, np.inf) for name in ("age", "AMH", "BMI", "cycles", "cause")]


def cycles(rng: np.random.Generator, patients: int, each: int, shape: str) -> SimpleNamespace:
    """Draw `each` cycles of every patient, who also differ in a way that no feature shows."""
    age, amh, bmi = (
        rng.normal(35, 4.5, patients),
        rng.lognormal(0.7, 0.7, patients),
        rng.normal(24, 4, patients),
    )
    values = np.c_[age, amh, bmi, rng.poisson(1, patients), rng.random(patients) < 0.3].repeat(each, 0)
    effect = {
        "linear": -0.13 * (age - 35) + 0.12 * (amh - 2.5) - 0.04 * (bmi - 24),
        "curved": 0.4 - 0.25 * (age - 35).clip(0) + 0.6 * (np.log(amh) - 0.7),
        "interaction": -0.13 * (age - 35) + 0.8 * (age < 35) * (amh > 2),
        "no signal": 0 * age,
    }[shape]
    chance = expit(-0.7 + effect + rng.normal(0, 1.2 * (each > 1), patients)).repeat(each)
    y, groups = (rng.random(len(chance)) < chance).astype(int), np.arange(patients).repeat(each)
    return SimpleNamespace(values=values, y=y, groups=groups, chance=chance)


def cross_validation(patients: int, each: int, shape: str, rng: np.random.Generator) -> dict[str, Outcome]:
    """Compare the cross-validated figures with those of the stored model on 10,000 new patients."""
    settings = OutcomeSettings(models="logistic")
    settings.logistic.knots, settings.logistic.C, settings.split.inner_folds = [0], [0.03, 1.0], 3
    rows, new = cycles(rng, patients, each, shape), cycles(rng, 10_000, each, shape)

    def fit(keep: np.ndarray) -> FitResult:
        data = rows.values[keep], rows.y[keep], rows.groups[keep]
        return fit_models(INPUTS, data, settings, 0, 0, list(range(len(INPUTS))), False)

    held_out = HeldOut(rows, draw_folds(rows.y, rows.groups, 5, 0), np.zeros(len(rows.y)))
    for fold in range(5):
        held_out.fill(held_out.folds == fold, fit(held_out.folds != fold))
    stored = fit(rows.y >= 0)
    chance, by_age = (stored.predictors[name].predict_proba(new.values) for name in ("logistic", "age_only"))
    del held_out.probabilities["logistic"]
    scores = score(held_out, None, {})
    best, auc = scores["models"][BEST], roc_auc_score(new.y, chance)
    gain = scores["best_minus"]["age_only"]
    line = slope_and_intercept(new.y, chance, np.arange(len(chance)))
    return {
        "AUC": covers(best["auc"], auc),
        "AUC − age only": covers(gain["auc"], auc - roc_auc_score(new.y, by_age)),
        "Brier score": covers(best["brier"], np.mean((chance - new.y) ** 2)),
        "Brier − age only": covers(gain["brier"], np.mean((chance - new.y) ** 2 - (by_age - new.y) ** 2)),
        "Sensitivity": covers(
            best["at_threshold"]["sensitivity"], np.mean(chance[new.y == 1] >= stored.rate)
        ),
        "Calibration slope": covers(best["calibration_slope"], line["calibration_slope"]["value"]),
        "Calibration intercept": covers(
            best["calibration_intercept"], line["calibration_intercept"]["value"]
        ),
    }


def chances(patients: int, shape: str, models: str, rng: np.random.Generator) -> dict[str, Outcome]:
    """Return the share of new patients whose true chance is in their interval."""
    rows, new = cycles(rng, patients, 1, shape), cycles(rng, 1000, 1, shape)
    settings, data = OutcomeSettings(models=models), (rows.values, rows.y, rows.groups)
    fit = fit_models(INPUTS, data, settings, 0, None, list(range(len(INPUTS))), True)
    model = OutcomeModel("", INPUTS, fit.predictors, fit.best, fit.refits, {}, {}, fit.reference)
    low, high = model.interval(new.values)
    covered = (low <= new.chance) & (new.chance <= high)
    found = {"All patients": covered.mean()}
    for name, chance in {"true": new.chance, "predicted": model.predict_proba(new.values)[BEST]}.items():
        order = np.argsort(chance)
        found[f"Outer tenths of {name} chance"] = covered[np.r_[order[:100], order[-100:]]].mean()
    return found


def regressions(patients: int, each: int, rng: np.random.Generator) -> dict[str, Outcome]:
    """Test features that have no effect, and estimate their odds ratios and a true model's calibration."""
    rows = cycles(rng, patients, each, "no signal")
    rows.values[:, 4] = rng.choice(4, patients, p=[0.5, 0.3, 0.15, 0.05]).repeat(each)
    inputs = [*INPUTS[:2], Input("cause", True, dict(zip("abcd", range(4), strict=True)), 0, 3)]
    data = inputs, rows.values[:, [0, 1, 4]], rows.y, rows.groups
    found = {f"P < 0.05, {row['feature']}": row["p"] < 0.05 for row in describe(*data) if "p" in row}
    ratios = odds_ratios(*data)
    line = slope_and_intercept(rows.y, rows.chance, rows.groups)
    return {f"P < 0.05, {each.name}": found.get(f"P < 0.05, {each.name}") for each in inputs} | {
        "Odds ratio, age": covers(ratios[0]["unadjusted"], 1),
        "Adjusted, AMH": covers(ratios[1]["adjusted"], 1),
        "Adjusted, cause": covers(ratios[2]["adjusted"], 1),
        "Test set's calibration intercept": covers(line["calibration_intercept"], 0),
    }


def scenarios() -> Iterator[Scenario]:
    for patients, each, shape in [(300, 1, "linear"), (300, 1, "no signal"), (75, 4, "curved")]:
        trial = partial(cross_validation, patients, each, shape)
        studies = 400 if each == 1 else 160
        yield Scenario(f"Cross-validation, {patients} patients × {each}, {shape}", trial, studies)
    for patients, shape, models, studies in [
        (100, "linear", "logistic", 48),
        (300, "linear", "logistic", 48),
        (300, "curved", "logistic, xgboost", 32),
        (500, "curved", OutcomeSettings().models, 16),
        (5000, "interaction", "xgboost", 12),
    ]:
        trial = partial(chances, patients, shape, models)
        yield Scenario(f"Chance, {patients} rows, {shape}; {models}", trial, studies)
    for patients, each in [(100, 1), (20, 10), (75, 4)]:
        yield Scenario(f"No effect, {patients} patients × {each}", partial(regressions, patients, each), 480)
