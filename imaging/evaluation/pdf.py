"""Turns an SVG that Matplotlib wrote into a PDF with the same shapes and editable text."""

import base64
import io
import re
import warnings
from typing import Any
from xml.etree import ElementTree

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, TransformedPath
from PIL import Image

from imaging.evaluation.panels import MISSING_GLYPH

LINK = "{http://www.w3.org/1999/xlink}href"
NUMBER = re.compile(r"-?[\d.]+(?:e[-+]?\d+)?")
PATH_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3, "C": Path.CURVE4, "z": Path.CLOSEPOLY}
PDF_SETTINGS: Any = {"pdf.fonttype": 42, "pdf.use14corefonts": False, "savefig.bbox": None}  # embed TrueType
Element = ElementTree.Element
Style = dict[str, str]


def svg_to_pdf(svg: bytes) -> bytes:
    """Return a one-page PDF of the SVG's size, without a date. Raise a ValueError for what it cannot draw."""
    try:
        root = ElementTree.fromstring(svg)
        width, height = (float(root.attrib[side].removesuffix("mm")) / 25.4 for side in ("width", "height"))
        figure, content = Figure(figsize=(width, height)), io.BytesIO()
        figure.add_artist(_Drawing(root, 72 * width / _numbers(root.attrib["viewBox"])[2], 72 * height))
        with rc_context(PDF_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("error", MISSING_GLYPH)
            figure.savefig(content, format="pdf", metadata={"CreationDate": None})
    except UserWarning:
        raise ValueError("the PDF's font lacks one of its characters") from None
    except (ElementTree.ParseError, LookupError, OSError) as error:
        raise ValueError(f"it is damaged ({error!r})") from None
    return content.getvalue()


class _Drawing(Artist):
    """Replays the SVG's elements. `scale` is the size of its unit, and `height` the page's, in points."""

    def __init__(self, root: Element, scale: float, height: float) -> None:
        super().__init__()
        self.root, self.scale = root, scale
        self.page = Affine2D().scale(scale, -scale).translate(0, height)
        self.by_id = {element.get("id"): element for element in root.iter()}

    def draw(self, renderer: Any) -> None:
        self._draw(renderer, self.root, self.page, {})

    def _draw(self, renderer: Any, element: Element, transform: Affine2D, inherited: Style) -> None:
        tag = element.tag.rpartition("}")[2]
        style = inherited | _style(element)
        if clip := element.get("clip-path"):
            style["clip"] = clip.removeprefix("url(#").removesuffix(")")
        transform = _chain(_transform(element.get("transform", "")), transform)
        if tag in ("text", "tspan", "use", "image"):
            x, y = (float(element.get(key, 0)) for key in "xy")
            transform = _chain(Affine2D().translate(x, y), transform)
        if tag == "use":
            marker = self.by_id[element.attrib[LINK][1:]]
            self._shape(renderer, marker, transform, style | _style(marker))
        elif tag == "path":
            self._shape(renderer, element, transform, style)
        elif tag == "image":
            self._image(renderer, element, transform, style)
        elif tag in ("text", "tspan") and not len(element):
            self._text(renderer, element.text or "", transform, style)
        elif tag in ("svg", "g", "text"):
            for child in element:
                self._draw(renderer, child, transform, style)
        elif tag not in ("defs", "metadata"):
            raise ValueError(f"it has an element '{tag}'")

    def _context(self, renderer: Any, style: Style) -> Any:
        context = renderer.new_gc()
        if "clip" in style:
            context.set_clip_path(TransformedPath(_path(self.by_id[style["clip"]][0]), self.page))
        return context

    def _shape(self, renderer: Any, element: Element, transform: Affine2D, style: Style) -> None:
        context, stroke = self._context(renderer, style), _colour(style, "stroke", "none")
        context.set_foreground(stroke or "black")
        context.set_linewidth(self.scale * float(style.get("stroke-width", 1)) if stroke else 0)
        context.set_joinstyle(style.get("stroke-linejoin", "round"))
        context.set_capstyle(style.get("stroke-linecap", "butt").replace("square", "projecting"))
        if dashes := _numbers(style.get("stroke-dasharray", "")):
            offset = float(style.get("stroke-dashoffset", 0))
            context.set_dashes(self.scale * offset, [self.scale * each for each in dashes])
        if len(path := _path(element)):
            renderer.draw_path(context, path, transform, _colour(style, "fill", "black"))

    def _text(self, renderer: Any, text: str, transform: Affine2D, style: Style) -> None:
        font = FontProperties(
            family=[style["font-family"].split(",")[0].strip("'")],
            style=style.get("font-style", "normal"),  # type: ignore[arg-type]
            weight=int(style.get("font-weight", 400)),
            size=self.scale * _numbers(style["font-size"])[0],
        )
        width = renderer.get_text_width_height_descent(text, font, False)[0] / self.scale
        start = -width * {"start": 0, "middle": 0.5, "end": 1}[style.get("text-anchor", "start")]
        origin, ahead = transform.transform([(start, 0), (start + 1, 0)])
        context = self._context(renderer, style)
        context.set_foreground(_colour(style, "fill", "black"))
        renderer.draw_text(context, *origin, text, font, np.degrees(np.arctan2(*(ahead - origin)[::-1])))

    def _image(self, renderer: Any, element: Element, transform: Affine2D, style: Style) -> None:
        content = base64.b64decode(element.attrib[LINK].removeprefix("data:image/png;base64,"))
        pixels = np.asarray(Image.open(io.BytesIO(content), formats=["PNG"]).convert("RGBA"))
        width, height = (float(element.attrib[side]) for side in ("width", "height"))
        square = Affine2D().scale(width, -height).translate(0, height)  # PDF draws into a unit square
        renderer.draw_image(self._context(renderer, style), 0, 0, pixels[::-1], _chain(square, transform))


def _numbers(text: str) -> list[float]:
    return list(map(float, NUMBER.findall(text)))


def _style(element: Element) -> Style:
    return dict(re.findall(r"([\w-]+): ([^;]+)", element.get("style", "")))


def _colour(style: Style, part: str, default: str) -> tuple[float, ...] | None:
    if (name := style.get(part, default)).startswith("url"):
        raise ValueError("it has hatching")
    opacity = float(style.get("opacity", 1)) * float(style.get(f"{part}-opacity", 1))
    return None if name == "none" else to_rgba(name, opacity)


def _chain(first: Affine2D, then: Affine2D) -> Affine2D:
    return Affine2D(then.get_matrix() @ first.get_matrix())


def _transform(text: str) -> Affine2D:
    transform = Affine2D()
    for name, arguments in reversed(re.findall(r"(\w+)\((.*?)\)", text)):
        values = _numbers(arguments)
        if name == "matrix":
            transform = _chain(transform, Affine2D.from_values(*values))
        elif name == "rotate":
            x, y = values[1:] or (0, 0)
            transform.rotate_deg_around(x, y, values[0])
        else:
            {"translate": transform.translate, "scale": transform.scale}[name](*values)
    return transform


def _path(element: Element) -> Path:
    if element.tag.endswith("rect"):
        x, y, width, height = (float(element.attrib[key]) for key in ("x", "y", "width", "height"))
        return Path.unit_rectangle().transformed(Affine2D().scale(width, height).translate(x, y))
    vertices, codes = [], []
    for letter, arguments in re.findall("([MLQCz])([^MLQCz]*)", element.get("d", "")):
        values = _numbers(arguments) or [0, 0]
        vertices += values
        codes += [PATH_CODES[letter]] * (len(values) // 2)
    return Path(np.reshape(vertices, (-1, 2)), codes or None)
