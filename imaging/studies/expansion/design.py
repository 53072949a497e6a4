"""Finds the treatment, its control, and the dish, replicate and donor in a table's other columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from imaging.data.patients import NO_GROUPS, find_groups, normalise_id
from imaging.data.tables import MISSING, column_key
from imaging.errors import UserError, some

_NUMBER = r"(id|no|nr|num|number|code|name)?"
# Matched against the letters and digits of a header or a cell.
TREATMENT = re.compile(
    rf"(treatment|trt|condition|experimental|arm)(group|arm)?{_NUMBER}|group|medium|folder"
)
CONTROL = re.compile(r"(neg(ative)?|vehicle|untreated)?(control|ctrl|ctl|kontrolle)s?(group)?|con|ctr")
UNTREATED = re.compile(r"untreated|notreatment|vehicle|placebo|sham|mock")  # where no arm is called control
REPLICATE = re.compile(
    rf"(bio(logical)?|ivm|culture|collection|maturation)?"
    rf"(replicate|replica|rep|repeat|repetition|run|batch|block|experiment|exp|trial|session|date|day){_NUMBER}"
)
DISH = re.compile(rf"(petri|culture|ivm|maturation)?(dish|plate){_NUMBER}")
WELL = re.compile(rf"(culture|ivm|maturation|micro)?(well|drop|droplet){_NUMBER}")


@dataclass(frozen=True)
class Choices:
    """What the user named. The rest is found by its usual names."""

    treatment: str | None = None
    control: str | None = None
    dish: str | None = None
    replicate: str | None = None
    group: str | None = None


@dataclass
class Design:
    """The layout of an experiment. Every list has one entry for each pair of images."""

    column: str  # the treatment's header
    control: str
    treatments: list[str]  # "" where blank
    dishes: dict[str, list[str]] = field(default_factory=dict)  # ids by header; a well follows its plate
    replicates: dict[str, list[str]] = field(default_factory=dict)
    donors: dict[str, list[str]] = field(default_factory=dict)
    alone: bool = False  # every pair of images had a dish of its own

    def factors(self, group_photographs: bool) -> dict[str, list[str]]:
        """Return the ids of all that complexes may share, by header, with the innermost dish first."""
        count = len(self.treatments)
        # A column that repeats no value within a treatment numbers the complexes, not the experiments.
        replicates = {
            header: ids
            for header, ids in self.replicates.items()
            if group_photographs or len(set(zip(ids, self.treatments, strict=True))) < count
        }
        outer, dishes = [*replicates.values()], {}
        for header, ids in self.dishes.items():
            # Dish 1 of one replicate is not dish 1 of the next. A name that only repeats the treatment's
            # gives no such evidence.
            named = {(name, arm) for name, arm in zip(ids, self.treatments, strict=True) if arm}
            is_alias = len(named) == len({name for name, _ in named}) == len({arm for _, arm in named})
            keys = zip(ids, *([] if is_alias else outer), strict=True)
            dishes[header] = ["\n".join(key) if key[0] else "" for key in keys]
            outer.append(ids)
        if not dishes and (self.alone or group_photographs):
            dishes["photograph" if group_photographs else "complex"] = list(map(str, range(count)))
        return dict(reversed(dishes.items())) | self.donors | replicates

    def sentence(self, group_photographs: bool) -> str:
        """Return which columns were used."""
        text = f"The treatment is '{self.column}', and the control is {self.control}."
        if shared := list(self.factors(group_photographs)):
            text += f" The analysis allows for: {', '.join(shared)}."
        if blank := self.treatments.count(""):
            text += f" Rows without a treatment are left out: {blank:,}."
        return text


def find_design(columns: Sequence[dict[str, str]], choices: Choices) -> Design | str:
    """Return the design, or a sentence on why there is none; "" if the table shows no treatments at all.

    Args:
        columns: Each pair's cells, by header.
        choices: Raises UserError if one of them is not in the table.
    """
    headers = list(dict.fromkeys(header for cells in columns for header in cells))
    table = {header: [cells.get(header, "") for cells in columns] for header in headers}
    treatment, dish, replicate, group = (
        _header(f"--{option}", getattr(choices, option), headers)
        for option in ("treatment", "dish", "replicate", "group")
    )
    if treatment == NO_GROUPS:
        return ""
    candidates = [treatment] if treatment else [h for h in headers if h not in (dish, replicate, group)]
    arms = {header: _one_spelling(table[header]) for header in candidates}
    named = [header for header in candidates if treatment or TREATMENT.fullmatch(_letters(header))]
    controls = {h: found for h in candidates if (found := _controls(arms[h], choices.control))}
    if choices.control and not controls:
        known = some(dict.fromkeys(arm for header in named or candidates for arm in arms[header] if arm), 20)
        raise UserError(
            f"--control: no treatment is called '{choices.control}'. There are: {known or 'none'}."
        )
    varied = [header for header in candidates if len(set(arms[header]) - {""}) > 1]
    found = [header for header in varied if header in controls]
    found = [header for header in found if header in named] or found
    if len(found) > 1:
        return f"The columns {some(found)} each have a control. Choose one with --treatment."
    if not found or len(controls[found[0]]) > 1:
        if unclear := found or [header for header in varied if header in named]:
            return f"It is not evident which value of '{unclear[0]}' is the control. Name it with --control."
        return "There are not two treatments to compare." if choices != Choices() else ""
    column = found[0]
    ids = {h: list(map(normalise_id, cells)) for h, cells in table.items() if h != column}
    ids = {header: cells for header, cells in ids.items() if any(cells)}
    free = [header for header in ids if header not in (dish, replicate, group)]

    def pick(chosen: str | None, *patterns: re.Pattern) -> dict[str, list[str]]:
        if chosen and chosen != NO_GROUPS and chosen not in ids:
            raise UserError(f"The column '{chosen}' is blank or holds the treatment. Name another.")
        usual = [header for pattern in patterns for header in free if pattern.fullmatch(_letters(header))]
        return {header: ids[header] for header in ([chosen] if chosen else usual) if header in ids}

    donors = find_groups([*free, *pick(group)], table.__getitem__, len(columns), group).ids
    dishes, replicates = pick(dish, DISH, WELL), pick(replicate, REPLICATE)
    return Design(column, controls[column][0], arms[column], dishes, replicates, donors, dish == NO_GROUPS)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _header(option: str, name: str | None, headers: list[str]) -> str | None:
    if name is None or name.casefold() == NO_GROUPS:
        return name and NO_GROUPS
    if found := [header for header in headers if column_key(header) == column_key(name)]:
        return found[0]
    raise UserError(
        f"{option}: there is no column '{name}'. The choices are: {some([*headers, 'none'], 30)}."
    )


def _one_spelling(cells: list[str]) -> list[str]:
    """Return the cells with the first spelling of each, whatever its letter case and spaces. NA is blank."""
    first = dict.fromkeys(MISSING, "")
    keys = ["".join(unicodedata.normalize("NFKC", cell).casefold().split()) for cell in cells]
    return [first.setdefault(key, cell) for key, cell in zip(keys, cells, strict=True)]


def _controls(arms: list[str], given: str | None) -> list[str]:
    values = [arm for arm in dict.fromkeys(arms) if arm]
    if given:
        return [control] if (control := _one_spelling([*values, given])[-1]) in values else []
    usual = ([arm for arm in values if pattern.fullmatch(_letters(arm))] for pattern in (CONTROL, UNTREATED))
    return next(filter(None, usual), [])
