"""Writes a whole pipeline, from pixels to results, as one ONNX graph."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxscript import optimizer
from torch import Tensor, nn

from imaging.errors import UserError
from imaging.inference.pipeline import Pipeline
from imaging.inference.runtime import HASH_KEY, HASH_LENGTH, INPUT, SPEC_KEY, content_hash
from imaging.inference.spec import ModelSpec
from imaging.progress import log_level

OPSET = 18
MAX_BYTES = 2**31 - 2**20


class _FromRgb(nn.Module):
    """Runs a pipeline on (batch, height, width, 3) uint8 images."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self.pipeline = pipeline

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.pipeline(images.permute(0, 3, 1, 2))


def write_onnx(path: Path, spec: ModelSpec, pipeline: Pipeline, card: str) -> None:
    """Write the pipeline as one ONNX file, with the spec, the model card and a hash of itself."""
    if sum(tensor.nbytes for tensor in pipeline.parameters()) > MAX_BYTES:
        raise UserError("The weights exceed 2 GB, the limit of one ONNX file. Export fewer members.")
    images = torch.zeros(2, 131, 173, 3, dtype=torch.uint8)
    model = trace(_FromRgb(pipeline), {INPUT: images}, {0: "batch", 1: "height", 2: "width"})
    model.doc_string = card
    for key, value in {**spec.parts.decoder(spec).describe(), SPEC_KEY: spec.as_dict()}.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    # Protobuf merges messages that follow each other, so this entry joins the others and ends the file.
    closing = type(model)(metadata_props=[{"key": HASH_KEY, "value": "0" * HASH_LENGTH}])
    content = model.SerializeToString() + closing.SerializeToString()
    path.write_bytes(content[:-HASH_LENGTH] + content_hash(content))


def trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    dynamic: dict[int, str] | None = None,
    fold: bool = True,
    prefix: str = "",
) -> Any:
    """Return the ONNX graph of a module that gives named tensors.

    Args:
        module: On the CPU.
        inputs: An example of each argument, in order.
        dynamic: Names for the axes of the only input whose length may vary.
        fold: Compute constants ahead. Without it, every weight keeps its name and its value.
        prefix: For the names of the outputs.
    """
    try:
        with (
            log_level(logging.ERROR, "torch.onnx", "onnxscript", "onnx_ir"),
            warnings.catch_warnings(action="ignore"),
            torch.autocast("cpu", enabled=False),
            torch.no_grad(),
        ):
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[prefix + name for name in module(*(each[:1] for each in inputs.values()))],
                dynamic_shapes=(dynamic,) if dynamic else None,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            assert program
            # The full optimiser doubles the time, for fusions that runtimes make themselves.
            if fold:
                optimizer.fold_constants(program.model)
            optimizer.remove_unused_nodes(program.model)
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise UserError(f"This network cannot be written as ONNX ({cause}). Use the model folder.") from None
    model = program.model_proto
    graph = model.graph
    # The exporter notes source lines, with this computer's paths.
    for part in (graph, *graph.node, *graph.value_info, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    return model
