"""One-file HTML reports. All text is escaped and every picture is inlined."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from imaging.data.images import encode_jpeg
from imaging.evaluation.intervals import MIN_GROUPS
from imaging.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
FEW_GROUPS = 10


@dataclass
class Grid:
    """A table. An empty header is not drawn."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass
class Gallery:
    """Captioned pictures, side by side."""

    pictures: Sequence[tuple[np.ndarray, str]]  # pixels and caption
    width: int = 170
    flagged: Sequence[bool] = ()  # for each picture, whether it gets a warning frame


@dataclass
class Section:
    """A heading with its paragraphs, tables, pictures and figures."""

    title: str
    parts: "list[str | Grid | Gallery | Figure]" = field(default_factory=list)


def new_figure(columns: int = 1, rows: int = 1, width: float = 3.7) -> tuple["Figure", list]:
    """Return a figure, and its axes as a flat list."""
    from matplotlib.figure import Figure  # slow to import, and many commands draw nothing

    figure = Figure(figsize=(width * columns, 3.4 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=COLOURS)
    return figure, axes


def literal(text: str) -> str:
    """Escape users' text for a figure, where $ would start a formula and a leading _ hide a legend entry."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def number(value: float | None, digits: int = 3) -> str:
    """Format a number, or a dash where it is undefined."""
    return "–" if value is None or not math.isfinite(value) else f"{value:z.{digits}f}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in "2 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def with_interval(estimate: dict[str, float], digits: int = 3) -> str:
    """Format {value, ci_low, ci_high}; the value alone where it has no interval."""
    value, low, high = (number(estimate[key], digits) for key in ("value", "ci_low", "ci_high"))
    return value if "–" in (value, low, high) else f"{value} ({low} to {high})"


def with_count(estimate: dict[str, float]) -> str:
    """Format an estimate, and for a proportion add its count, as in "0.9 (0.6 to 1.0), 9 of 10"."""
    counts = f", {estimate['count']} of {estimate['total']}" if "count" in estimate else ""
    return with_interval(estimate) + counts


def few_groups_notes(groups: int) -> list[str]:
    """Return a note on what so few independent groups do to the intervals, or nothing if they are enough."""
    if groups >= FEW_GROUPS:
        return []
    effect = "the intervals are wide"
    if groups < MIN_GROUPS:
        effect = f"too few for most intervals, which need {MIN_GROUPS}"
    return [f"The test set has only {counted(groups, 'independent group')}: {effect}."]


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the sections as one HTML file that needs no other."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters |= {"kind": lambda part: type(part).__name__, "inline": _inline}
    write_text(path, environment.get_template("report.html").render(title=title, sections=sections))


def _inline(picture: "Figure | np.ndarray") -> str:
    if not isinstance(picture, np.ndarray):
        buffer = io.BytesIO()
        picture.savefig(buffer, format="png", dpi=130)
        kind, content = "png", buffer.getvalue()
    else:
        kind, content = "jpeg", encode_jpeg(picture)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
