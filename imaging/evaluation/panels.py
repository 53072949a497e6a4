"""Takes a figure apart into panels that stand alone, each as an SVG at a journal's column width."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend

COLUMN_WIDTHS_MM = (89, 140, 183)  # one column, one and a half, and two
SCALE = 0.8  # from Matplotlib's sizes to print: its 10 pt labels become 8 pt
NARROWEST = 0.8  # a panel is laid out at no less than this share of its own width
KEY_SIZE = 9
MOST_VECTOR_MARKS = 5000  # more in one artist become a bitmap, or the file would be slow to open
SVG_SETTINGS: Any = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "imaging",  # ids are otherwise random
    "svg.image_inline": True,
    "savefig.bbox": None,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
}
MISSING_GLYPH = "Glyph|Matplotlib currently does not support"  # the starts of its warnings
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Panel(NamedTuple):
    """One plot of a figure."""

    title: str  # empty for the only one
    svg: str
    width_mm: int


def panels(figure: Figure) -> Iterator[Panel]:
    """Yield each plot with its own key. The figure is used up.

    A figure with a colour bar, twin axes or axes placed by hand stays whole.
    """
    axes = [axis for axis in figure.axes if axis.get_visible()]
    places = [axis.get_subplotspec() for axis in axes]
    width, height = figure.get_size_inches()
    if None in places or len(set(places)) < len(axes) or "<colorbar>" in (axis.get_label() for axis in axes):
        yield Panel("", *_svg(figure, width, height))
        return
    shared = {label: handle for legend in figure.legends for label, handle in _entries(legend).items()}
    labelled = {label for axis in axes for label in _labelled(axis)}
    figure.legends.clear()
    for axis in figure.axes:
        figure.delaxes(axis)
    for axis, place, title in zip(axes, places, _titles(axes), strict=True):
        assert place
        rows, columns = place.get_gridspec().get_geometry()
        axis.set_subplotspec(figure.add_gridspec()[0])
        figure.add_axes(axis)
        own = _labelled(axis)
        # A plot that labels its own marks needs no entry for those of the others.
        key = {
            label: each for label, each in shared.items() if label in own or not own or label not in labelled
        }
        heading = ""
        if legend := axis.get_legend():  # under the plot, it hides no data
            key, heading = _entries(legend), legend.get_title().get_text()
            legend.remove()
        key = {label: own.get(label, handle) for label, handle in key.items()}
        size = width * len(place.colspan) / columns, height * len(place.rowspan) / rows
        yield Panel(title, *_svg(figure, *size, key, heading))
        figure.legends.clear()
        figure.delaxes(axis)


def _titles(axes: list[Axes]) -> list[str]:
    """Return the fewest of each plot's title and labels that tell the plots apart."""
    texts = [(axis.get_title(), axis.get_ylabel(), axis.get_xlabel()) for axis in axes]
    choices = [(0,), (1,), (2,), (0, 1), (1, 2)]
    namings = ([" ".join(own[place] for place in choice).strip() for own in texts] for choice in choices)
    return max(namings, key=lambda names: len(set(names) - {""})) if len(axes) > 1 else [""] * len(axes)


def _entries(legend: Legend) -> dict[str, Any]:
    return dict(zip((text.get_text() for text in legend.get_texts()), legend.legend_handles, strict=True))


def _labelled(axis: Axes) -> dict[str, Any]:
    handles, labels = axis.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def _svg(
    figure: Figure, width: float, height: float, key: dict[str, Any] | None = None, heading: str = ""
) -> tuple[str, int]:
    """Return the SVG and its width in millimetres. `width` and `height` are the plot's own, in inches."""
    wide_enough = (mm for mm in COLUMN_WIDTHS_MM if mm / 25.4 / SCALE >= NARROWEST * width)
    width_mm = next(wide_enough, COLUMN_WIDTHS_MM[-1])
    width = max(width_mm / 25.4 / SCALE, NARROWEST * width)
    if key:
        height += _add_key(figure, key, heading, width)
    figure.set_size_inches(width, height)
    for axis in figure.axes:
        marks: list[tuple[Any, Any]] = [
            (line, line.get_xydata()) for line in axis.lines if line.get_marker() != "None"
        ]
        for artist, points in [*marks, *((each, each.get_offsets()) for each in axis.collections)]:
            artist.set_rasterized(len(np.asarray(points)) > MOST_VECTOR_MARKS or artist.get_rasterized())
    text = io.StringIO()
    with rc_context(SVG_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPH)  # a viewer finds it in another font
        # With a layout engine, saving would draw everything twice.
        figure.set_layout_engine(None)
        ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06).execute(figure)
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=300 * SCALE, metadata=metadata)
    size = f'width="{width_mm}mm" height="{width_mm * height / width:.2f}mm"'
    return NOT_XML.sub("", re.sub(r'width="\S+" height="\S+"', size, text.getvalue(), count=1)), width_mm


def _add_key(figure: Figure, key: dict[str, Any], heading: str, width: float) -> float:
    """Put the key under the plot, in as many columns as fit, and return its height in inches."""
    lines = [line for label in key for line in label.split("\n")]
    entry_width = (0.56 * max(map(len, lines)) + 4) * KEY_SIZE / 72
    columns = max(1, int(width / entry_width))
    figure.legend(
        key.values(),
        key,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=KEY_SIZE,
        columnspacing=1,
        handlelength=2.4,
        title=heading,
        title_fontsize=KEY_SIZE,
    )
    return (math.ceil(len(lines) / columns) + bool(heading)) * 1.5 * KEY_SIZE / 72
