"""The images and the network that `embed` and `label` work on."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imaging.config.settings import Settings, is_starter
from imaging.data.dataset import Dataset, Sample, read_inputs
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.inference.opening import is_export
from imaging.inference.spec import ModelSpec, find_model
from imaging.tasks.image_level.protocols import EMBRYO_TEXTURE
from imaging.tasks.registry import get_task

RANDOM_SHARE = 0.2
SETTING = re.compile(r"[+~]*[\w.]+=")


@dataclass
class Inputs:
    """Images, with the recipe or the stored model that gives their features."""

    dataset: Dataset
    settings: Settings
    spec: ModelSpec
    model: Path | None
    words: list[str]  # the settings that were given

    @classmethod
    def read(
        cls,
        words: Sequence[PathLike],
        model: PathLike | None = None,
        config_dir: PathLike | None = None,
        device: str | None = None,
        **reading: Any,
    ) -> Inputs:
        """Read a command's arguments. Each word is an image, a folder, a table or a `key=value` setting."""
        from imaging.config.compose import configure

        given = [w for w in words if isinstance(w, str) and SETTING.match(w) and not Path(w).exists()]
        reading |= {f"columns.{key}": name for key, name in (reading.pop("columns", None) or {}).items()}
        more = [f"{key}={value}" for key, value in (reading | {"trainer.device": device}).items() if value]
        settings = configure(*given, *more, config_dir=config_dir)
        if model := model or settings.init_from:
            if clash := [word for word in given if re.match(r"\+*(model|experiment|network)\b", word)]:
                raise UserError(f"{clash[0]} has no effect beside a stored model. Leave one of them out.")
            if is_starter(model):
                raise UserError(f"{model} outlines images, so it has no features of a whole image.")
            if is_export(model):
                raise UserError(f"{model} is an export, which gives no features. Give the model's folder.")
            spec = ModelSpec.read(model := find_model(Path(model)))
            if spec.members:
                raise UserError(f"{model} is an ensemble. Give one of the folders in its members/.")
        elif settings.network:
            raise UserError("A network of your own has no features until it is trained. Give it as --model.")
        else:
            spec = ModelSpec.of(settings, None)
        if get_task(spec.kind).model_kind != "classification":
            raise UserError(f"The task {spec.task} outlines images, so it has no features of a whole image.")
        dataset = read_inputs([Path(word) for word in words if word not in given], settings.data_options)
        return cls(dataset, settings, spec, Path(model) if model else None, given + more)

    def encode(self, samples: Sequence[Sample]) -> Iterator[Any]:
        """Yield each sample's (n,) `features`, `box` and whether it is `empty`; or else a UserError."""
        from imaging.networks.device import Device
        from imaging.tasks.image_level.encoder import encode_samples

        device = Device.choose(self.settings.trainer.device)
        limit = self.spec.calibration.get("texture_limit", EMBRYO_TEXTURE)
        for row in encode_samples(self.spec, self._network(), device, samples):
            if isinstance(row, UserError):
                yield row
            else:
                yield {
                    "features": row["features"].mean(0),
                    "box": row["box"],
                    "empty": row["texture"] < limit,
                }

    def _network(self) -> Any:
        import torch

        from imaging.inference.store import build_normalise, load_pipeline
        from imaging.networks.backbones import InitialWeights

        if self.model:
            return load_pipeline(self.model).members[0]
        weights = InitialWeights(self.settings.model.pretrained, self.settings.model.weights)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)  # as training does
            network: Any = self.spec.architecture.build(2, self.spec.preprocessing.size, weights)
        network.normalise = build_normalise(self.spec)
        return network


def lot(path: Path) -> float:
    """Return a file's random number from 0 to 1. It is the same for every grader, wherever the file lies."""
    middle = b""
    with suppress(OSError), path.open("rb") as file:  # a missing file is named when it is read
        file.seek(path.stat().st_size // 2)
        middle = file.read(4096)
    return int.from_bytes(hashlib.sha256(os.fsencode(path.name) + middle).digest()[:6]) / 2**48


def name_from(folder: Path, path: Path) -> str:
    """Return the name by which a table in `folder` finds the file."""
    path = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def worth_labelling(empty: np.ndarray) -> np.ndarray:
    """Return a mask without the empty frames. If most seem empty, they may be smooth cells, and all stay."""
    return ~empty | (2 * empty.sum() > len(empty))
