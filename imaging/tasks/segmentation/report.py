"""Tables, figures and pictures for outlines."""

from typing import Any

import cv2
import numpy as np

from imaging.config.settings import Settings
from imaging.data.images import to_rgb
from imaging.evaluation.curves import GUIDE
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import Grid, Section, new_figure, number, with_interval
from imaging.tasks.segmentation.metrics import MODEL

MODEL_COLOUR, TRUTH_COLOUR = (255, 40, 0), (0, 200, 255)
PICTURE_SIDE = 260
LOCATING = "The network first found the {} in a shrunken image, and then outlined it in a crop."


def dice_loss_phrase(settings: Settings | None, cross_entropy: str) -> str:
    """Return the built-in loss in words, for methods.md. `cross_entropy` is the name of that term."""
    terms = (
        {"the soft Dice loss": settings.loss.dice, cross_entropy: settings.loss.cross_entropy}
        if settings
        else {}
    )
    return " plus ".join(
        name + f" (weight {weight:g})" * (weight != 1) for name, weight in terms.items() if weight
    )


def outline_picture(
    pixels: np.ndarray, outlines: list[tuple[np.ndarray, tuple[int, int, int]]], window: Window | None = None
) -> np.ndarray:
    """Coloured outlines over a window of the image: by default around them, or if empty the whole frame."""
    if window is None:
        union = np.logical_or.reduce([mask for mask, _ in outlines])
        window = Window.of(union).around(1.5) if union.any() else Window.frame(pixels.shape)
    picture = to_rgb(crop_resize(pixels, window, PICTURE_SIDE))
    for mask, colour in outlines:
        shown = (crop_resize(mask.view(np.uint8) * 255, window, PICTURE_SIDE) > 127).view(np.uint8)
        contours, _ = cv2.findContours(shown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, contours, -1, colour, 1, cv2.LINE_AA)
    # Show the frame's edge, not the pixels repeated beyond it.
    rows, columns = (
        slice(*(round(end * PICTURE_SIDE / window.width) for end in (part.start, part.stop)))
        for part in window.overlap(pixels.shape)[1]
    )
    framed = np.full_like(picture, 60)
    framed[rows, columns] = picture[rows, columns]
    return framed


def accuracy_section(metrics: dict[str, Any], cases: list[dict[str, Any]]) -> Section:
    figure, (histogram, scatter, bland_altman) = new_figure(3)
    overlaps = [case["dice"] for case in cases]
    histogram.hist(overlaps, np.linspace(min(0.9, *overlaps), 1, 26).tolist())
    histogram.set(title="Dice of each image", xlabel="Dice", ylabel="Images")
    histogram.locator_params("y", integer=True)
    found, true = np.array([(case["areas"][MODEL], case["true_area_px"]) for case in cases], float).T
    scatter.plot(true, found, ".", label="Image")
    scatter.axline((0, 0), slope=1, label="Equal areas", **GUIDE)
    scatter.set(title="Area", xlabel="Reference's area (pixels)", ylabel="Model's area (pixels)")
    scatter.locator_params(nbins=5)
    scatter.legend()
    bland_altman.plot((found + true) / 2, [case["area_error_percent"] for case in cases], ".")
    low, high = metrics["area_limits_of_agreement_percent"]
    bland_altman.axhline(metrics["area_error_percent"]["value"], color="black", lw=1, label="Bias")
    for level in (low, high):
        bland_altman.axhline(level, ls="--", color="black", lw=1, label="95% limits of agreement")
    bland_altman.locator_params("x", nbins=5)
    bland_altman.legend()
    bland_altman.set(
        title="Bland-Altman",
        xlabel="Mean of both areas (pixels)",
        ylabel="Model − reference (% of reference)",
    )
    rows = [
        ["Lowest Dice", number(metrics["lowest_dice"])],
        ["Boundary distance, mean (px)", with_interval(metrics["boundary_mean_px"], 2)],
        ["Boundary distance, 95th percentile (px)", with_interval(metrics["boundary_95_px"], 2)],
        ["Area error, signed (%)", with_interval(metrics["area_error_percent"], 2)],
        ["Area error, limits of agreement (%)", f"{number(low, 1)} to {number(high, 1)}"],
    ]
    note = (
        "The reference is the observers' majority vote. Scores are taken for each image at its own size, "
        "then averaged. A complex not found counts as Dice 0 and area 0, and has no boundary distance."
    )
    return Section("Outlines and areas", [note, figure, Grid(["Measure", "Value (95% interval)"], rows)])


def observer_section(metrics: dict[str, Any]) -> Section:
    rows = [
        [
            reference,
            name,
            with_interval(scores["dice"]),
            number(scores["average_rank"], 2),
            number(scores["bias_px"], 1),
            number(scores["variance_px2"], 0),
        ]
        for reference, raters in metrics["against"].items()
        for name, scores in raters.items()
    ]
    note = (
        "Each observer in turn is the reference for the others and the model. The model's mean Dice with an "
        "observer, less theirs with each other, is "
        f"{with_interval(metrics['model_minus_observer_dice'])}. "
        "A model that learnt these observers' average has an advantage here. Rank 1 is the area nearest the "
        "reference's; bias and variance are those of the difference in area."
    )
    header = ["Reference", "Rater", "Dice (95% interval)", "Average rank", "Bias (px)", "Variance (px²)"]
    return Section("The model beside the observers", [note, Grid(header, rows)])
