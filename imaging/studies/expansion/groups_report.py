"""The report's section on group photographs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from imaging.data.instances import Instance
from imaging.evaluation.pictures import numbered_picture
from imaging.evaluation.report import COLOURS, Gallery, Grid, Section, counted, new_figure, number
from imaging.studies.expansion.groups import Dish
from imaging.studies.expansion.measures import Row
from imaging.studies.expansion.report import GAP, short_label
from imaging.studies.expansion.scale import TIMES
from imaging.tasks.segmentation.decode import outline_of
from imaging.tasks.segmentation.report import MODEL_COLOUR, TRUTH_COLOUR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIDE = 440
PLOTTED = 24
UNITS = {"px": "px", "um2": "µm²"}


def dish_picture(images: Sequence[np.ndarray], regions: Sequence[list[Instance]], paired: int) -> np.ndarray:
    """Return both photographs side by side, with numbered outlines and a box around each unpaired complex."""
    halves = []
    for image, found in zip(images, regions, strict=True):
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        boxes = [[corners * each.mask.shape[::-1] + [each.left, each.top]] for each in found[paired:]]
        layers = [(boxes, TRUTH_COLOUR), (list(map(outline_of, found)), MODEL_COLOUR)]
        halves.append(numbered_picture(image, layers, SIDE))
    height = max(len(half) for half in halves)
    padded = [
        np.pad(half, [(0, height - len(half)), (0, GAP), (0, 0)], constant_values=255) for half in halves
    ]
    return np.hstack(padded)[:, :-GAP]


def pairing_sentence(dishes: Sequence[Dish]) -> str:
    """Return how many group photographs could be paired, and what became of the others."""
    rows = [dish.summary() for dish in dishes]
    unpaired = [row for row in rows if not row["paired"]]
    text = f"{counted(len(rows), 'pair')} of group photographs: in {len(rows) - len(unpaired):,}, "
    text += "complexes were paired by position."
    if alone := sum(len(side) - dish.paired for dish in dishes if dish.paired for side in dish.measurements):
        text += f" {counted(alone, 'outline')} there had no clear partner."
    if unpaired:
        text += (
            f" In {len(unpaired):,} the positions were ambiguous, so the distributions of areas are compared."
        )
    if lost := sum(row["expansion_percent"] is None for row in unpaired):
        text += f" In {lost:,} of those the counts differ too much for that."
    return f"{text} See dishes.csv."


def dishes_section(dishes: Sequence[Dish], pictures: Sequence[tuple[Row, np.ndarray]]) -> Section:
    """Return each dish's areas as a plot and a table, and the pictures that are shown."""
    rows = [dish.summary() for dish in dishes]
    table = [
        [
            row["id"],
            row["pairing"],
            f"{row['count_before']} → {row['count_after']}",
            row["paired"],
            *(f"{_area(row[f'median_area_{time}'])} {UNITS[row['area_unit']]}" for time in TIMES),
            number(row["expansion_percent"], 1),
            row["flag"],
        ]
        for row in rows
    ]
    header = [
        "Photograph",
        "Pairing",
        "Complexes",
        "Paired",
        "Median before",
        "Median after",
        "Expansion (%)",
    ]
    method = (
        "A dish's expansion is the change in the geometric mean area: of its paired complexes or, if none "
        "could be paired, of all. Treatment effects use it. The distributions of pairs below have only the "
        "paired complexes."
    )
    key = (
        f"{len(pictures):,} of {len(rows):,} are shown, flagged ones first. Before is on the "
        "left. Red outlines of one number are a pair, unless a blue box says that they have no partner."
    )
    captions = [
        f"{row['id']}: {row['pairing']}, {counted(row['paired'], 'pair')}\n{row['flag']}"
        for row, _ in pictures
    ]
    gallery = Gallery(list(zip([picture for _, picture in pictures], captions, strict=True)), 2 * SIDE + GAP)
    alike = [dish for dish, row in zip(dishes, rows, strict=True) if row["area_unit"] == rows[0]["area_unit"]]
    plot = _plot(alike[:PLOTTED], UNITS[rows[0]["area_unit"]], len(dishes))
    return Section("Group photographs", [method, plot, Grid([*header, "Flag"], table), key, gallery])


def _area(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}"


def _plot(dishes: Sequence[Dish], unit: str, total: int) -> Figure:
    figure, (axis,) = new_figure(width=max(3.7, 0.45 * len(dishes) + 1.5))
    for place, dish in enumerate(dishes):
        before, after = dish.areas()
        ends = place - 0.2, place + 0.2
        axis.plot(ends, [before[: dish.paired], after[: dish.paired]], color="grey", lw=0.5)
        for x, areas, colour in zip(ends, (before, after), COLOURS, strict=False):
            axis.plot(np.full(len(areas), x), areas, ".", color=colour, alpha=0.7)
    for label, style, colour in zip(("Before", "After", "Pair"), "..-", [*COLOURS[:2], "grey"], strict=True):
        axis.plot([], [], style, color=colour, label=label)
    axis.set_xticks(range(len(dishes)), [short_label(dish.id) for dish in dishes], rotation=30, ha="right")
    axis.set(ylabel=f"Area ({unit})", ylim=(0, None), xlim=(-0.6, len(dishes) - 0.4))
    axis.set_xlabel("Photograph" if len(dishes) == total else f"Photograph ({len(dishes)} of {total:,})")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
