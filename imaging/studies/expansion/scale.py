"""Reads pixel sizes from the columns of a table of pairs."""

import math
import re
from collections.abc import Mapping

from imaging.data.dataset import pixel_size_problem
from imaging.data.tables import Row, parse_number
from imaging.errors import UserError

TIMES = ("before", "after")
UNITS = ("um_per_px", "px_per_um")
SCALE_COLUMNS = tuple(prefix + unit for prefix in ("", "before_", "after_") for unit in UNITS)
TOLERANCE = 0.011  # as between a table and a file
LENGTHS = {"um", "nm", "mm", "cm"}
OPTICS = {"magnification", "mag", "objective", "zoom", "binning", "scale", "calibration", "resolution", "mpp"}


def header_words(key: str) -> list[str]:
    """Return a column's words in order, with one spelling for each unit and no plurals."""
    key = re.sub(r"μm|micron|micromet(er|re)", "um", key.replace("/", "_per_"))
    key = re.sub(r"pixel|pix", "px", key)
    key = re.sub(r"(px|um|nm|mm|per|before|after)s?(?=px|um|nm|mm|per|size|before|after)", r"\1_", key)
    return [word.removesuffix("s") for word in re.findall(r"[^\W_]+", key)]


def misnamed_scale(key: str) -> str | None:
    """Return the remedy if a column holds a pixel size under a name that is not read."""
    words = header_words(key)
    prefix = "".join(f"{time}_" for time in TIMES if time in words)
    units = [word for word in words if word == "px" or word in LENGTHS]
    rest = set(words) - {*units, *TIMES, "per", "in", "of"}
    if "px" not in units or rest - {"size", "width", "height", "spacing", "x", "y", *OPTICS}:
        return None
    if len(units) == 1 and not rest & {"size", "spacing", *OPTICS} and words[-1] == "px":
        return None  # a length in pixels, such as width_px
    if units == ["um", "px"] or (units == ["px", "um"] and "per" not in words and rest - OPTICS):
        return f"Rename it '{prefix}um_per_px'."
    if units == ["px", "um"] and "per" in words:
        return f"Rename it '{prefix}px_per_um'."
    if len(units) == 1 and not rest:
        return None
    return f"Give µm per pixel as '{prefix}um_per_px', or pixels per µm as '{prefix}px_per_um'."


def given_pixel_sizes(row: Row, where: str, default: float | None) -> tuple[float | None, list[float | None]]:
    """Return a row's µm per pixel for both images, and for each of the two.

    `default` is the option's value. Raises UserError if a value is impossible or contradicts another.
    """
    sizes = {"--um-per-px": default} if default else {}
    for key in filter(row.__getitem__, SCALE_COLUMNS):
        if problems := pixel_size_problem(where, key, row[key]):
            raise UserError(*problems)
        number = parse_number(row[key]) or 1
        sizes[key] = 1 / number if key.endswith("px_per_um") else number
    common = [key for key in sizes if not key.startswith(TIMES)]
    own = [[key for key in sizes if key.startswith(time)] for time in TIMES]
    for keys in own:
        for key in common + keys:
            if not math.isclose(sizes[key], sizes[first := (common + keys)[0]], rel_tol=TOLERANCE):
                raise UserError(f"{where}: {first} contradicts {key}. Leave out the wrong one.")
    return sizes[common[0]] if common else None, [sizes[keys[0]] if keys else None for keys in own]


def changed_optics(row: Row, headers: Mapping[str, str]) -> list[str]:
    """Return two columns, such as `zoom_before` and `zoom_after`, whose cells differ in this row."""
    seen: dict[frozenset[str], str] = {}
    for key in filter(row.__getitem__, headers):
        words = frozenset(header_words(key))
        if words & OPTICS and words & set(TIMES):
            twin = seen.setdefault(words - set(TIMES), key)
            first, second = (parse_number(row[each]) or row[each].casefold() for each in (twin, key))
            if first != second:
                return [headers[twin], headers[key]]
    return []
