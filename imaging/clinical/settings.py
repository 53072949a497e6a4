"""How a clinical table is read. Light, because `imaging --help` imports it."""

from dataclasses import dataclass
from typing import Any

from imaging.config.schema import one_of
from imaging.errors import UserError

# A YAML list, or one piece of text, which needs no Hydra quoting. `listed` reads either.
Overrides = Any
TABLE_TEXT_KEYS = ("table.filters", "table.missing", "table.not_missing", "table.blank", "table.rename")


@dataclass
class TableSettings:
    """Goes under the key `table`, with TABLE_TEXT_KEYS among the schema's TEXT_KEYS."""

    filters: Overrides = None  # Fresh cycle = 1; Age < 40; Egg source = Patient|Partner; AMH != missing
    missing: Overrides = None  # 999 in every column; Age = 999|0 in one
    not_missing: Overrides = None  # Eggs = 99: true values that look like codes for unknown
    blank: Overrides = None  # Live birth = 0: what an empty cell of that column means
    rename: Overrides = None  # Alter = Age: a header, where the table has it, and the name to use
    excel_dates: str = one_of("stop", "repair", "missing")
    decimal: str = one_of("auto", "point", "comma")  # once it is set, the other mark separates thousands


def listed(value: Overrides, separator: str = ";") -> list[str]:
    """Return the items of a list, of `[a, b]` or of `a; b`."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        import yaml

        try:
            value = yaml.load(value, yaml.BaseLoader)  # every item stays text
        except yaml.YAMLError:
            raise UserError(
                f"'{value}' is not a list. Write it as a{separator} b, without brackets."
            ) from None
    if not isinstance(value, list | tuple):
        value = [] if value is None else str(value).split(separator)
    if odd := [item for item in value if type(item) not in (str, int, float)]:
        raise UserError(f"The settings list {odd[0]}, where text belongs. Put that item in quotes.")
    return [text for item in value if (text := str(item).strip())]
