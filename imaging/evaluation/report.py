"""One-file HTML reports. All text is escaped and every picture is inlined."""

import base64
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import jinja2
import numpy as np

from imaging.data.images import encode_jpeg
from imaging.data.tables import write_rows
from imaging.evaluation.intervals import MIN_GROUPS
from imaging.evaluation.methods import Methods
from imaging.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
FEW_GROUPS = 10
NAME_LENGTH = 70  # of a file in figures/ or tables/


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
    parts: list[str | Grid | Gallery | Figure] = field(default_factory=list)


def new_figure(columns: int = 1, rows: int = 1, width: float = 3.7) -> tuple[Figure, list]:
    """Return a figure, and its axes as a flat list. A report shows each of the axes as a panel of its own.

    `width` is a panel's, in inches. Legends move under the plots, and the figure's is repeated for each.
    """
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


def write_report(path: Path, title: str, sections: Sequence[Section], methods: Methods | None = None) -> None:
    """Write one HTML file that needs no other, and beside it figures/, tables/ and methods.md.

    Args:
        path: Of the HTML file.
        title: Its heading.
        sections: Their figures are used up.
        methods: What was done. Without it, methods.md has only the versions.
    """
    files = _Files(path.parent)
    shown = [
        (section.title, [files.add(section.title, part) for part in section.parts]) for section in sections
    ]
    (methods or Methods()).write(path.with_name("methods.md"))
    write_text(path, _template().render(title=title, sections=shown, has_figures=bool(files.figures)))


@dataclass
class _Files:
    """Writes a report's tables and panels, each under a name of its own."""

    folder: Path
    figures: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)

    def add(self, title: str, part: str | Grid | Gallery | Figure) -> tuple[str, Any]:
        """Return the part's kind, and what the template shows of it."""
        if isinstance(part, Grid):
            name = _new_name(title, self.tables)
            rows = [list(map(str, row)) for row in [*[part.header] * bool(part.header), *part.rows]] or [[]]
            write_rows(self.folder / "tables" / f"{name}.csv", rows[0], rows[1:])
            return "table", (name, part)
        if not hasattr(part, "savefig"):
            return "gallery" if isinstance(part, Gallery) else "text", part
        from imaging.evaluation.panels import panels  # imports Matplotlib

        named = [
            (_new_name(f"{title} {each.title}", self.figures), each) for each in panels(cast("Figure", part))
        ]
        for name, panel in named:
            write_text(self.folder / "figures" / f"{name}.svg", panel.svg)
        return "panels", named


def _new_name(title: str, taken: set[str]) -> str:
    """Return a file name that is safe on any system and in a link, and add it to `taken`."""
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = re.findall("[a-z0-9]+", letters)
    # A panel's title often repeats its section's.
    kept = [word for place, word in enumerate(words) if len(word) < 4 or word not in words[:place]]
    stem = "-".join(kept)[:NAME_LENGTH].rstrip("-") or "untitled"
    names = chain([stem], (f"{stem}-{place}" for place in range(2, len(taken) + 3)))
    taken.add(name := next(each for each in names if each not in taken))
    return name


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["inline"] = _inline
    return environment.get_template("report.html")


def _inline(picture: str | np.ndarray) -> str:
    kind, content = (
        ("svg+xml", picture.encode()) if isinstance(picture, str) else ("jpeg", encode_jpeg(picture))
    )
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
