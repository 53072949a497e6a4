"""The report and the model card of an outcome run."""

import html
import re
from typing import Any

import numpy as np

from imaging.clinical.outcome import figures
from imaging.clinical.outcome.leaks import LEAK_AUC
from imaging.clinical.outcome.model import AGE_ONLY, BEST, CLINICAL_ONLY, LIMIT, OutcomeModel
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.study import Rows, Study
from imaging.clinical.outcome.validation import STORED, HeldOut, Validation
from imaging.data.tables import column_key
from imaging.evaluation.report import Grid, Section, counted, number, with_interval

MOST_EFFECTS = 12
MOST_VECTORS = 24
THRESHOLD_METRICS = ("Accuracy", "Balanced accuracy", "Sensitivity", "Specificity", "PPV", "NPV")
ADJUSTMENTS = ("unadjusted", "adjusted")
QUALITY = ("AUC", "Brier score", "Calibration slope", "Calibration intercept")


def headline(metrics: dict[str, Any]) -> list[str]:
    """Return the main results, in a sentence or two for the test set and for cross-validation."""
    lines = []
    for key, title in [("test", "Test set"), ("cross_validation", "Cross-validation")]:
        if scores := metrics.get(key):
            best = scores["models"][BEST]
            lines.append(
                f"{title}, {counted(scores['n'], 'row')}: best has AUC {with_interval(best['auc'])} and "
                f"calibration slope {with_interval(best['calibration_slope'], 2)}."
                + "".join(f" {_gain(name, gain['auc'])}" for name, gain in scores["best_minus"].items())
            )
    return lines


def auc_warnings(scores: dict[str, Any]) -> list[str]:
    """Return a warning if the best model's AUC is suspiciously high, or not clearly above 0.5."""
    auc = scores["models"][BEST]["auc"]
    if auc["value"] >= LEAK_AUC:
        return [
            f"An AUC of {auc['value']:.2f} is rare in IVF. Some features together may give away the outcome."
        ]
    if not auc["ci_low"] > 0.5:
        return ["best is not clearly better than chance, so its differences between patients mean little."]
    return []


def _gain(baseline: str, gain: dict[str, float]) -> str:
    what = "Against age alone" if baseline == AGE_ONLY else "Against the clinical columns without images"
    verdict = "higher" if gain["ci_low"] > 0 else "lower" if gain["ci_high"] < 0 else "not clearly different"
    return f"{what}, the AUC is {verdict}: {with_interval(gain)}."


def sections(
    study: Study, validation: Validation, metrics: dict[str, Any], settings: OutcomeSettings
) -> list[Section]:
    """Return the sections of the report of `fit`."""
    folds, repeats = len(set(validation.repeats[0].folds)), len(validation.repeats)
    grouped = metrics["cross_validation"]["patients"] < len(study.pool.y)
    method = (
        f"Each row is scored by models trained on the other {folds - 1} of {folds} folds"
        + (", with all rows of a group in one fold. " if grouped else ". ")
        + "The AUC compares only rows of one fold. "
        + "Imputation, scaling, encoding, hyperparameters, calibration and the choice of best come from "
        f"{settings.split.inner_folds} inner folds of those training rows, by {settings.tune_by}. "
        "Quote the row best: the highest of the other rows was picked after seeing them, which flatters it."
        + f" These are the figures of the first of {repeats} repeats."
        * (repeats > 1)
    )
    tested = (
        f"Scored by the stored models, tuned and fitted on {counted(len(study.training.y), 'other row')}. "
        f"best is {validation.stored.best}."
    )
    parts = [
        Section(
            "Summary", [*headline(metrics), f"The stored best model is {validation.stored.best}.", LIMIT]
        ),
        Section("Check before you publish", list(metrics["warnings"])) if metrics["warnings"] else None,
        row_counts({"Training": study.training, "Test": study.test}, study.grouping.sentence),
        description(metrics["descriptive"], study.outcome, study.pool.y),
        _odds_ratios(metrics["odds_ratios"]),
        performance("Test set", tested, validation.test, metrics["test"]) if validation.test else None,
        performance("Cross-validation", method, validation.repeats[0], metrics["cross_validation"]),
        _stability(metrics["stability"]),
        _effects(study, validation, metrics["importance"]),
        _codebook(validation) if validation.codebooks else None,
        _tuning(validation, settings),
    ]
    return [section for section in parts if section]


def row_counts(sides: dict[str, Rows | None], grouping: str) -> Section:
    """Return how many rows each step left on each side, and the sentence on `grouping`."""
    steps = [
        Grid(
            [f"{side} rows: {rows.cohort.table.path.name}", "Left"],
            [[step, f"{left:,}"] for step, left in rows.cohort.flow],
        )
        for side, rows in sides.items()
        if rows
    ]
    return Section("Rows", [*steps, grouping] if grouping else [*steps])


