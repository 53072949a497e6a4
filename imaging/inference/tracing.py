"""Traces the graphs that a model folder stores. Having no weights, each serves all models of a design."""

import json
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from imaging.inference.cache import Arrays, Cache, code_version, digest
from imaging.inference.graphs import OUTPUT, Graph, as_array

log = logging.getLogger(__name__)
TOLERANCE = 1e-3  # of an output's largest value
_traced: dict[str, Arrays] = {}  # so that a process traces once, even without a cache


def weights_of(network: nn.Module) -> Arrays:
    """Return the network's weights by their names in model.safetensors."""
    return {name: values.cpu().contiguous().numpy() for name, values in network.state_dict().items()}


def weightless_graph(
    name: str,
    design: object,
    module: Any,
    example: Callable[[], Arrays],
    dynamic: dict[int, str] | None = None,
) -> Arrays:
    """Return the graph as `Graph` takes it, or nothing if ONNX cannot compute what the module does.

    Args:
        name: To store it under.
        design: Shows in its repr all that the graph depends on but the weights and this package's code.
        module: Maps tensors to named tensors. The weights of its `network` are left out.
        example: Gives the inputs for one image.
        dynamic: Names for the axes of the only input whose length may vary.
    """
    store, key = Cache(), digest(name, design, code_version())
    if key not in _traced:
        if (graph := store.get(key)) is None:
            try:
                store.put(key, graph := _trace(name, module.cpu().eval(), example(), dynamic))
            except Exception as error:  # timm has a thousand networks, and the runtime no base error
                log.debug("The %s stays in torch: %s", name, error)
                graph = {}
        _traced[key] = graph
    return _traced[key]


def _trace(name: str, module: Any, example: Arrays, dynamic: dict[int, str] | None) -> Arrays:
    from onnx import TensorProto

    from imaging.inference.onnx_file import trace

    inputs = {key: torch.tensor(values[None]) for key, values in example.items()}
    model, weights = trace(module, inputs, dynamic, fold=False, prefix=OUTPUT), weights_of(module.network)
    # The exporter names a weight by any one of its paths in the module.
    paths = {id(values): key for key, values in module.network.state_dict(keep_vars=True).items()}
    every = module.state_dict(keep_vars=True).items()
    renamed = {key: paths[id(values)] for key, values in every if id(values) in paths}
    left_out = [each for each in model.graph.initializer if each.name in renamed]
    for tensor in left_out:
        tensor.name, tensor.data_location = renamed[tensor.name], TensorProto.EXTERNAL
        tensor.ClearField("raw_data")
        tensor.external_data.add(key="location", value="model.safetensors")
    for node in model.graph.node:
        node.input[:] = [renamed.get(key, key) for key in node.input]
    graph = {
        name: as_array(model.SerializeToString()),
        f"{name} weights": as_array(json.dumps([tensor.name for tensor in left_out]).encode()),
    }
    found = Graph(graph, name, weights)(example)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        for key, values in module(*inputs.values()).items():
            if not np.allclose(found[key], values[0].numpy(), 0, TOLERANCE * float(values.abs().max())):
                raise ValueError(f"its graph gives another {key}")
    return graph
