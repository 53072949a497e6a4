"""The number that one cell of a clinical table stands for."""

import math
import re
import unicodedata
from typing import NamedTuple

from imaging.data.tables import parse_number

LARGEST = 1e15  # beyond any measurement, and its square still fits a float
_AMOUNT = r"(\d+(?:[.,]\d+)?)"
BAND = re.compile(rf"(?:between )?{_AMOUNT} ?(?:-|–|to|and) ?{_AMOUNT}")
OPEN_BAND = re.compile(rf"([<>]=?) ?{_AMOUNT}")
SUM = re.compile(r"\d+( ?\+ ?\d+)+")
FULL_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?|\d\d?[./-]\d\d?[./-]\d{2,4}")
# As Excel abbreviates them in English, German, Dutch, French, Spanish and Italian, without accents.
_MONTHS = (
    "jan janv ene gen|feb fevr|mar mrz mrt mars|apr avr abr|may mai mei mag|jun juin giu|jul juil lug"
    "|aug aout ago|sep sept set|oct okt ott|nov|dec dez dic"
)
MONTHS = {name: number for number, names in enumerate(_MONTHS.split("|"), 1) for name in names.split()}


class Amount(NamedTuple):
    """`value` stands for all from `low` to `high`, both included."""

    value: float
    low: float
    high: float


def parse_amount(cell: str) -> Amount | None:
    """Return a number, a sum such as 7+1, the middle of a band, or the first value of an open band: >5."""
    text = " ".join(cell.casefold().split()).replace("≥", ">=").replace("≤", "<=").replace("−", "-")
    text = re.sub(r"^(\d+) ?\+$", r">=\1", text)
    if re.fullmatch(r"\d{1,3}([ ']\d{3})+([.,]\d+)?", text):
        text = re.sub("[ ']", "", text)
    for sign, words in {"<": "less than|under", ">": "greater than|more than|over"}.items():
        text = re.sub(rf"^(?:{words}) {_AMOUNT}( [a-z]+)?$", rf"{sign}\1", text)
    value = float(sum(map(float, text.split("+")))) if SUM.fullmatch(text) else parse_number(text)
    if value is not None:
        return Amount(value, value, value) if abs(value) < LARGEST else None
    if band := BAND.fullmatch(text):
        low, high = (float(limit.replace(",", ".")) for limit in band.groups())
        return Amount((low + high) / 2, low, high) if low <= high < LARGEST else None
    if band := OPEN_BAND.fullmatch(text):
        side, value = 1 if band[1][0] == ">" else -1, float(band[2].replace(",", "."))
        edge = value if "=" in band[1] else math.nextafter(value, side * math.inf)
        if "=" not in band[1] and band[2].isdecimal():  # a count: >5 starts at 6
            value = edge = value + side
        return Amount(value, *sorted((edge, side * math.inf))) if value < LARGEST else None
    return None


def number_behind_date(cell: str) -> tuple[float, bool] | None:
    """Return what was typed before Excel made it a date, and whether that is certain.

    Jän.26 was 1.26. 01.Apr is taken as 1.4, but 1.04 gives the same date.
    """
    text = unicodedata.normalize("NFKD", cell).encode("ascii", "ignore").decode().lower()
    if (parts := re.fullmatch(r"([a-z]+)[-./ ]+(\d\d)", text)) and parts[1] in MONTHS:
        return float(f"{MONTHS[parts[1]]}.{parts[2]}"), True
    if (parts := re.fullmatch(r"(\d\d?)[-./ ]+([a-z]+)\.?", text)) and parts[2] in MONTHS:
        return float(f"{parts[1]}.{MONTHS[parts[2]]}"), MONTHS[parts[2]] > 9
    return None


def category_key(cell: str) -> str:
    """Return a key that is equal for 1 and 1.0, or Donor and DONOR. The ids 1.1 and 1.10 differ."""
    if parse_number(cell) is not None:
        return re.sub(r"\.0+$", "", cell.replace(",", "."))
    return " ".join(unicodedata.normalize("NFC", cell).casefold().split())