def description(rows: list[dict[str, Any]], outcome: str, y: np.ndarray) -> Section:
    """Return the rows of `describe` as a table."""
    header = [
        "Feature",
        "",
        f"All ({len(y):,})",
        f"Yes ({y.sum():,})",
        f"No ({(1 - y).sum():,})",
        "p",
        "Test",
    ]
    cells = [
        [
            row["feature"] * (index == 0 or rows[index - 1]["feature"] != row["feature"]),
            *(row[key] for key in ("level", "all", "yes", "no")),
            "" if "p" not in row else "<0.001" if row["p"] < 0.001 else number(row["p"]),
            row.get("test", ""),
        ]
        for index, row in enumerate(rows)
    ]
    note = (
        "Tests use the known values. Skewed numbers have a median and a rank test. "
        "With several rows a patient, P is that of a clustered score test if that is larger. The tests are "
        "not corrected for their number, and no feature was chosen by them."
    )
    return Section(f"Features by outcome: {outcome}", [note, Grid(header, cells)])


def _odds_ratios(ratios: list[dict[str, Any]]) -> Section | None:
    if not ratios:
        return None
    rows = [
        [row["feature"], row["level"], *(with_interval(row[k], 2) for k in ADJUSTMENTS)] for row in ratios
    ]
    note = (
        "From plain logistic regression, apart from the models below. They show association, not cause. "
        f"Adjusted ratios hold all other features equal, in the {counted(ratios[0]['adjusted']['n'], 'row')} "
        "that have them all. A dash means a level with one outcome, a term that others determine, or under "
        "five rows of the rarer outcome for each term."
    )
    return Section("Odds ratios", [note, Grid(["Feature", "", "Unadjusted", "Adjusted"], rows)])


def performance(title: str, method: str, held_out: HeldOut, scores: dict[str, Any]) -> Section:
    """Return the tables and figures of `scores`, which are the metrics of `held_out`."""
    models = {BEST: scores["models"][BEST]} | scores["models"]
    quality = [[name, *_estimates(each, QUALITY)] for name, each in models.items()]
    gains = [
        [f"best − {name}", with_interval(gain["auc"]), with_interval(gain["brier"], 4), "", ""]
        for name, gain in scores["best_minus"].items()
    ]
    section = Section(title, [method, Grid(["Model", *QUALITY], quality + gains)])
    section.parts += [
        "Intervals are 95%, and count patients, not rows. A slope of 1 and an "
        "intercept of 0 are ideal. Giving everyone the training rate has a Brier score of "
        f"{scores['brier_without_model']:.3f}."
        + (
            " clinical_only is the whole procedure again, on the same rows, without the image columns. "
            "If the image model was trained on these patients, its predictions must be out of fold."
        )
        * (CLINICAL_ONLY in models),
        figures.performance(held_out, scores),
        "Always predicting the more common outcome has an accuracy of "
        f"{max(scores['events'], scores['n'] - scores['events']) / scores['n']:.3f}.",
    ]
    for key, cut in {"at_threshold": scores["threshold"], "at_half": 0.5}.items():
        if key == "at_threshold" or scores["threshold"] != 0.5:
            rows = [[name, *_estimates(each[key], THRESHOLD_METRICS)] for name, each in models.items()]
            section.parts.append(Grid([f"Yes from a chance of {cut:.3g}", *THRESHOLD_METRICS], rows))
    if scores["subgroups"]:
        rows = [
            [
                name if place == 0 else "",
                value,
                f"{each['n']:,}",
                with_interval(each["observed"]),
                number(each["predicted"]),
                with_interval(each["auc"]),
            ]
            for name, groups in scores["subgroups"].items()
            for place, (value, each) in enumerate(groups.items())
        ]
        section.parts += [
            "Results of best by subgroup. Small subgroups differ by chance. Within a subgroup of a strong "
            "feature, such as age, the AUC is lower, as that feature no longer tells patients apart. "
            "A dash means too few patients of one outcome.",
            Grid(["Subgroup", "", "Rows", "Observed rate", "Mean predicted", "AUC"], rows),
        ]
    return section


def _estimates(metrics: dict[str, Any], titles: tuple[str, ...]) -> list[str]:
    return [with_interval(metrics[column_key(title).removesuffix("_score")]) for title in titles]


