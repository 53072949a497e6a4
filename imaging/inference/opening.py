"""Opens a model folder, a run folder or an export, and imports only what that one needs."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from imaging.config.instantiate import trust
from imaging.files import PathLike
from imaging.inference.model import Model
from imaging.inference.spec import ModelSpec, find_model
from imaging.inference.starters import locate


def is_export(path: PathLike) -> bool:
    """Return whether the path names an ONNX file."""
    return Path(path).suffix.lower() == ".onnx" and not Path(path).is_dir()


def read_spec(path: PathLike) -> ModelSpec:
    """Return the description of any MODEL."""
    return open_model(path, "cpu").spec if is_export(path) else ModelSpec.read(find_model(locate(path)))


def open_model(path: PathLike, device: str = "auto", network: Any = None, graphs: bool = True) -> Model:
    """Return a stored model, ready to `predict`.

    Args:
        path: A model folder, the run folder that holds it, an exported .onnx file, or starter:cumulus.
        device: auto, cpu, cuda, cuda:N or mps.
        network: For a custom network that no entry point registers: its `_target_`, class or an instance.
        graphs: On the CPU, run a folder's stored ONNX graphs. With False, torch runs the network.
    """
    from imaging.inference.graphs import load_graphs
    from imaging.inference.runtime import load_export

    if is_export(path):
        return load_export(Path(path), device)
    folder = find_model(locate(path, device))
    spec = ModelSpec.read(folder)
    if graphs and _is_cpu(device) and (model := load_graphs(folder, spec)):
        return model
    from imaging.inference.store import as_model, load_pipeline
    from imaging.networks.device import Device

    chosen = Device.choose(device)
    with trust(*([] if network is None else [network])):
        return as_model(spec, load_pipeline(folder), chosen)


def _is_cpu(device: str) -> bool:
    """Return whether the name stands for the CPU, without importing torch where there is no GPU driver."""
    drivers = ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd"]  # NVIDIA, WSL, ROCm
    if device != "auto":
        return device == "cpu"
    if (
        "torch" not in sys.modules
        and not shutil.which("nvidia-smi")
        and not any(map(os.path.exists, drivers))
    ):
        return True
    from imaging.networks.device import Device

    return Device.choose(device).kind == "cpu"
