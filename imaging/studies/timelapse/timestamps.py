"""The hours and the well number in an incubator's burnt-in text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imaging.studies.timelapse.ocr import Line, read_all_text, read_near, read_text

_START = r"(?<![\d.,:/])"
_NOT_DECIMALS = r"(?!(?<=\d )\d\d? ?h\D*$)"  # 120 9 h has lost its point
_DAYS = r"(?:(?P<days>\d+) ?d(?:ays?)? ?)?"
_UNIT = r" ?h(?:ours?|rs?|pi)?(?![a-z])"
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::[0-5]\d)?(?![\d:])"
# In order of trust: a number without a unit may be the time of day or a temperature.
TIME_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_START}{_DAYS}(?P<hours>\d+[.,]\d+){_UNIT}",
        rf"{_START}{_NOT_DECIMALS}{_DAYS}(?P<hours>\d+){_UNIT}(?: ?:?(?P<minutes>[0-5]?\d)(?= ?[m']|$))?",
        rf"{_START}{_DAYS}{_CLOCK}{_UNIT}",
        rf"^(?:(?:t|time|elapsed)[ :=]*)?{_DAYS}{_CLOCK}$",
        r"^(?:(?:t|time|elapsed|hours|hpi)[ :=]*)?(?P<hours>\d+[.,]\d+)$",
    )
]
WELL = re.compile(
    r"\b(?:we[l1i|]{2}|wel|w(?= ?\d))[ :#.]*([a-h]{1,2}-?)?0*(\d{1,2})(?![\d.,]| \d\d?$)", re.IGNORECASE
)


@dataclass(frozen=True)
class Stamp:
    """A burnt-in time, and the line that holds it."""

    hours: float
    line: Line

    @property
    def whole_hours(self) -> bool:
        """Has neither decimals nor minutes, as when a faint point is lost."""
        return not re.search(r"\d ?[.,:h] ?\d", _fix_misreadings(self.line.text), re.IGNORECASE)


def find_time(lines: Sequence[Line]) -> Stamp | None:
    """Return the one time in these lines. Of two that differ, neither is taken."""
    for form in TIME_FORMS:
        found = {
            _hours(match): line for line in lines for match in form.finditer(_fix_misreadings(line.text))
        }
        if found:
            return Stamp(*found.popitem()) if len(found) == 1 else None
    return None


def _fix_misreadings(text: str) -> str:
    text = re.sub(r"(?<=\d) ?([.,:]) ?(?=\d)", r"\1", text)
    return re.sub(r"(?<=[\d.,])[Oo]|[Oo](?=[.,]\d)", "0", text)


def _hours(match: re.Match[str]) -> float:
    parts = {name: float(text.replace(",", ".")) for name, text in match.groupdict().items() if text}
    return 24 * parts.get("days", 0) + parts["hours"] + parts.get("minutes", 0) / 60


def find_well(lines: Sequence[Line]) -> tuple[str, Line] | None:
    """Return the one well name in these lines, and its line."""
    found = {"".join(match.groups("")).upper(): line for line in lines for match in WELL.finditer(line.text)}
    return found.popitem() if len(found) == 1 else None


class TimeReader:
    """Reads the frames of one video. Once it has found the time, it looks there first."""

    def __init__(self) -> None:
        self.known: Stamp | None = None
        self.lines: list[Line] = []  # of the last frame that was read whole, preferring one with a time

    def read(self, pixels: np.ndarray) -> float | None:
        """Return the hours that a frame shows, if any."""
        if self.known:
            stamp = find_time(read_near(pixels, self.known.line.box))
            if stamp and (self.known.whole_hours or not stamp.whole_hours):
                return stamp.hours
        for read in (read_text, read_all_text):
            lines = read(pixels)
            if stamp := find_time(lines):
                break
        if not self.known:
            self.known, self.lines = stamp, lines or self.lines
        return stamp.hours if stamp else None