def _stability(stability: dict[str, Any]) -> Section:
    def spread(values: dict[str, float]) -> str:
        return f"{number(values['mean'])} ± {number(values['sd'])}"

    header = [
        "Model",
        "AUC by fold",
        "AUC by repeat",
        "Accuracy at 0.5 by repeat",
        "SD of a row's chance",
        "Rows whose predicted class changes",
    ]
    rows = [
        [
            name,
            *(spread(each[key]) for key in ("fold_auc", "repeat_auc", "repeat_accuracy")),
            number(each["chance_sd"]),
            f"{each['calls_changed']:.1%}",
        ]
        for name, each in stability["models"].items()
    ]
    repeated, width = stability["repeats"] > 1, None if stability["repeats"] > 1 else 2
    chosen = ", ".join(f"{name} in {counted(count, 'fold')}" for name, count in stability["chosen"].items())
    note = f"Mean ± SD. best was {chosen}. " + (
        "Repeats split the same patients, so their SD is not a standard error."
        if repeated
        else "split.repeats=10 shows how much each row's chance depends on the split."
    )
    return Section("Stability", [note, Grid(header[:width], [row[:width] for row in rows])])


def _effects(study: Study, validation: Validation, importance: dict[str, dict[str, float]]) -> Section:
    names, stored = [each.name for each in study.inputs], validation.stored
    rows = [
        [name, *(number(fall[key], 4) for key in ("mean", "lowest", "highest"))]
        for name, fall in importance.items()
    ]
    shown = [names.index(name) for name in list(importance or names)[:MOST_EFFECTS]]
    return Section(
        "Feature effects",
        [
            "How far the held-out AUC of best falls when a feature is shuffled. Correlated features share "
            "their credit, and none of this shows a cause.",
            Grid(["Feature", "Fall in AUC", "Lowest fold", "Highest fold"], rows),
            f"Blue: the mean chance from the stored {stored.best} model if all patients had that value. "
            "Grey: the rate among the training rows that have it, unadjusted. Blue can rest on combinations "
            "that never occur, such as a past IVF birth with no past cycle.",
            figures.effects(stored.predictors[stored.best], study.inputs, study.training, shown),
        ],
    )


def _codebook(validation: Validation) -> Section:
    vectors = [row for row in validation.codebooks if row["fit"] == STORED][:MOST_VECTORS]
    lvq = validation.stored.predictors["lvq"]
    rows = [
        [
            key.replace("_", " ") if not key.startswith("at ") else key[3:],
            *(_short(row[key]) for row in vectors),
        ]
        for key in list(vectors[0])[2:]
    ]
    left_out = len(lvq.encoder.source) - sum(key.startswith("at ") for key in vectors[0])
    note = (
        "The stored model's vectors, in the features' own units. Training pushes them apart, so they can lie "
        f"beyond any patient. Left out as too correlated with an earlier one: {counted(left_out, 'term')}. "
        "justifications.csv gives each row's nearest vector and most similar training rows."
    )
    return Section("LVQ codebook", [note, Grid(["Vector", *(str(row["vector"]) for row in vectors)], rows)])


def _short(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else number(value, 2)


def _tuning(validation: Validation, settings: OutcomeSettings) -> Section:
    rows = [
        [name, ", ".join(f"{key}={value}" for key, value in predictor.parameters.items())]
        for name, predictor in validation.stored.predictors.items()
    ]
    kernel = (
        "The SVM has an exact RBF kernel."
        if settings.svm.exact
        else "The SVM's RBF kernel is approximated by Nyström's method on k-means centres, "
        "with squared hinge loss."
    )
    note = "tuning.csv has every candidate's inner scores. They chose the models, so they are not results."
    return Section(
        "Chosen hyperparameters",
        [Grid(["Model", "Setting"], rows), note + f" {kernel}" * ("svm" in settings.families)],
    )


def model_card(model: OutcomeModel, metrics: dict[str, Any], holds_rows: bool) -> str:
    """Return the Markdown of model/README.md."""

    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|])", r"\\\1", html.escape(" ".join(text.split()), quote=False))

    summary = model.summary
    privacy = (
        "**This model holds training patients' rows**, as the support vectors of an exact SVM. "
        "Share it only as you would the table."
        if holds_rows
        else "It holds no patient's row. It does hold each input's lowest and highest value, "
        "the names of categories, and which combinations of values never occurred."
    )
    lines = [
        f"# Outcome model: {plain(model.outcome)}\n",
        f"{LIMIT}\n",
        f"The best model is {model.best}, trained on {summary['rows']:,} rows, "
        f"{summary['rate']:.1%} with the outcome.",
        *(f"Training rows met the filter: {plain(rule)}." for rule in summary["filters"]),
        *headline(metrics),
        "\n| Input | In training |\n|---|---|",
        *(f"| {plain(each.name)} | {plain(each.span)} |" for each in model.inputs),
        f"\n{privacy}\n",
        "    imaging outcome predict MODEL TABLE\n    imaging outcome evaluate MODEL TABLE\n"
        "    imaging outcome serve MODEL\n",
    ]
    return "\n".join(lines)
