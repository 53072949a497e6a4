"""Opens a model folder, a run folder or an export, and imports only what that one needs."""

from pathlib import Path
from typing import Any

from imaging.config.instantiate import trust
from imaging.files import PathLike
from imaging.inference.model import Model
from imaging.inference.spec import ModelSpec, find_model


def is_export(path: PathLike) -> bool:
    """Return whether the path names an ONNX file."""
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def read_spec(path: PathLike) -> ModelSpec:
    """Return the description of any MODEL."""
    return open_model(path, "cpu").spec if is_export(path) else ModelSpec.read(find_model(Path(path)))


def open_model(path: PathLike, device: str = "auto", network: Any = None) -> Model:
    """Return a stored model, ready to `predict`.

    Args:
        path: A model folder, the run folder that holds it, or an exported .onnx file.
        device: auto, cpu, cuda, cuda:N or mps.
        network: For a custom network that no entry point registers: its `_target_`, class or an instance.
    """
    if is_export(path):
        from imaging.inference.runtime import load_export

        return load_export(Path(path), device)
    spec = read_spec(path)  # before the slow imports
    from imaging.inference.store import as_model, load_pipeline
    from imaging.networks.device import Device

    chosen = Device.choose(device)
    with trust(*([] if network is None else [network])):
        return as_model(spec, load_pipeline(find_model(Path(path))), chosen)
