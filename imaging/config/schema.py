"""What the settings of every command share: typed fields with limits, and their validation."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from typing import Any, ClassVar

from imaging.errors import UserError


def one_of(default: str, *others: str) -> Any:
    """Return a field that takes one of these words."""
    return field(default=default, metadata={"choices": (default, *others)})


def between(default: float, low: float, high: float = 1e9) -> Any:
    """Return a field that takes a number from `low` to `high`."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class Schema:
    """The settings of one command."""

    CONFIG: ClassVar[str] = "config"  # its file in conf/, whose defaults start with `imaging_schema`
    GROUPS: ClassVar[tuple[str, ...]] = ()
    TEXT_KEYS: ClassVar[tuple[str, ...]] = ()  # paths and sentences, which need no Hydra quoting
    OPEN_KEYS: ClassVar[tuple[str, ...]] = ()  # prefixes under which users name keys themselves

    # What the config files gave, by key, so that a user's own changes can be told from it. Set by composing.
    inherited = None  # type: dict[str, Any] | None

    def flat(self) -> dict[str, Any]:
        """Return every value, by its key on the command line."""
        values: dict[str, Any] = {}
        for name, value in asdict(self).items():
            nested = is_dataclass(getattr(self, name))
            values |= {f"{name}.{key}": item for key, item in value.items()} if nested else {name: value}
        return values

    def as_yaml(self, **more: Any) -> str:
        """Return the settings as YAML, with `more` keys after them."""
        import yaml

        return yaml.safe_dump(asdict(self) | more, sort_keys=False, allow_unicode=True)

    def rules(self) -> dict[str, object]:
        """Return each message, and whether the settings break its rule."""
        return {}

    def validate(self) -> None:
        """Raise a UserError that lists every wrong value."""
        broken_rules = (message for message, broken in self.rules().items() if broken)
        if problems := [*value_problems(self), *broken_rules]:
            raise UserError(*problems)


def value_problems(settings: Any, prefix: str = "") -> Iterator[str]:
    """Yield a message for each field of a dataclass that breaks its `one_of` or `between`."""
    for setting in fields(settings):
        key, value = prefix + setting.name, getattr(settings, setting.name)
        if is_dataclass(value):
            yield from value_problems(value, f"{key}.")
        elif (choices := setting.metadata.get("choices")) and value not in choices:
            yield f"{key} is '{value}'. Use one of: {', '.join(choices)}."
        elif (limits := setting.metadata.get("range")) and not limits[0] <= value <= limits[1]:
            yield f"{key} is {value}. Use a value from {limits[0]:g} to {limits[1]:g}."
