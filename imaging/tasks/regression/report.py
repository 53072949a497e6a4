"""Scores a regression model's results, and lays out their report."""

from typing import TYPE_CHECKING, Any

import numpy as np

from imaging.config.settings import Settings
from imaging.evaluation.intervals import POSITIVE, Jackknife
from imaging.evaluation.report import (
    COLOURS,
    Gallery,
    Grid,
    Section,
    literal,
    new_figure,
    number,
    with_count,
    with_interval,
)
from imaging.parallel import thread_map
from imaging.tasks.image_level.pictures import crop_picture
from imaging.tasks.image_level.protocols import LOCATING, NO_EMBRYO
from imaging.tasks.protocols import Assessment, Report, Results, TaskMethods
from imaging.tasks.regression.conformal import COVERAGE, MIN_GROUPS
from imaging.tasks.regression.decode import Regression, decimals
from imaging.tasks.regression.metrics import (
    NOT_BETTER,
    beats_baseline,
    covered,
    errors_of,
    regression_metrics,
)
from imaging.tasks.regression.targets import Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORST_SHOWN = 12
ERRORS = {
    "mae": "Mean absolute error (MAE)",
    "baseline_mae": "MAE of always predicting the mean",
    "mae_below_baseline": "MAE below that baseline by",
    "rmse": "Root mean squared error",
    "bias": "Bias: prediction minus label",
    "lower_limit": "Lower 95% limit of agreement",
    "upper_limit": "Upper 95% limit of agreement",
    "interval_width": "Mean width of the 90% prediction intervals",
}
SIZES = {
    "µm": "An input, in µm",
    "px": "An input, in pixels. New images must have the training images' magnification and resolution",
    None: "Not an input",
}


