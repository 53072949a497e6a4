"""Outcome model folders: JSON and safetensors, so that loading runs no code from them."""

import hashlib
import json
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from imaging.clinical.outcome.encoder import Encoder
from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.model import OutcomeModel, Predictor
from imaging.clinical.outcome.scorers import Scorer
from imaging.clinical.outcome.unseen import UnseenCombinations
from imaging.errors import UserError
from imaging.files import PathLike, plain, write_json

FORMAT_VERSION = 2
KIND = "outcome"
# The names of these classes and of their fields are the format.
PARTS = {
    part.__name__: part
    for part in (OutcomeModel, Input, Predictor, Encoder, UnseenCombinations, *get_args(Scorer))
}


def save_model(folder: Path, model: OutcomeModel) -> None:
    """Write model.json and model.safetensors into `folder`."""
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
            return {"array": name}
        if is_dataclass(value):
            return {type(value).__name__: {f.name: pack(getattr(value, f.name)) for f in fields(value)}}
        if isinstance(value, dict):  # wrapped, or a category named "array" would be taken for one
            return {"dict": {key: pack(item) for key, item in value.items()}}
        return list(map(pack, value)) if isinstance(value, list) else plain(value)

    content, weights = pack(model), save(arrays)
    header = {"format_version": FORMAT_VERSION, "kind": KIND, "checksum": _checksum(content, weights)}
    write_json(folder / "model.json", header | {"model": content})
    (folder / "model.safetensors").write_bytes(weights)


def _checksum(content: Any, weights: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + weights).hexdigest()


def load_model(path: PathLike) -> OutcomeModel:
    """Open a model folder, or the run folder that holds one."""
    folder = Path(path) / "model" if (Path(path) / "model").is_dir() else Path(path)
    if not (folder / "model.json").is_file():
        raise UserError(f"{path} holds no model.json. Give the folder that `imaging outcome fit` wrote.")
    try:
        stored = json.loads((folder / "model.json").read_bytes())
        if stored.get("kind") != KIND:
            raise UserError(f"{folder} is not an outcome model. For an image model, use `imaging predict`.")
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format {stored['format_version']}, and this version reads up to "
                f"{FORMAT_VERSION}. Upgrade imaging."
            )
        weights = (folder / "model.safetensors").read_bytes()
        if stored["checksum"] != _checksum(stored["model"], weights):
            raise ValueError("its files do not match their checksum")
        model = _unpack(stored["model"], load(weights))
        if stored["format_version"] == 1:
            _migrate_format_1(model)
        if not np.isfinite(model.interval(np.full((1, len(model.inputs)), np.nan))).all():
            raise ValueError("it gives no number")
    except (OSError, ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
        raise UserError(f"{folder} is damaged ({error}). Copy the model again.") from None
    return model


def _migrate_format_1(model: OutcomeModel) -> None:
    """Add the settings that format 1 lacks. The dataclasses' defaults keep its intervals and flags."""
    target, *rule = re.split(r" (?=(?:[!<>]?=|<|>) )", model.outcome, maxsplit=1)
    model.reading["table"]["not_missing"] = None
    model.reading |= {"target": target, "positive": next(iter(rule), None)}
    model.reading |= dict.fromkeys(["group", "group_pattern", "threshold"])
    model.summary["fingerprints"] = []


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    items = {key: _unpack(item, arrays) for key, item in content.items()}
    return items if kind == "dict" else PARTS[kind](**items)
