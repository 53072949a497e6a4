"""Gardner grades, and the ways in which labs write them."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from unicodedata import normalize

from imaging.data.tables import MISSING, whole_number_text

CLASSES = {"expansion": list("123456"), "icm": list("ABC"), "te": list("ABC")}
TITLES = {"expansion": "Expansion", "icm": "ICM", "te": "TE"}
EARLY = ("1", "2")  # expansions at which ICM and TE are undefined
MEANINGS = {
    "expansion": {
        "1": "cavity under half the embryo",
        "2": "cavity over half the embryo",
        "3": "full blastocyst",
        "4": "expanded, with a thin zona",
        "5": "hatching",
        "6": "hatched",
    },
    "icm": {"A": "many cells, tightly packed", "B": "several cells, loosely grouped", "C": "very few cells"},
    "te": {
        "A": "many cells in a cohesive layer",
        "B": "few cells in a loose layer",
        "C": "very few large cells",
    },
}
STAGE_WORDS = {
    **dict.fromkeys(["EB", "EBL", "EARLY", "EARLYBLASTOCYST"], "1"),
    **dict.fromkeys(["FULL", "FULLBLASTOCYST"], "3"),
    **dict.fromkeys(["XB", "EXB", "EXPANDED", "EXPANDEDBLASTOCYST"], "4"),
    **dict.fromkeys(["HB", "HGB", "HATCHING", "HATCHINGBLASTOCYST"], "5"),
    **dict.fromkeys(["HDB", "HATCHED", "HATCHEDBLASTOCYST"], "6"),
}
UNKNOWN = {*map(str.upper, MISSING), "-", "?", "X", "ND", "NONE"}
MAX_LENGTH = 40

_GAP = r"[-+/,;:._()]*"
_LETTERS = re.compile(rf"{_GAP}(?:([A-Z?]){_GAP}([A-Z?]){_GAP})?")
_STAGE = re.compile(r"(?:BL?)?([1-6])")


class Grade(NamedTuple):
    """A grade's parts. One that is unknown or undefined is ""."""

    expansion: str = ""
    icm: str = ""
    te: str = ""

    def __str__(self) -> str:
        """Return a grade such as 4AB, 2 or 4A?, or "" if no part is known."""
        if self.expansion in EARLY or not any(self):
            return self.expansion
        return "".join(part or "?" for part in self)

    def defined(self) -> Grade:
        """Return the grade without the ICM and TE of an early blastocyst."""
        return Grade(self.expansion) if self.expansion in EARLY else self


def spelling(text: str) -> str:
    """Return the text in capitals, without spaces, typographic dashes and a spreadsheet's .0."""
    return whole_number_text(re.sub("[−–—]", "-", "".join(normalize("NFKC", text).upper().split())))


def parse_part(part: str, text: str, aliases: Mapping[str, str]) -> str | None:
    """Return the class in a cell of one of `CLASSES`: "" if there is none, and None if not understood.

    `aliases` maps a lab's own spellings to classes. One that gives another part's class is passed over.
    """
    text = spelling(text)
    if (meant := aliases.get(text)) in CLASSES[part] or meant in UNKNOWN:
        text = meant or ""
    if text in UNKNOWN:
        return ""
    if part == "expansion":
        grade = parse_grade(text, {})
        return grade.expansion if grade and not (grade.icm or grade.te) else None
    return text[0] if text.rstrip("+-") in CLASSES[part] else None


def parse_grade(text: str, aliases: Mapping[str, str]) -> Grade | None:
    """Return the parts as they are written, or None for text that is no grade or could be several.

    `aliases` maps a lab's own spellings to whole grades, expansions or letters. Both sides are `spelling`s.
    """
    text = spelling(text)
    if (text := aliases.get(text, text)) in UNKNOWN:
        return Grade()
    if len(text) > MAX_LENGTH:
        return None
    words = STAGE_WORDS | {word: meant for word, meant in aliases.items() if meant in CLASSES["expansion"]}
    starts = [(word, words[word]) for word in sorted(words, key=len, reverse=True) if text.startswith(word)]
    if stage := _STAGE.match(text):
        starts.append((stage[0], stage[1]))
    for start, expansion in starts:
        if not (letters := _LETTERS.fullmatch(text[len(start) :])):
            continue
        icm, te = (parse_part("icm", letter or "", aliases) for letter in letters.groups())
        # With letters after it, EB may stand for an expanded blastocyst.
        if icm is None or te is None or (start in ("EB", "EBL") and start not in aliases and (icm or te)):
            return None
        return Grade(expansion, icm, te)
    return None
