"""Headlines, tables and figures for one level of classes.

`metrics` is the result of `level_metrics`, and `truth` and `probabilities` are its arguments.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from imaging.evaluation.auc import roc_curve
from imaging.evaluation.classification import as_scored, confidence_bins, reliability
from imaging.evaluation.curves import GUIDE, line_style
from imaging.evaluation.intervals import Jackknife
from imaging.evaluation.report import Grid, Section, literal, new_figure, number, with_count, with_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OVERALL = {
    "accuracy": "Accuracy",
    "majority_baseline": "Majority baseline",
    "within_one": "Within one class",
    "within_one_baseline": "Within one class, by always predicting the same",
    "balanced_accuracy": "Balanced accuracy",
    "macro_auc": "Macro AUC",
    "macro_auc_within_folds": "Macro AUC within folds",
    "micro_auc": "Micro AUC (high by chance if one class is common)",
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


def level_headline(title: str, metrics: dict[str, Any], positive: str | None = None) -> list[tuple[str, str]]:
    """Return the level's rows of the summary. `title` is its name, such as "2-class"."""
    counts = {name: scores["n"] for name, scores in metrics["per_class"].items()}
    commonest = max(counts, key=counts.__getitem__)
    if counts[commonest] == metrics["n"]:
        return [(f"Recognised as {commonest} (the only class present)", with_count(metrics["accuracy"]))]
    rows = [(f"{title} result", verdict)] if (verdict := chance_verdict(metrics)) else []
    rows += [
        (f"{title} accuracy", with_count(metrics["accuracy"])),
        (
            f"{title} majority baseline",
            f"{number(metrics['majority_baseline']['value'])}, by always predicting {commonest}",
        ),
        (f"{title} balanced accuracy", with_interval(metrics["balanced_accuracy"])),
    ]
    if positive:
        scores = metrics["per_class"][positive]
        return rows + [(f"{name} for {positive}", with_count(scores[key])) for key, name in PER_CLASS.items()]
    rows.append((f"{title} macro AUC", with_interval(metrics["macro_auc"])))
    if len(counts) > 2 and "weighted_kappa" in metrics:
        rows.append((f"{title} weighted kappa", with_interval(metrics["weighted_kappa"])))
    return rows


def chance_verdict(metrics: dict[str, Any]) -> str:
    """Return a warning if the level, which has two classes or more, is not clearly better than chance."""
    present = sum(scores["n"] > 0 for scores in metrics["per_class"].values())
    auc, balanced = np.array([metrics[key]["ci_low"] for key in ("macro_auc", "balanced_accuracy")], float)
    if np.isnan([auc, balanced]).all():
        return "not clearly better than chance: too few groups to tell"
    if auc > 0.5 and balanced <= 1 / present:
        return "the predicted classes are not clearly better than chance, though the probabilities are"
    # One outlier can stretch the interval of an AUC near 1 to below 0.5. Twice the margin in balanced
    # accuracy settles that, without giving a model that guesses a second try.
    plain = 2 * balanced - metrics["balanced_accuracy"]["value"] > 1 / present
    clear = balanced > 1 / present if np.isnan(auc) else auc > 0.5 or plain
    return "" if clear else "not clearly better than chance"


def overlooked_classes(metrics: dict[str, Any]) -> list[str]:
    """Return a phrase for each rare class that is mostly missed, though its probabilities tell it apart."""
    per_class = metrics["per_class"]
    commonest = max(scores["n"] for scores in per_class.values())
    return [
        f"{found['count']} of {found['total']} images of class {name}"
        for name, scores in per_class.items()
        if (found := scores["sensitivity"])["value"] < 0.5
        and scores["n"] < commonest / 2
        and scores["auc"]["ci_low"] > 0.5
    ]


def level_section(
    title: str,
    metrics: dict[str, Any],
    truth: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    meanings: dict[str, str],
) -> Section:
    """Return the confusion matrix, ROC curves, calibration and all metrics.

    `groups` has each image's group, and `meanings` says what any of the classes stand for.
    """
    per_class = [
        [
            f"{name}: {meanings[name]}" if name in meanings else name,
            values["n"],
            *(with_interval(values[key]) for key in PER_CLASS),
        ]
        for name, values in metrics["per_class"].items()
    ]
    overall = [[name, with_interval(metrics[key])] for key, name in OVERALL.items() if key in metrics]
    section = Section(
        title,
        [
            _figure(metrics, truth, probabilities, groups),
            Grid(["Class, against the rest", "Images", *PER_CLASS.values()], per_class),
            Grid([f"All {metrics['n']} images", "Value (95% interval)"], overall),
        ],
    )
    if absent := [name for name, values in metrics["per_class"].items() if not values["n"]]:
        section.parts.append(
            f"No image is of class {', '.join(absent)}. Balanced accuracy and macro AUC cover the other "
            "classes, and a dash marks what cannot be computed."
        )
    if metrics["not_predicted"]:
        section.parts.append(
            f"The confusion matrix and the calibration leave out the {metrics['not_predicted']} of "
            f"{metrics['n']} images that have no prediction."
        )
    return section


def _figure(
    metrics: dict[str, Any], truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray
) -> Figure:
    is_true, is_likeliest, scores = as_scored(truth, probabilities)
    figure, (confusion, roc, calibration) = new_figure(3)
    names = [literal(name) for name in metrics["classes"]]
    _draw_confusion(confusion, metrics["confusion"], names)
    for k, values in enumerate(metrics["per_class"].values()):
        if 0 < values["n"] < len(truth):
            label = f"{'Class ' * names[k].isdigit()}{names[k]} (AUC {number(values['auc']['value'])})"
            roc.plot(*roc_curve(truth == k, scores[:, k]), label=label, **line_style(k, len(names)))
    roc.set(title="ROC, each class against the rest", xlabel="1 − specificity", ylabel="Sensitivity")
    answered = is_likeliest.any(1)
    right = (is_true & is_likeliest).any(1)
    _draw_calibration(calibration, scores[answered].max(1), right[answered], groups[answered])
    for axis, label in ((roc, "Chance"), (calibration, "Perfect calibration")):
        axis.plot([0, 1], [0, 1], label=label, **GUIDE)
        axis.legend()
    return figure


def _draw_calibration(axis: Axes, confidence: np.ndarray, right: np.ndarray, groups: np.ndarray) -> None:
    _, stated, observed = reliability(confidence, right)
    bins, jackknife = confidence_bins(confidence), Jackknife(groups)
    shares = [jackknife.proportion(right, bins == each) for each in np.unique(bins)]
    low, high = ([share[key] for share in shares] for key in ("ci_low", "ci_high"))
    axis.vlines(stated, low, high, lw=0.8)
    axis.plot(stated, observed, "o", label="Bin of images")
    axis.set(
        title="Calibration, with 95% limits",
        xlabel="Probability of the likeliest class",
        ylabel="Share correct",
    )


def _draw_confusion(axis: Axes, counts: np.ndarray, names: list[str]) -> None:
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
    axis.set(title="Confusion matrix", xlabel="Predicted class", ylabel="Label (shade: share of its images)")
