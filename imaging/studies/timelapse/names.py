"""Sorts the image files of a folder into wells, time points and focal planes, by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from imaging.data.folders import natural_order
from imaging.errors import some

_LABELS = {
    "time": "t tp time timepoint run frame",
    "plane": "z zs zpos zplane plane focus focal fp",
    "slice": "slice",
    "well": "well embryo pos position site s xy",
    "channel": "c ch channel",
}
ROLES = {label: role for role, labels in _LABELS.items() for label in labels.split()}
_NUMBER = re.compile(
    r"""(?P<date>20\d\d[-_.]?[01]\d[-_.]?[0-3]\d[-_ T]?[0-2]\d[-_.:h]?[0-5]\d(?:[-_.:m]?[0-5]\d)?(?!\d))
    | (?:(?P<days>\d+)d[-_ ]?)? (?P<hours>\d+(?:[.,]\d+)?) \ ?h(?:ours?|rs?|pi)?(?![a-z])
      (?:[-_ ]?(?P<minutes>[0-5]?\d)m(?:in)?(?![a-z]))?
    | (?P<sign>[-+]?) (?P<plain>(?<!\d[.,])\d+[.,]\d+(?![.,]?\d) | \d+)""",
    re.VERBOSE | re.IGNORECASE,
)
SEPARATE = "Put each well and channel in a folder of its own"


class Number(NamedTuple):
    """A number in a file's name."""

    value: float  # hours, for a date or a time with a unit
    role: str  # one of ROLES' values, "hours", "date" or ""
    text: str  # as written, with its label
    label: str
    negative: bool


@dataclass
class Series:
    """The frames of one well.

    Attributes:
        frames: The focal planes of each time point, in order.
        well: What tells it from the other wells of its folder, such as `WELL06`.
        numbers: Each time point's number, if the names have one.
        hours: Each time point's hour, if the names state it.
        doubt: Why the order or number of time points is unsure.
        problem: Why no frame can be taken.
    """

    frames: list[list[Path]]
    well: str = ""
    numbers: list[float] = field(default_factory=list)
    hours: list[float] = field(default_factory=list)
    doubt: str = ""
    problem: str = ""

    @property
    def has_gaps(self) -> bool:
        """Whether a step between the numbers is clearly longer than the others."""
        *rest, longest = sorted(b - a for a, b in pairwise(self.numbers)) or [0]
        return bool(rest) and (longest > 1.6 * sum(rest) / len(rest) or rest[0] == 1 <= longest - 1)


def parse_name(name: str) -> tuple[tuple[str, ...], list[Number]]:
    """Return the text around the numbers of a name, in lower case, and the numbers."""
    texts, numbers, end = [], [], 0
    for match in _NUMBER.finditer(name):
        before, end = name[end : match.start()], match.end()
        texts.append(before.casefold().rstrip("-_ "))
        word = re.search(r"(?:[A-Z]?[a-z]+|[A-Z]+)?[-_ ]?$", before)
        written = word[0] if word else ""
        label = written.strip("-_ ").casefold()
        value, role = _value(match)
        text = written * bool(label) + match[0]
        numbers.append(Number(value, role or ROLES.get(label, ""), text, label, match["sign"] == "-"))
    return (*texts, name[end:].casefold()), numbers


def _value(match: re.Match[str]) -> tuple[float, str]:
    if match["date"]:
        digits = re.sub(r"\D", "", match["date"]).ljust(14, "0")
        try:
            return (datetime.strptime(digits, "%Y%m%d%H%M%S") - datetime.min).total_seconds() / 3600, "date"
        except ValueError:
            return float(digits), ""
    days, hours, minutes, plain = (
        float((match[part] or "0").replace(",", ".")) for part in ("days", "hours", "minutes", "plain")
    )
    return (24 * days + hours + minutes / 60, "hours") if match["hours"] else (plain, "")


def arrange(names: Mapping[Path, str], channel: str | None = None) -> tuple[list[Series], list[Path]]:
    """Return the wells among the files of one folder, and the files that belong to none.

    Args:
        names: Each file's name without its extension, after that of its plane's or time's folder, if any.
        channel: A word or a channel number in the names of the files to use.
    """
    parsed = {path: parse_name(name) for path, name in names.items()}
    wanted = [path for path in parsed if channel and _is_channel(*parsed[path], channel)]
    patterns = defaultdict(list)
    for path in wanted or parsed:
        patterns[parsed[path][0]].append(path)
    repeated = [paths for paths in patterns.values() if len(paths) > 1]
    files = [path for paths in repeated for path in paths]
    if len(files) < 0.75 * len(wanted or parsed):  # or else the rest are strays, such as overview.jpg
        files = wanted or list(parsed)
    if len({parsed[path][0] for path in files}) == 1:
        wells = _split({path: parsed[path][1] for path in files})
    else:
        files.sort(key=lambda path: natural_order(names[path]))
        wells = [Series([[path] for path in files])]
        if repeated:
            examples = some((paths[0].name for paths in patterns.values()), 3)
            wells[0].doubt = f"file names follow several patterns ({examples})"
        uses = Counter(tuple(number.value for number in parsed[path][1]) for path in files if parsed[path][1])
        if len(repeated) > 1 and max(uses.values(), default=0) > 1:
            wells[0].problem = (
                f"Its {wells[0].doubt} with the same numbers, so it may hold several wells or channels. "
                f"{SEPARATE}, or give --channel a word from the names to use."
            )
    used = set(files)
    return wells, [path for path in names if path not in used]