class RegressionReport(Report):
    """Errors beside the mean as a baseline, the coverage of the intervals, and a Bland-Altman plot."""

    score_name = "R²"

    def facts(self) -> dict[str, str]:
        quantity = self.spec.output
        return {
            "Predicts": f"{quantity.name}, with a 90% prediction interval",
            "Size of the embryo": SIZES[quantity.size_unit],
        }

    def methods(self, targets: Values | None, settings: Settings | None) -> TaskMethods:
        quantity, few = self.spec.output, self.spec.calibration["groups"] < MIN_GROUPS
        intervals = (
            "from Student's t, since the validation groups were too few for conformal prediction"
            if few
            else "by conformal prediction (Lei et al., 2018), with equal weight for each group"
        )
        size = f" The embryo's size in {quantity.size_unit} was an input too." * bool(quantity.size_unit)
        return TaskMethods(
            locating=LOCATING,
            loss="the Huber loss of the standardised value",
            calibration="On the validation images, predictions were rescaled by least squares, and "
            f"the width of their intervals was set {intervals}.",
            output=f"The model predicted “{quantity.name}”, with a 90% prediction interval.{size}",
            measures="Performance was measured by the mean absolute error, beside that of always predicting "
            "the mean, and by the root mean squared error, R², the coverage of the prediction intervals and "
            "limits of agreement (Bland and Altman, 1986). An image in which no embryo was found was scored "
            "as the mean.",
        )

    def limits(self) -> list[str]:
        notes = ["The intervals hold 90% of true values on average, for images like the training images."]
        if (groups := self.spec.calibration["groups"]) < MIN_GROUPS:
            notes.append(f"They rest on only {groups:g} validation groups, so they assume normal errors.")
        if self.spec.output.size_unit == "px":
            notes.append("The model reads sizes in pixels, so it needs the training images' magnification.")
        return notes

    def assess(
        self, targets: Values, results: Results, groups: np.ndarray, folds: np.ndarray | None = None
    ) -> Assessment:
        truth, jackknife = targets.values[list(results)], Jackknife(groups, folds)
        predicted = np.array([[each.value, each.low, each.high] for each in results.values()], float)
        metrics = {"quantity": self.spec.output.name} | regression_metrics(jackknife, truth, predicted)
        errors, inside = errors_of(truth, predicted), covered(truth, predicted)
        digits = decimals(metrics["mae"]["value"])
        rows = {key: (title, with_interval(metrics[key], digits)) for key, title in ERRORS.items()}
        headline = [("Result", NOT_BETTER)] * (not beats_baseline(metrics)) + [
            rows["mae"],
            rows["baseline_mae"],
            ("R²", with_interval(metrics["r2"])),
            ("Labels within their 90% prediction interval", with_count(metrics["coverage"])),
            rows["interval_width"],
        ]
        if metrics["coverage"]["ci_high"] < COVERAGE:
            headline.append(("Prediction intervals", "too narrow for these images"))
        if missing := metrics["not_predicted"]:
            headline.append((NO_EMBRYO.capitalize(), f"{missing} of {len(truth)}, scored as the mean"))
        parts: list[Any] = [
            self._figure(metrics, truth, predicted),
            Grid(["", "Value (95% interval)"], [*rows.values()]),
        ]
        indices = list(results)
        worst = [
            self._picture(indices[at], results[indices[at]], f"label {targets.cells[indices[at]]}\n")
            for at in np.argsort(-abs(errors), kind="stable")[:WORST_SHOWN]
        ]
        note = "As the network saw them. Check their labels, but never change one to agree with the model."
        return Assessment(
            metrics,
            headline,
            [Section("Errors", parts), Section("Largest errors", [note, Gallery(worst)])],
            [
                {"true_value": value, "error": guess - value, "in_interval": "yes" if hit else "no"}
                for value, guess, hit in zip(truth, predicted[:, 0], inside, strict=True)
            ],
            {
                "MAE": lambda among: jackknife.mean(np.where(among, abs(errors), np.nan), POSITIVE),
                "Bias": lambda among: jackknife.mean(np.where(among, predicted[:, 0] - truth, np.nan)),
                "Coverage": lambda among: jackknife.proportion(inside, among),
            },
        )

    def _figure(self, metrics: dict[str, Any], truth: np.ndarray, predicted: np.ndarray) -> Figure:
        figure, (scatter, agreement) = new_figure(2, width=4.6)
        values, inside, name = predicted[:, 0], covered(truth, predicted), literal(metrics["quantity"])
        for chosen, marker, label in ((inside, ".", "Within"), (~inside, "x", "Outside")):
            dots: dict[str, Any] = {"ms": 4, "label": f"{label} its 90% interval"}
            scatter.plot(truth[chosen], values[chosen], marker, **dots)
            agreement.plot((values + truth)[chosen] / 2, (values - truth)[chosen], marker, **dots)
        scatter.plot(*[[truth.min(), truth.max()]] * 2, ":", color="grey", label="Equal")
        scatter.set(title="Prediction against label", xlabel=f"Label: {name}", ylabel=f"Predicted {name}")
        for key, style, label in (
            ("bias", "-", "Bias"),
            ("lower_limit", "--", "95% limits of agreement"),
            ("upper_limit", "--", ""),
        ):
            agreement.axhline(metrics[key]["value"], color=COLOURS[-2], ls=style, lw=1, label=label)
        agreement.set(
            title="Bland-Altman plot",
            xlabel=f"Mean of the two: {name}",
            ylabel="Residual: prediction minus label",
        )
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
        return figure

    def overview(self, results: Results, shown: list[int]) -> list[Section]:
        sections = []
        if values := [each.value for each in results.values() if each.value is not None]:
            quartiles = [
                number(each, decimals(np.ptp(values))) for each in np.percentile(values, range(0, 101, 25))
            ]
            header = ["Lowest", "Lower quartile", "Median", "Upper quartile", "Highest"]
            sections.append(Section(f"Predicted {self.spec.output.name}", [Grid(header, [quartiles])]))
        note = "Each image is shown as the network saw it. Check that the embryo fills the picture."
        pictures = list(thread_map(lambda index: self._picture(index, results[index]), shown))
        gallery = Gallery(pictures, flagged=[bool(results[index].flags) for index in shown])
        return [*sections, Section("Images", [note, gallery])]

    def _picture(self, index: int, result: Regression, label: str = "") -> tuple[np.ndarray, str]:
        caption = f"{self.names[index]}\n{label}{'predicted ' * (result.value is not None)}{result}"
        return crop_picture(
            self.spec, self.samples[index], result.box
        ), f"{caption}\n{'; '.join(result.flags)}"
