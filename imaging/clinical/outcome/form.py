"""The calculator's form: from typed entries to a chance, or to an error for each field."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from imaging.clinical.cells import parse_amount
from imaging.clinical.columns import name_key, parse_rules
from imaging.clinical.outcome.inputs import OTHER, Input
from imaging.clinical.outcome.model import BEST, OutcomeModel
from imaging.data.missing_codes import find_missing_codes
from imaging.data.tables import MAYBE_THOUSANDS
from imaging.errors import UserError


def options(each: Input) -> dict[str, tuple[str, float]]:
    """Return the label and value of each option of an input's list. A number, even if banded, has none."""
    if each.categorical and not _as_number(each):
        return {str(n): choice for n, choice in enumerate(each.choices.items())} | {
            "other": ("(another)", OTHER)
        }
    return {"0": ("0 (no)", 0), "1": ("1 (yes)", 1)} if list(each.choices) == ["0", "1"] else {}


def _as_number(each: Input) -> Input | None:
    """Return an input whose categories are all bands as a banded number. Any other gives None."""
    bands = {label: band for label in each.choices if (band := parse_amount(label))}
    if not each.categorical or len(bands) < len(each.choices) or all(b.low == b.high for b in bands.values()):
        return None
    choices = {label: bands[label].value for label in sorted(bands, key=bands.__getitem__)}
    return Input(each.name, False, choices, min(choices.values()), max(choices.values()))


def answer(model: OutcomeModel, form: Mapping[str, str]) -> dict[str, Any]:
    """Return the `result` for the fields input0, input1…, or else the `errors` by field."""
    row, errors, notes = np.full((1, len(model.inputs)), np.nan), {}, []
    blanks = {name_key(name): value for name, _, value in parse_rules(model.reading["table"]["blank"])}
    for index, each in enumerate(model.inputs):
        try:
            if text := form.get(f"input{index}", "").strip():
                row[0, index] = _value(each, text)
        except UserError as error:
            errors[f"input{index}"] = f"{each.name}: {error}"
    if errors or np.isnan(row).all():
        return {"errors": errors or {"": "Fill in at least one value."}}
    for index, each in enumerate(model.inputs):
        text = form.get(f"input{index}", "").strip()
        if not text and (text := blanks.get(name_key(each.name), "")):
            row[0, index] = each.read_cell(text)
            notes.append(f"{each.name} is empty, which counts as {text}.")
        elif each.choices and not options(each) and (label := each.label(row[0, index])) not in (text, "nan"):
            notes.append(f"{each.name}: {text} counts as {label}.")
    chance, (low, high) = model.predict_proba(row)[BEST][0], model.interval(row)
    alike = next((tenth for tenth in model.summary["tenths"] if tenth["from"] <= chance < tenth["to"]), None)
    result = {"chance": chance, "low": low[0], "high": high[0], "flags": model.flags(row)[0]}
    return {"result": result | {"alike": alike, "notes": notes}}


def _value(each: Input, text: str) -> float:
    if listed := options(each):
        if text not in listed:
            raise UserError("choose from the list.")
        return listed[text][1]
    if text in each.choices:
        return each.choices[text]
    if number := _as_number(each):
        return each.read_cell(number.label(_value(number, text)))
    if (doubtful := MAYBE_THOUSANDS.fullmatch(text)) and doubtful[1] == ",":
        raise UserError(f"write {text.replace(',', '')} or {text.replace(',', '.')}.")
    if not (amount := parse_amount(text)) or 0 < amount.high - amount.low < math.inf:
        raise UserError(f"'{text}' is not a number.")
    if each.whole and amount.value % 1:
        raise UserError("enter a whole number.")
    if find_missing_codes(np.array([amount.value]), (each.low, each.high)):
        raise UserError(
            f"{text} is far outside the training range ({each.span}). If unknown, leave it empty."
        )
    low, high = _plausible_range(each)
    if not low <= amount.value <= high:
        raise UserError(f"{text} is too far outside the training range ({each.span}) to give a chance.")
    return each.banded(np.array([amount.value]))[0]


def _plausible_range(each: Input) -> tuple[float, float]:
    """Return the limits beyond which an entry is a slip, and not merely an unusual patient."""
    bands = [band for band in map(parse_amount, each.choices) if band]
    ends = [each.low, each.high, *(end for band in bands for end in band[1:] if math.isfinite(end))]
    low, high = min(ends), max(ends)
    if low < 0:
        return 2 * low - high, 2 * high - low
    if low >= max(high / 4, 10):  # a measure that varies little, such as age or BMI
        return low * (0.4 if any(band.low == -math.inf for band in bands) else 0.6), 1.35 * high
    return 0, max(3 * high, 20 if each.whole else 0)
