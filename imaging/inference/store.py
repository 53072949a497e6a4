"""Model folders: weights in safetensors, so that loading runs no code from them."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from imaging.config.instantiate import require_trusted
from imaging.data.images import to_grey
from imaging.errors import UserError
from imaging.inference.architectures import CustomNetwork, backbone_name
from imaging.inference.graphs import GRAPHS, seal
from imaging.inference.model import Model, stackable
from imaging.inference.spec import ModelSpec, member_folders
from imaging.networks.backbones import RANDOM, InitialWeights, weights_metadata
from imaging.networks.device import Device, halve_on_oom, parallel_map
from imaging.parallel import batches
from imaging.tasks.protocols import Outputs
from imaging.transforms.geometry import as_images
from imaging.transforms.normalise import Normalise


def build_normalise(spec: ModelSpec) -> Normalise:
    """Return the step from 8-bit crops to the input of the model's network."""
    metadata = weights_metadata(backbone_name(spec.architecture))
    return Normalise(spec.preprocessing.normalise, metadata.mean, metadata.std)


def build_network(spec: ModelSpec, weights: InitialWeights = RANDOM) -> Any:
    """Return the model's untrained network. It carries `normalise`, which is stored with its weights."""
    network = spec.architecture.build(spec.parts.pipeline.logits(spec), spec.preprocessing.size, weights)
    network.normalise = build_normalise(spec)
    return network


def as_model(spec: ModelSpec, pipeline: Any, device: Device) -> Model:
    """Return a Model that runs the pipeline on the device."""
    device.place(pipeline.eval())
    on_cpu = device.kind == "cpu"

    def run(pictures: list[np.ndarray]) -> list[Outputs]:
        if not spec.preprocessing.colour:
            pictures = list(map(to_grey, pictures))  # as the pipeline would, to the last bit, but sooner
        # On the CPU, cropping is quicker for one image at a time.
        groups = batches(pictures, 1) if on_cpu else stackable(pictures)
        return pipeline.predict(as_images(group).to(device.torch) for group in groups)

    name, batch = str(Device(device.kind, index=device.index)), pipeline.cpu_batch if on_cpu else device.batch
    return Model(spec, device.predicting(halve_on_oom(run)), name, batch, parallel_map if on_cpu else None)


def write_model(folder: Path, spec: ModelSpec, network: nn.Module) -> None:
    """Write model.json, model.safetensors and any graphs. The network moves to the CPU."""
    spec.write(folder)
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    (folder / "model.safetensors").write_bytes(content := save(weights))
    if graphs := spec.parts.pipeline([(spec, network.cpu())]).eval().graphs():
        (folder / GRAPHS).write_bytes(
            safetensors.numpy.save(graphs | {"seal": seal(folder, content, graphs)})
        )


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    """Return the tensors of a model folder."""
    path = folder / "model.safetensors"
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged or missing ({error}). Copy the model again.") from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UserError(f"{path} is damaged: some weights are not numbers. Copy the model again.")
    return weights


def load_pipeline(folder: Path) -> Any:
    """Return the pipeline of a model folder or an ensemble, on the CPU."""
    members = [_load_member(member) for member in member_folders(folder)]
    return members[0][0].parts.pipeline(members).eval()


def _load_member(folder: Path) -> tuple[ModelSpec, nn.Module]:
    spec, weights = ModelSpec.read(folder), read_weights(folder)
    if isinstance(spec.architecture, CustomNetwork):
        require_trusted(spec.architecture.config, folder)
    with torch.random.fork_rng(devices=[]):  # the first weights must not use up the caller's random numbers
        network = build_network(spec)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise UserError(f"{folder}: the weights do not fit model.json. Copy the model again.") from None
    return spec, network
