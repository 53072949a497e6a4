"""model.json: all that prediction needs besides the weights.

These classes are a file format. A change to their fields needs a new `FORMAT_VERSION` and a migration.
"""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from imaging.config.schema import between, one_of, value_problems
from imaging.config.settings import PLAIN, Settings
from imaging.data.duplicates import validate_signatures
from imaging.errors import UserError
from imaging.files import write_json
from imaging.inference.architectures import ARCHITECTURES, Architecture, CustomNetwork
from imaging.inference.migrations import MIGRATIONS
from imaging.tasks.registry import Task, get_task

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a network's input. The fields are the `model.*` settings of the same names."""

    size: int = between(224, 32, 2048)
    colour: bool = False
    locate: bool = True
    normalise: str = one_of("contrast", "detail", "weights")


@dataclass
class ModelSpec:
    """The description of a trained model."""

    task: str  # its name in reports
    kind: str  # its key in the task registry
    architecture: Architecture
    preprocessing: Preprocessing
    output: Any  # the task's own dataclass of what is predicted, such as the classes
    test_views: int = between(1, 1, 8)
    note: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)  # the `columns.*` that were set in training
    recrop: bool = True  # whether an embryo that the frame's crop misses is cropped afresh
    calibration: dict[str, float] = field(default_factory=dict)
    members: int = between(0, 0)  # above 0: an ensemble of the models in members/1, members/2…
    # Hashes, so that nothing that the model trained on is ever scored as a test.
    training_images: list[str] = field(default_factory=list)
    training_patients: list[str] = field(default_factory=list)

    @property
    def parts(self) -> type[Task]:
        """The classes that implement this model's task."""
        return get_task(self.kind).variant(self.output)

    @property
    def finds_embryos(self) -> bool:
        """Whether it predicts from the crop of an embryo, and so looks for others in the frame."""
        return self.parts.model_kind == "classification" and self.preprocessing.locate

    @classmethod
    def of(cls, settings: Settings, output: Any) -> ModelSpec:
        """Return the description of an untrained model with these settings."""
        model, dense = asdict(settings.model), settings.model.kind == "segmentation"
        kind = ("plain" if model["backbone"] == PLAIN else "timm") + ("_unet" if dense else "_classifier")
        architecture = (
            CustomNetwork(settings.network, dense)
            if settings.network
            else _from_fields(ARCHITECTURES[kind], model | {"kind": kind, "centres": settings.separates})
        )
        task, preprocessing = settings.task, _from_fields(Preprocessing, model)
        columns = {role: name for role, name in asdict(settings.columns).items() if name and role != "fold"}
        return cls(
            task.name,
            task.kind,
            architecture,
            preprocessing,
            output,
            model["test_views"],
            settings.note,
            columns,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the content of model.json."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def write(self, folder: Path) -> None:
        """Write model.json into the folder."""
        write_json(folder / "model.json", self.as_dict())

    @classmethod
    def read(cls, folder: Path) -> ModelSpec:
        """Read the folder's model.json."""
        return cls.parse((folder / "model.json").read_bytes(), folder / "model.json")

    @classmethod
    def parse(cls, text: str | bytes, path: Path) -> ModelSpec:
        """Read model.json of any released format. `path` is for messages."""
        try:
            stored = json.loads(text)
            if (version := stored["format_version"]) not in (*MIGRATIONS, FORMAT_VERSION):
                raise UserError(
                    f"{path} has format {version}; the latest here is {FORMAT_VERSION}. Upgrade imaging."
                )
            for older in range(version, FORMAT_VERSION):
                stored = MIGRATIONS[older](stored)
            parts = {
                "architecture": ARCHITECTURES[stored["architecture"]["kind"]],
                "preprocessing": Preprocessing,
                "output": get_task(stored["kind"]).output,
            }
            spec = _from_fields(cls, stored | {key: _from_fields(parts[key], stored[key]) for key in parts})
            validate_signatures(spec.training_images)
            if not all(0 < spec.calibration[key] < 1e30 for key in spec.parts.calibration):
                raise ValueError("its calibration is wrong")
            if problems := list(value_problems(spec)):
                raise ValueError(problems[0])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged ({error!r}). Copy the model again.") from None
        return spec


def _from_fields(kind: type, values: dict[str, Any]) -> Any:
    """Every field is required, since a default must never stand in for a value that went missing."""
    return kind(**{item.name: values[item.name] for item in fields(kind)})


def member_folders(folder: Path) -> list[Path]:
    """Return the folders that hold a model's weights: its own, or those of an ensemble's members."""
    count = ModelSpec.read(folder).members
    return [find_model(folder / "members" / str(number + 1)) for number in range(count)] or [folder]


def find_model(path: Path) -> Path:
    """Return the model folder, given it or the run folder that holds it."""
    for folder in (path, path / "model"):
        if (folder / "model.json").is_file():
            return folder
    raise UserError(
        f"{path} is not a model or a finished run: no model.json is in it. Give the --out of train or cv."
    )
