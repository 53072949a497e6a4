"""model.json: all that prediction needs besides the weights."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from imaging.config.schema import value_problems
from imaging.config.settings import Architecture, Preprocessing, Settings
from imaging.data.copies import as_vectors
from imaging.errors import UserError
from imaging.files import write_json
from imaging.tasks.classification.hierarchy import Hierarchy

FORMAT_VERSION = 1
Part = TypeVar("Part", Architecture, Preprocessing)


@dataclass
class ModelSpec:
    task: str
    kind: str
    architecture: Architecture
    preprocessing: Preprocessing
    classes: Hierarchy | None = None
    note: str | None = None
    calibration: dict[str, float] = field(default_factory=dict)
    members: int = 0  # above 0: an ensemble of the models in members/1, members/2…
    # So that no training picture is ever scored as a test.
    training_spectra: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, settings: Settings, classes: Hierarchy | None = None) -> "ModelSpec":
        def part(kind: type[Part]) -> Part:
            return kind(**{item.name: getattr(settings.model, item.name) for item in fields(kind)})

        return cls(
            settings.task.name,
            settings.task.kind,
            part(Architecture),
            part(Preprocessing),
            classes,
            settings.note,
        )

    def as_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def write(self, folder: Path) -> None:
        write_json(folder / "model.json", self.as_dict())

    @classmethod
    def read(cls, folder: Path) -> "ModelSpec":
        return cls.parse((folder / "model.json").read_bytes(), folder / "model.json")

    @classmethod
    def parse(cls, text: str | bytes, path: Path) -> "ModelSpec":
        try:
            stored = json.loads(text)
            if (version := stored.pop("format_version")) != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {version}; this release reads {FORMAT_VERSION}. Upgrade imaging."
                )
            stored["architecture"] = _whole(Architecture, stored["architecture"])
            stored["preprocessing"] = _whole(Preprocessing, stored["preprocessing"])
            if stored["kind"] != "segmentation":
                stored["classes"] = _whole(Hierarchy, stored["classes"])
                numbers = [stored["calibration"][key] for key in ("temperature", "distance_limit")]
                if not all(0 < number < 1e30 for number in numbers) or stored["kind"] != "classification":
                    raise ValueError("its kind or calibration is wrong")
            spec = _whole(cls, stored)
            as_vectors(spec.training_spectra)
            if problems := list(value_problems(spec)):
                raise ValueError(problems[0])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged ({error!r}). Copy the model again.") from None
        return spec


def _whole(kind: type, stored: dict[str, Any]) -> Any:
    """A default must never stand in for a value that went missing."""
    if missing := {item.name for item in fields(kind)} - stored.keys():
        raise KeyError(min(missing))
    return kind(**stored)


def member_folders(folder: Path) -> list[Path]:
    """The folders that hold a model's weights: its own, or those of an ensemble's members."""
    count = ModelSpec.read(folder).members
    return [find_model(folder / "members" / str(number + 1)) for number in range(count)] or [folder]


def find_model(path: Path) -> Path:
    """The model folder, given it or the run folder that holds it."""
    for folder in (path, path / "model"):
        if (folder / "model.json").is_file():
            return folder
    raise UserError(
        f"{path} is not a model or a finished run: no model.json is in it. Give the --out of train or cv."
    )
