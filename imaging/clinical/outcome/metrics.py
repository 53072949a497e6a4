"""Metrics of held-out probabilities."""

from collections import Counter
from typing import Any

import numpy as np

from imaging.clinical.outcome.calibration import calibration_bins, slope_and_intercept
from imaging.clinical.outcome.folds import fewest_patients
from imaging.clinical.outcome.model import AGE_ONLY, BEST, CLINICAL_ONLY
from imaging.clinical.outcome.validation import HeldOut, Validation
from imaging.evaluation.auc import auc_difference, auc_estimate, auc_replicates, fitted_noise
from imaging.evaluation.classification import balanced_accuracy
from imaging.evaluation.intervals import MIN_GROUPS, POSITIVE, UNIT, Estimate, Jackknife, no_interval
from imaging.evaluation.subgroups import subgroups


def score(held_out: HeldOut, threshold: float | None, by: dict[str, list[str]]) -> dict[str, Any]:
    """Return each model's metrics, and those of the best for subgroups of the columns of cells `by`.

    With no `threshold`, a row is predicted yes if its probability reaches its model's training rate.
    """
    y, groups, chances = held_out.rows.y, held_out.rows.groups, held_out.probabilities
    jackknife, cut = Jackknife(groups, held_out.folds), held_out.rates if threshold is None else threshold
    return {
        "n": len(y),
        "events": int(y.sum()),
        "patients": jackknife.count,
        "threshold": float(np.mean(cut)),
        "brier_without_model": float(np.mean((held_out.rates - y) ** 2)),
        "models": {
            name: {
                "auc": auc_estimate(jackknife, y == 1, chance),
                "brier": jackknife.mean((chance - y) ** 2, UNIT),
                "log_loss": jackknife.mean(-np.log(np.where(y, chance, 1 - chance).clip(1e-15)), POSITIVE),
                **slope_and_intercept(y, chance, groups, cross_validated=bool(jackknife.folds.any())),
                "at_threshold": threshold_metrics(jackknife, y == 1, chance >= cut),
                "at_half": threshold_metrics(jackknife, y == 1, chance >= 0.5),
                "calibration_bins": calibration_bins(y, chance, jackknife, equal_counts=False),
                "calibration_tenths": calibration_bins(y, chance, jackknife, equal_counts=True),
            }
            for name, chance in chances.items()
        },
        "best_minus": {
            name: {
                "auc": auc_difference(jackknife, y == 1, chances[BEST], chances[name]),
                "brier": _brier_difference(jackknife, y, chances[BEST], chances[name]),
            }
            for name in (AGE_ONLY, CLINICAL_ONLY)
            if name in chances
        },
        "subgroups": {
            name: {value: _subgroup(held_out, chosen) for value, chosen in found.items()}
            for name, cells in by.items()
            if (found := subgroups(cells))
        },
    }


def _brier_difference(jackknife: Jackknife, y: np.ndarray, first: np.ndarray, second: np.ndarray) -> Estimate:
    replicates = jackknife.means((first - y) ** 2 - (second - y) ** 2)
    # In simulation, cross-validation adds twice as much to this variance as to that of an AUC.
    return jackknife.estimate(replicates, extra_variance=2 * fitted_noise(jackknife, -replicates, 0))


def threshold_metrics(jackknife: Jackknife, true: np.ndarray, predicted: np.ndarray) -> dict[str, Estimate]:
    """Return the metrics of yes/no predictions. Both arrays are masks of shape (rows,)."""
    return {
        "accuracy": jackknife.proportion(predicted == true),
        "balanced_accuracy": balanced_accuracy(jackknife, np.c_[true, ~true], predicted == true),
        "sensitivity": jackknife.proportion(predicted, true),
        "specificity": jackknife.proportion(~predicted, ~true),
        "ppv": jackknife.proportion(true, predicted),
        "npv": jackknife.proportion(~true, ~predicted),
    }


def _subgroup(held_out: HeldOut, chosen: np.ndarray) -> dict[str, Any]:
    true, chance = held_out.rows.y[chosen] == 1, held_out.probabilities[BEST][chosen]
    jackknife = Jackknife(held_out.rows.groups[chosen], held_out.folds[chosen])
    auc = auc_estimate(jackknife, true, chance)
    enough = fewest_patients(true, jackknife.groups) >= MIN_GROUPS
    return {
        "n": len(true),
        "observed": jackknife.proportion(true),
        "predicted": chance.mean(),
        "auc": auc if enough else no_interval(np.nan),
    }


def net_benefit(y: np.ndarray, chance: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return Vickers and Elkin's net benefit at each threshold."""
    predicted = chance >= thresholds[:, None]
    true, false = predicted[:, y == 1].sum(1), predicted[:, y == 0].sum(1)
    return (true - false * thresholds / (1 - thresholds)) / len(y)


def stability(validation: Validation, threshold: float | None) -> dict[str, Any]:
    """Return how results move from fold to fold and from repeat to repeat."""
    repeats, y = validation.repeats, validation.repeats[0].rows.y
    folds = [(each, each.folds == fold) for each in repeats for fold in np.unique(each.folds)]
    cuts = np.array([each.rates for each in repeats]) if threshold is None else threshold

    def auc(each: HeldOut, name: str, held: np.ndarray | slice = slice(None)) -> float:
        jackknife = Jackknife(each.rows.groups[held], each.folds[held])
        return auc_replicates(jackknife, y[held] == 1, each.probabilities[name][held])[0]

    models = {}
    for name in repeats[0].probabilities:
        chances = np.array([each.probabilities[name] for each in repeats])
        models[name] = {
            "fold_auc": _spread([auc(each, name, held) for each, held in folds]),
            "repeat_auc": _spread([auc(each, name) for each in repeats]),
            "repeat_accuracy": _spread(((chances >= 0.5) == y).mean(1)),
            "chance_sd": float(chances.std(0, ddof=1).mean()) if len(repeats) > 1 else np.nan,
            "calls_changed": float(np.ptp(1 * (chances >= cuts), 0).mean()) if len(repeats) > 1 else np.nan,
        }
    chosen = dict(Counter(validation.winners).most_common())
    return {"repeats": len(repeats), "chosen": chosen, "models": models}


def _spread(values: Any) -> dict[str, Any]:
    known = np.asarray(values)[np.isfinite(values)]
    mean, sd = known.mean() if len(known) else np.nan, known.std(ddof=1) if len(known) > 1 else np.nan
    return {"mean": float(mean), "sd": float(sd), "values": values}


def importance(names: list[str], validation: Validation) -> dict[str, dict[str, float]]:
    """Return each input's permutation importance over the folds, largest first."""
    falls = sorted(zip(names, np.transpose(validation.importances), strict=False), key=lambda f: -f[1].mean())
    return {name: {"mean": fall.mean(), "lowest": fall.min(), "highest": fall.max()} for name, fall in falls}
