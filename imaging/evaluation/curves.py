"""Learning curves, and styles that keep one curve from hiding another."""

from typing import Any

from imaging.evaluation.report import COLOURS, Section, literal, new_figure

DASHES = ["-", (0, (5, 2)), (0, (6, 2, 1.5, 2)), (0, (3.5, 3)), (0, (3, 1.5, 3, 5))]
WIDEST, THINNEST = 2.4, 1.1
GUIDE: dict[str, Any] = {"color": "#777777", "lw": 0.9, "ls": ":", "zorder": 1}  # a line of reference


def line_style(index: int, count: int) -> dict[str, Any]:
    """Return `plot`'s arguments for one of `count` curves, which are to be drawn in order.

    Each is thinner than those under it and has other dashes, so all show where they coincide, and in grey.
    """
    width = THINNEST + (WIDEST - THINNEST) * (count - 1 - index) / max(count - 1, 2)
    return {"color": COLOURS[index % len(COLOURS)], "ls": DASHES[index % len(DASHES)], "lw": width}


def learning_curves(history: list[dict[str, Any]], score_name: str) -> Section:
    """Return the curves of each model's first validation split. `history` holds the rows of history.csv."""
    figure, axes = new_figure(2)
    models = dict.fromkeys(row["model"] for row in history)
    side, title = ("val", "Validation") if "val_loss" in history[0] else ("train", "Training")
    for axis, measure, name in zip(axes, ("loss", "score"), ("Loss", score_name), strict=True):
        for index, model in enumerate(models):
            rows = [row for row in history if row["model"] == model and row["round"] == 1]
            epochs, style = [row["epoch"] for row in rows], line_style(index, len(models))
            dots = (index, (1, max(2, len(models) - 1)))  # out of step, so that equal curves interleave
            values = [row[f"{side}_{measure}"] for row in rows]
            label = f"{title}, {'final model' if model == 'model' else model}"
            axis.plot(epochs, values, label=literal(label), **style)
            if side == "val":
                axis.plot(epochs, [row[f"train_{measure}"] for row in rows], c=style["color"], lw=1, ls=dots)
            kept = [place for place, row in enumerate(rows) if row["kept"]]
            axis.plot(epochs, values, "o", color=style["color"], ms=3 * style["lw"], markevery=kept, zorder=3)
        if side == "val":
            axis.plot([], [], "k:", lw=1, label="Training")
        axis.plot([], [], "ko", ms=4, label="Epoch kept")
        axis.set(xlabel="Epoch", ylabel=name)
        axis.locator_params("x", integer=True)
        axis.legend()
    note = (
        "The validation images are set aside from each model's training side. The training curves include "
        "any augmentation. No test image is in these curves."
    )
    if side == "train":
        note = "On augmented training images. None was set aside for validation, and the last epoch is kept."
    return Section("Learning curves", [note, figure])