def _is_channel(texts: Sequence[str], numbers: Sequence[Number], channel: str) -> bool:
    if channel.isdecimal():
        return any(number.role == "channel" and number.value == int(channel) for number in numbers)
    words = [*re.findall(r"[^\W\d_]+", " ".join(texts)), *(number.text.casefold() for number in numbers)]
    return channel.casefold() in words


def _role(column: Sequence[Number]) -> str:
    """The meaning of one place in the names. F is a focal offset in F-15, F0, F15, but a frame in F1, F2."""
    label, values = column[0].label, {number.value for number in column}
    signed = any(number.negative for number in column) and len({n.negative for n in column}) > 1
    offsets = label == "f" and 0 in values and len(values) <= 11 and all(value % 5 == 0 for value in values)
    return column[0].role or ("plane" if signed or offsets else "")


def _split(files: Mapping[Path, list[Number]]) -> list[Series]:
    """The wells among files whose names differ only in their numbers."""
    columns = list(zip(*files.values(), strict=True))
    roles = {
        place: _role(column) for place, column in enumerate(columns) if len({n.text for n in column}) > 1
    }
    if len(roles) > 1:
        roles = {place: "plane" if role == "slice" else role for place, role in roles.items()}
    counters = [place for place, role in roles.items() if role not in ("plane", "well", "channel")]
    timed = any(column[0].role in ("time", "hours") for column in columns)
    if not counters and not timed:  # embryo_001, embryo_002… are frames
        counters = [
            place for place, role in roles.items() if role == "well" and columns[place][0].label != "well"
        ]
    wells = defaultdict(list)
    for path, numbers in files.items():
        marks = (
            numbers[place].text for place, role in roles.items() if role == "well" and place not in counters
        )
        wells["_".join(marks)].append(path)
    found = [
        _series(well, {path: files[path] for path in paths}, roles, counters) for well, paths in wells.items()
    ]
    for place in (place for place, role in roles.items() if role == "channel"):
        channels = some(dict.fromkeys(number.text for number in columns[place]))
        for series in found:
            series.problem = f"Its files are of several channels ({channels}). Name one with --channel."
    return found


def _series(
    well: str, files: Mapping[Path, list[Number]], roles: Mapping[int, str], counters: list[int]
) -> Series:
    def values(path: Path, places: Sequence[int]) -> tuple[float, ...]:
        return tuple(files[path][place].value for place in places)

    planes = [place for place, role in roles.items() if role == "plane"]

    def tells_apart(places: Sequence[int]) -> bool:
        keys = {(values(path, places), *(files[path][place].text for place in planes)) for path in files}
        return len(keys) == len(files)

    # One number that tells all time points apart is enough; a clock may differ between the planes of one.
    ranked = sorted(counters, key=lambda place: (roles[place] != "time", not roles[place]))
    clock = next(([place] for place in ranked if tells_apart([place])), counters)
    times = defaultdict(list)
    for path in files:
        times[values(path, clock)].append(path)
    series = Series([times[key] for key in sorted(times)], well)
    firsts = [files[min(paths)] for paths in series.frames]
    if len(clock) == 1:
        series.numbers = [numbers[clock[0]].value for numbers in firsts]
    stated = [place for place, number in enumerate(firsts[0]) if number.role == "hours"]
    if len(stated) == 1 and (stated[0] in roles or len(firsts) == 1):
        series.hours = [numbers[stated[0]].value for numbers in firsts]
    if not tells_apart(clock):
        twins = some((path.name for path in max(series.frames, key=len)), 3)
        series.problem = f"Several of its files have the same number ({twins}). Keep one, or rename them."
    elif len(clock) > 1 or _counts_files(firsts, roles, clock):
        examples = f"{series.frames[0][0].name} to {series.frames[-1][0].name}"
        series.doubt = (
            f"file names hold several counters, which may be wells, planes or channels ({examples})"
        )
    return series


def _counts_files(frames: Sequence[list[Number]], roles: Mapping[int, str], clock: list[int]) -> bool:
    """Whether the number taken for time may run on through planes or wells, as in 1_z1, 2_z2, 3_z1."""
    if not clock or roles[clock[0]] == "time":
        return False
    for place in roles.keys() - clock:
        values = [numbers[place].value for numbers in frames]
        if roles[place] in ("time", "hours"):
            if len(set(values)) < len(values):
                return True
        elif values != sorted(values):
            return True
    return False
