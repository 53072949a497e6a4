"""`imaging doctor`: versions, devices, and a check of each kind of network. Loads without torch."""

import logging
import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module, metadata

from imaging import __version__
from imaging.errors import UserError
from imaging.networks import nvidia
from imaging.parallel import usable_cores

log = logging.getLogger(__name__)
PACKAGES = [
    *("torch", "torchvision", "lightning", "timm", "segmentation-models-pytorch", "hydra-core", "numpy"),
    *("scikit-learn", "albumentations", "opencv-python-headless", "pillow", "tifffile", "onnxruntime"),
]
OPTIONAL = {"xgboost": "clinical", "av": "frames", "rapidocr": "frames", "bioimageio.spec": "bioimageio"}
NETWORKS = {
    "frozen DINOv2": ["model=dinov2"],
    "ResNeXt-50": ["model=resnext50"],
    "Xception": ["model=xception"],
    "U-Net": ["task=cumulus"],
}
ROOT = r"(?<![\w:/\\.])([A-Za-z]:[\\/]|\\\\|/)"
# The folders of an absolute path, which may name a user or a patient. They may hold spaces and apostrophes.
FOLDERS = re.compile(rf"""{ROOT}((?! {ROOT})[^'"\n]|\b'\b)*[\\/]""")


@dataclass
class Diagnosis:
    """What `doctor` found. As text it is the report, and `ok` says whether every check passed."""

    lines: list[str] = field(default_factory=list)
    ok: bool = True

    def add(self, line: str, ok: bool = True) -> None:
        """Record and log a line of the report."""
        self.lines.append(line)
        self.ok &= ok
        log.info("%s", line)

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Report any error of the block as a failure of `name`, and go on."""
        try:
            yield
        except Exception as error:  # a broken installation can raise anything
            self.add(f"  {name}: FAILED. {_describe(error)}", ok=False)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def doctor(device: str = "auto") -> Diagnosis:
    """Return the versions and devices, and how each kind of network fares on `device` against the CPU."""
    found = Diagnosis()
    system = f"{platform.system()} {platform.release()} ({platform.machine()})"
    found.add(f"imaging {__version__}, Python {platform.python_version()}, {system}")
    found.add(", ".join(f"{name} {_version([name])}" for name in PACKAGES))
    for library, extra in OPTIONAL.items():
        found.add(f"{library} (extra '{extra}'): {_optional(library)}")
    found.add(f"\nDevices ({usable_cores()} usable cores)")
    for name, driver in zip(nvidia.query("name"), nvidia.query("driver_version"), strict=False):
        found.add(f"  NVIDIA driver {driver}: {name}")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        found.add(f"  CUDA_VISIBLE_DEVICES={visible}")
    with found.checking("torch"):
        for line in _devices():
            found.add(f"  {line}")
        _check_networks(found, device)
    found.add("\nAll checks passed." if found.ok else "\nA check FAILED.")
    return found


def _devices() -> Iterator[str]:
    import torch

    from imaging.networks.device import Device

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    for name in ["cpu", *(gpus or ["cuda"]), *["mps"] * torch.backends.mps.is_built()]:
        try:
            device = Device.choose(name, "mixed")
        except UserError as error:
            yield f"{name}: unusable. {_describe(error)}"
            continue
        line = f"{name}: {device} in training"
        if device.kind == "cuda":
            gpu = torch.cuda.get_device_properties(device.index)
            line += f", capability {gpu.major}.{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB"
        yield line


def _check_networks(found: Diagnosis, name: str) -> None:
    from imaging.config.compose import configure
    from imaging.networks.device import Device
    from imaging.runs.device_check import check_network

    found.add(f"\nChecks with --device {name}")
    with found.checking("lightning"):
        import_module("imaging.training.fit")
    with found.checking(name):
        device = Device.choose(name, "mixed")
        found.add(f"  Using {device}")
        for network, words in NETWORKS.items():
            with found.checking(network):
                result = check_network(configure(*words), device)
                found.add(f"  {network}: {result}", result.ok)


def _optional(library: str) -> str:
    try:
        import_module(library)
    except Exception as error:  # XGBoost without libomp raises a ValueError
        absent = isinstance(error, ModuleNotFoundError) and library.startswith(str(error.name))
        return "not installed" if absent else f"does not load. {_describe(error)}"
    return _version([library, f"{library}-cpu"])


def _version(distributions: Iterable[str]) -> str:
    installed = (each.version for name in distributions for each in metadata.distributions(name=name))
    return next(installed, "not installed")


def _describe(error: Exception) -> str:
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {str(error)[:600]}"
    return FOLDERS.sub("", text).replace("\n", "\n    ")
