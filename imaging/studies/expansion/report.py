"""Distributions and side-by-side pictures of cumulus expansion."""

from collections.abc import Sequence

import numpy as np

from imaging.evaluation.pictures import Window
from imaging.evaluation.report import COLOURS, Gallery, Grid, Section, literal, new_figure, number
from imaging.studies.expansion.measures import MEASURES, Row, summarise
from imaging.studies.expansion.scale import TIMES
from imaging.tasks.segmentation.report import MODEL_COLOUR, PICTURE_SIDE, TRUTH_COLOUR, outline_picture

GAP = 4
MARGIN = 1.3
FLAG_POLICY = (
    "Medians, quartiles and boxes include flagged pairs, because flags may depend on size and treatment; "
    "the plots mark them with crosses, and the tables also give the figures without them. "
    "A pair in which a complex was not found has no expansion and is not counted in n."
)


def pair_picture(
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray],
    zonas: Sequence[np.ndarray | None],
    um_per_px: Sequence[float | None],
) -> np.ndarray:
    """Return before and after side by side at one scale. An image without a complex is shown whole."""
    boxes = [Window.of(mask.view(np.uint8)) for mask in masks]
    scales = [scale or 1 for scale in um_per_px]
    extent = min(
        max(MARGIN * max(box.width, box.height) * scale for box, scale in zip(boxes, scales, strict=True)),
        # A mistyped pixel size must not ask for a window that fills the memory.
        *(3 * max(mask.shape) * scale for mask, scale in zip(masks, scales, strict=True)),
    )
    halves = []
    for image, mask, zona, box, scale in zip(images, masks, zonas, boxes, scales, strict=True):
        window = Window.square(*box.centre, extent / scale) if box.width else Window.frame(mask.shape)
        rows, columns = inside = window.overlap(mask.shape)[0]  # cropped first, to spare full-frame passes
        outlines = [(mask[inside], MODEL_COLOUR), *([] if zona is None else [(zona[inside], TRUTH_COLOUR)])]
        moved = window._replace(left=window.left - columns.start, top=window.top - rows.start)
        halves.append(outline_picture(image[inside], outlines, moved))
    return np.hstack([halves[0], np.full((PICTURE_SIDE, GAP, 3), 255, np.uint8), halves[1]])


def distribution_section(title: str, groups: dict[str, list[Row]]) -> Section:
    """Return box plots and a table of each measure, by group."""
    summaries = {name: summarise(rows) for name, rows in groups.items()}
    measures = [column for column in MEASURES if column in next(iter(summaries.values()))]
    figure, axes = new_figure(len(measures), width=max(3.7, 0.8 * len(groups) + 1))
    table = []
    for axis, column in zip(axes, measures, strict=True):
        for place, (name, rows) in enumerate(groups.items()):
            values = np.array([row[column] for row in rows], float)
            flagged = np.array([bool(row["flag"]) for row in rows])
            x = place + np.random.default_rng(0).uniform(-0.17, 0.17, len(rows))
            axis.plot(x[~flagged], values[~flagged], ".", color=COLOURS[0], alpha=0.7, label="Pair")
            axis.plot(
                x[flagged], values[flagged], "x", color=COLOURS[1], label="Flagged pair" * bool(flagged.any())
            )
            if (measured := values[~np.isnan(values)]).size:
                axis.boxplot(
                    measured, positions=[place], widths=0.5, showfliers=False, medianprops={"color": "black"}
                )
            summary = summaries[name][column]
            table.append([MEASURES[column], name, *_cells(summary["all"]), *_cells(summary["unflagged"])])
        labels = list(map(short_label, groups))
        slanted = len(groups) > 1 and max(map(len, labels)) > 9
        axis.set_xticks(range(len(groups)), labels, **({"rotation": 30, "ha": "right"} if slanted else {}))
        axis.set(ylabel=MEASURES[column], xlim=(-0.6, len(groups) - 0.4))
        axis.axhline(0, ls=":", color="grey", lw=1)
        axis.plot([], [], "ks", mfc="none", label="Median, quartiles")
        axis.legend()
    header = ["Measure", "Group", "n", "Median", "Quartiles", "n unflagged", "Median", "Quartiles"]
    return Section(title, [figure, Grid(header, table)])


def short_label(text: str) -> str:
    """Return a user's text, cut to fit beside a figure's axis."""
    return literal(text if len(text) < 25 else f"{text[:23]}…")


def _cells(spread: dict[str, float]) -> list[object]:
    median, low, high = (number(spread[key], 1) for key in ("median", "q1", "q3"))
    return [spread["n"], median, f"{low} to {high}" if spread["n"] else "–"]


def picture_section(pictures: Sequence[tuple[Row, np.ndarray]], total: int) -> Section:
    """Return the gallery of the pairs that are shown, out of `total`."""
    note = (
        f"{len(pictures):,} of {total:,} pairs, flagged ones first; expansion.csv has all. Before is on the "
        "left and after on the right, at one scale within each pair; an image without a complex is shown "
        "whole. Red: the complex. Blue: the zona, where given."
    )
    gallery = Gallery([(picture, _caption(row)) for row, picture in pictures], 2 * PICTURE_SIDE + GAP)
    return Section("Pairs", [note, gallery])


def _caption(row: Row) -> str:
    suffix, unit = ("_um2", "µm²") if row.get("um_per_px_before") else ("", "px")
    areas = [f"{area:,.0f} {unit}" if (area := row[f"area_{time}{suffix}"]) else "no area" for time in TIMES]
    percent = row["expansion_percent"]
    change = "not measured" if percent is None else f"{percent:+z.1f}%"
    return f"{row['id']}: {change} ({' → '.join(areas)})\n{row['flag']}"
