"""What a run writes down about itself: settings, splits and the model card."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from imaging.config.instantiate import TARGET
from imaging.config.settings import Settings, is_starter
from imaging.data.dataset import Dataset, Sample
from imaging.data.tables import write_table
from imaging.evaluation.methods import markdown_text
from imaging.files import PathLike, write_text
from imaging.inference.architectures import backbone_name, network_name
from imaging.inference.spec import ModelSpec, find_model, member_folders
from imaging.inference.starters import get_starter
from imaging.parallel import thread_map
from imaging.runs.check import CheckedData
from imaging.runs.outputs import Signature

PACKAGES = [
    "imaging",
    "torch",
    "lightning",
    "timm",
    "segmentation-models-pytorch",
    "albumentations",
    "pillow",
    "numpy",
]


def data_hashes(dataset: Dataset) -> dict[str, str]:
    """Return a hash for each image: of its file, its masks and its cells, but not of where the folder is."""

    remembered = cache(file_hash)  # one COCO file serves every image

    def digest(sample: Sample) -> str:
        files = map(remembered, [sample.path, *sample.masks.values()])
        return hashlib.sha256(repr([*files, *sorted(sample.cells.items())]).encode()).hexdigest()[:16]

    root = f"{dataset.source.as_posix()}/"
    names = [sample.name.removeprefix(root) for sample in dataset.samples]
    hashes = dict(zip(names, thread_map(digest, dataset.samples), strict=True))
    return hashes | {"list": hashlib.sha256(repr(names).encode()).hexdigest()[:16]}


def file_hash(path: Path) -> str:
    """Return the file's SHA-256, or "" if it does not exist."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def signature(settings: Settings, hashes: dict[str, str]) -> Signature:
    """Return all that must be the same for a run to be continued."""
    starts: list[PathLike | None] = [settings.model.weights]
    if (parent := settings.init_from) and is_starter(parent):
        hashes = hashes | {parent: get_starter(parent).key}
    elif parent:
        starts.append(find_model(Path(parent)) / "model.safetensors")
    hashes = hashes | {str(path): file_hash(Path(path)) for path in starts if path}
    harmless = ("trainer.workers", "loggers")
    kept = {key: value for key, value in settings.flat().items() if key not in harmless}
    return (
        kept
        | {f"data {name}": digest for name, digest in hashes.items()}
        | {name: version(name) for name in PACKAGES}
    )


def write_config(
    folder: Path, settings: Settings, dataset: Dataset, hashes: dict[str, str], method: str, device: str
) -> None:
    """Write config.yaml: the settings, and under `provenance` the data, the device and the versions."""
    provenance = {
        "data": str(dataset.source),
        "data_sha256": hashlib.sha256(repr(hashes).encode()).hexdigest(),
        "method": method,
        "device": device,
        "versions": {"python": platform.python_version(), "opencv": cv2.__version__}
        | {name: version(name) for name in PACKAGES},
    }
    write_text(folder / "config.yaml", settings.as_yaml(provenance=provenance))


def write_splits(folder: Path, checked: CheckedData) -> None:
    """Write splits.csv: a row for each image, with its role for each model."""
    rows = [
        {"image": sample.name, "unit": unit}
        for sample, unit in zip(checked.dataset.samples, checked.groups, strict=True)
    ]
    for partition in checked.partitions:
        roles = np.full(len(rows), "", object)
        roles[partition.train], roles[partition.test] = "train", "test"
        for number, val in enumerate(partition.validations, 1):
            roles[val] = f"val {number}" if len(partition.validations) > 1 else "val"
        for row, role in zip(rows, roles, strict=True):
            row[partition.name] = role
    write_table(folder / "splits.csv", rows)


def describe_recipe(settings: Settings) -> str:
    """Return the network and how it was trained, in one line."""
    model, trainer = settings.model, settings.trainer
    custom = {
        key: getattr(settings, key).get(TARGET)
        for key in ("network", "optimizer", "scheduler", "loss_fn", "transform")
    }
    origins = {
        str(settings.init_from): is_starter(settings.init_from),
        "another run's weights": settings.init_from,
        "its own first weights": settings.network,
        "weights from a file": model.weights,
        "pretrained weights": model.pretrained,
        "random weights": True,
    }
    return (
        f"{custom.pop('network') or model.backbone}, {'frozen with' if model.frozen else 'trained from'} "
        f"{next(origin for origin, used in origins.items() if used)}; "
        f"{model.size} px, {'colour' if model.colour else 'grey'}; "
        f"{custom.pop('optimizer') or settings.optim.name}, "
        f"{trainer.epochs} epochs, the {trainer.keep} kept; "
        f"seed {settings.seed}, split seed {settings.split.seed}"
    ) + "".join(f"; {key} {name}" for key, name in custom.items() if name)


def write_model_card(
    folder: Path, facts: dict[str, str], headline: list[tuple[str, str]], notes: list[str]
) -> None:
    """Write README.md into a model folder, with these `facts`, `headline` figures and limits."""
    from imaging.networks.backbones import weights_metadata

    spec = ModelSpec.read(folder)
    networks = [ModelSpec.read(member).architecture for member in member_folders(folder)]
    licences = {network_name(each): weights_metadata(backbone_name(each)).license for each in networks}
    facts = {
        "Task": spec.kind,
        **spec.parts.report(spec, [], folder).facts(),
        **facts,
        "Backbone and its licence": "; ".join(
            f"{name}: {terms or 'none stated'}" for name, terms in licences.items()
        ),
    }
    limits = [
        "For research. Not a medical device.",
        "The results hold for images like the training set's. On another microscope, stage or species, "
        "measure again with imaging evaluate.",
        *notes,
    ]
    lines = [
        f"# Model card: {markdown_text(spec.task)}\n",
        *(f"- **{name}**: {markdown_text(value)}" for name, value in facts.items()),
        *["\n## Validation, on held-out images\n\n| Measure | Value (95% interval) |\n|---|---|"]
        * bool(headline),
        *(f"| {markdown_text(name)} | {value} |" for name, value in headline),
        "\n## Limits\n",
        *(f"- {markdown_text(limit)}" for limit in limits),
    ]
    write_text(folder / "README.md", "\n".join(lines) + "\n")
