"""How a data set is to be read. Imports nothing slow, since the settings hold these."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from imaging.errors import UserError


@dataclass
class Columns:
    """Which of a table's columns to use. None means the usual name; "none" turns off `group` or `fold`."""

    image: str | None = None
    label: Any = None  # a name, or a list with one for each target
    group: str | None = None
    fold: str | None = None
    mask: Any = None  # a name, or a list with one for each observer


@dataclass(frozen=True)
class DataOptions:
    """The arguments of `read_dataset` and `read_inputs`."""

    columns: Columns = field(default_factory=Columns)
    images: str | Path | None = None  # the folder that holds a table's images, perhaps in subfolders
    channel: int | str | None = None  # of multi-channel images, as `read_image` takes it
    um_per_px: float | None = None  # the pixel size of all images


def data_options(columns: Columns | dict[str, Any] | None = None, **options: Any) -> DataOptions:
    """Return the options that a command's keyword arguments give. `columns` may be a dict."""
    if isinstance(columns, dict):
        if unknown := columns.keys() - vars(Columns()).keys():
            raise UserError(
                f"There is no setting 'columns.{min(unknown)}'. Use {', '.join(vars(Columns()))}."
            )
        columns = Columns(**columns)
    return DataOptions(columns or Columns(), **options)
