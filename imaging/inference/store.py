"""Model folders: weights in safetensors, so that loading runs no code from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from imaging.data.images import to_grey
from imaging.errors import UserError
from imaging.inference.model import Model, stackable
from imaging.inference.results import Outputs
from imaging.inference.spec import ModelSpec, member_folders
from imaging.networks.backbones import RANDOM, Start
from imaging.networks.classifier import Classifier
from imaging.networks.device import Device, parallel_map
from imaging.networks.segmenter import Segmenter
from imaging.parallel import batches
from imaging.tasks.classification.pipeline import ClassificationPipeline
from imaging.tasks.segmentation.pipeline import SegmentationPipeline
from imaging.transforms.geometry import as_images

Network = Classifier | Segmenter
Pipeline = ClassificationPipeline | SegmentationPipeline


def build_network(spec: ModelSpec, start: Start = RANDOM) -> Network:
    if spec.classes:
        return Classifier(spec.architecture, spec.preprocessing, len(spec.classes.fine), start)
    return Segmenter(spec.architecture, spec.preprocessing, start)


def build_pipeline(members: Sequence[tuple[ModelSpec, Any]]) -> Pipeline:
    """All the steps from an image to a result, around one network or an ensemble."""
    specs, networks = (list(part) for part in zip(*members, strict=True))
    if classes := specs[0].classes:
        calibrations = [spec.calibration for spec in specs]
        return ClassificationPipeline(
            networks, calibrations, specs[0].preprocessing, classes.membership
        ).eval()
    return SegmentationPipeline(networks, specs[0].preprocessing).eval()


def as_model(spec: ModelSpec, pipeline: Pipeline, device: Device) -> Model:
    device.place(pipeline)

    def run(pictures: list[np.ndarray]) -> list[Outputs]:
        if not spec.preprocessing.colour:
            pictures = list(map(to_grey, pictures))  # as the pipeline would, to the last bit, but sooner
        # On the CPU, a cut is quicker for one image at a time.
        groups = stackable(pictures) if device.kind == "cuda" else batches(pictures, 1)
        images = (as_images(group).to(device.kind) for group in groups)
        if isinstance(pipeline, SegmentationPipeline):
            return [outputs for batch in images for outputs in by_image(pipeline(batch))]
        return by_image(
            pipeline.from_crops(*map(torch.cat, zip(*map(pipeline.cropper, images), strict=True)))
        )

    # An outliner looks at each image several times.
    batch = device.batch // 4 if isinstance(pipeline, SegmentationPipeline) else device.batch
    return Model(spec, device.predicting(pipeline, run), str(Device(device.kind)), batch, parallel_map)


def by_image(outputs: dict[str, torch.Tensor]) -> list[Outputs]:
    arrays = (values.cpu().numpy() for values in outputs.values())
    return [dict(zip(outputs, row, strict=True)) for row in zip(*arrays, strict=True)]


def save_model(folder: Path, spec: ModelSpec, network: Network) -> None:
    spec.write(folder)
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    (folder / "model.safetensors").write_bytes(save(weights))


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    path = folder / "model.safetensors"
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged or missing ({error}). Copy the model again.") from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UserError(f"{path} is damaged: some weights are not numbers. Copy the model again.")
    return weights


def load_pipeline(folder: Path) -> Pipeline:
    return build_pipeline([_load_member(member) for member in member_folders(folder)])


def _load_member(folder: Path) -> tuple[ModelSpec, Network]:
    spec, weights = ModelSpec.read(folder), read_weights(folder)
    network = build_network(spec)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{folder}: the weights do not fit model.json. Copy the model again.") from None
    return spec, network
