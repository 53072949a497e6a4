"""Tables and figures for one level of classes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from imaging.evaluation.classification import reliability, roc_curve
from imaging.evaluation.intervals import clopper_pearson
from imaging.evaluation.report import Grid, Section, literal, new_figure, number, with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OVERALL = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_auc": "Macro AUC",
    "micro_auc": "Micro AUC",
    "kappa": "Cohen's kappa",
    "weighted_kappa": "Weighted kappa (quadratic)",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_error": "Expected calibration error",
}
PER_CLASS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "auc": "AUC",
}


def level_section(
    title: str, metrics: dict[str, Any], truth: np.ndarray, probabilities: np.ndarray
) -> Section:
    per_class = [
        [name, values["n"], *(with_interval(values[key]) for key in PER_CLASS)]
        for name, values in metrics["per_class"].items()
    ]
    overall = [[name, with_interval(metrics[key])] for key, name in OVERALL.items() if key in metrics]
    section = Section(
        title,
        [
            _figure(metrics, truth, probabilities),
            Grid(["Class, against the rest", "Images", *PER_CLASS.values()], per_class),
            Grid([f"All {metrics['n']} images", "Value (95% interval)"], overall),
        ],
    )
    if absent := [name for name, values in metrics["per_class"].items() if not values["n"]]:
        section.parts.append(
            f"No image is of class {', '.join(absent)}. Balanced accuracy and macro AUC cover the other "
            "classes, and a dash marks what cannot be computed."
        )
    return section


def _figure(metrics: dict[str, Any], truth: np.ndarray, probabilities: np.ndarray) -> "Figure":
    figure, (confusion, roc, calibration) = new_figure(3)
    names = [literal(name) for name in metrics["classes"]]
    _draw_confusion(confusion, metrics["confusion"], names)
    for k, values in enumerate(metrics["per_class"].values()):
        if 0 < values["n"] < len(truth):
            label = f"{names[k]} (AUC {number(values['auc']['value'])})"
            roc.plot(*roc_curve(truth == k, probabilities[:, k]), label=label)
    if roc.lines:
        roc.legend(fontsize=8, frameon=False, loc="lower right")
    roc.set(title="ROC, each class against the rest", xlabel="1 − specificity", ylabel="Sensitivity")
    counts, stated, observed = reliability(probabilities.max(1), probabilities.argmax(1) == truth)
    limits = np.array(
        [clopper_pearson(round(share * n), n) for share, n in zip(observed, counts, strict=True)]
    )
    calibration.errorbar(stated, observed, abs(limits.T - observed), fmt="o", elinewidth=0.8)
    calibration.set(
        title="Calibration, with 95% limits", xlabel="Probability of the call", ylabel="Share correct"
    )
    for axis in (roc, calibration):
        axis.plot([0, 1], [0, 1], ":", color="grey")
    return figure


def _draw_confusion(axis: "Axes", counts: np.ndarray, names: list[str]) -> None:
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axis.text(
            column, row, str(count), ha="center", va="center", color=colour, size=min(11, 70 / len(names))
        )
    crowded = len(names) * max(map(len, names)) > 30
    axis.set_xticks(range(len(names)), names, rotation=90 * crowded, size=9)
    axis.set_yticks(
        range(len(names)), names, rotation=90 * (len(names) == 2 and not crowded), va="center", size=9
    )
    axis.set(title="Confusion matrix", xlabel="Called", ylabel="Label")
