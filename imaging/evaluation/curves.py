"""Learning curves."""

import math
from typing import Any

from imaging.evaluation.report import COLOURS, Section, literal, new_figure


def learning_curves(history: list[dict[str, Any]], score_name: str) -> Section:
    """Return the curves of each model's first validation split. `history` holds the rows of history.csv."""
    figure, axes = new_figure(2, width=5.2)
    for index, model in enumerate(dict.fromkeys(row["model"] for row in history)):
        rows = [row for row in history if row["model"] == model and row["round"] == 1]
        epochs, colour = [row["epoch"] for row in rows], COLOURS[index % len(COLOURS)]
        kept = [place for place, row in enumerate(rows) if row["kept"]]
        for axis, measure in zip(axes, ("loss", "score"), strict=True):
            axis.plot(epochs, [row[f"train_{measure}"] for row in rows], ":", color=colour, lw=1)
            values = [row.get(f"val_{measure}", math.nan) for row in rows]
            axis.plot(epochs, values, "-o", color=colour, lw=1.2, markevery=kept, label=literal(model))
    for axis, name in zip(axes, ("Loss", score_name), strict=True):
        axis.set(xlabel="Epoch", ylabel=name)
        axis.locator_params("x", integer=True)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9)
    note = (
        "Dotted: augmented training images. Solid: validation images, set aside from the training side. "
        "The dot is the epoch kept. No test image is in these curves."
    )
    if "val_loss" not in history[0]:
        note = "On augmented training images. None was set aside for validation, and the last epoch is kept."
    return Section("Learning curves", [note, figure])
