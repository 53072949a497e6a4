"""Runs a model folder's stored ONNX graphs: quicker than torch on a CPU, and far quicker to import.

The graphs hold no weights. They take those from model.safetensors, and the calibration from model.json.
"""

import json
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import SafetensorError
from safetensors.numpy import load

from imaging.data.images import to_grey, to_rgb
from imaging.inference.cache import Arrays, Cache, digest
from imaging.inference.model import Model
from imaging.inference.runtime import INPUT, RUNTIME, open_session
from imaging.inference.spec import ModelSpec
from imaging.parallel import thread_map

GRAPHS = "graphs.safetensors"
OUTPUT = "out_"  # an output cannot have an input's name
Encode = Callable[[list[np.ndarray]], list[Arrays]]


def as_array(content: bytes) -> np.ndarray:
    """Return bytes in the form that safetensors stores."""
    return np.frombuffer(content, np.uint8)


class Graph:
    """A stored graph that maps named arrays to named arrays, for one image. Threads may share it.

    Args:
        graphs: Holds the serialised graph as `name`, and the names of the weights that it lacks.
        name: encoder or head.
        weights: The model's.
    """

    def __init__(self, graphs: Arrays, name: str, weights: Arrays) -> None:
        self.content = graphs[name].tobytes()
        self.weights = {key: weights[key] for key in json.loads(graphs[f"{name} weights"].tobytes())}
        self._session: onnxruntime.InferenceSession | None = None
        self._lock = threading.Lock()

    def identity(self) -> str:
        """Return a hash of all that its outputs depend on but its inputs."""
        return digest(self.content, *self.weights.values(), onnxruntime.__version__)

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._lock:  # on first use, since the cache may hold every image
            session = self._session = self._session or open_session(self.content, self.weights)
        batch = {each.name: inputs[each.name][None] for each in session.get_inputs()}
        names = (each.name.removeprefix(OUTPUT) for each in session.get_outputs())
        return {name: values[0] for name, values in zip(names, session.run(None, batch), strict=True)}


def cached_encoder(graph: Graph, colour: bool) -> Encode:
    """Return a function that runs the encoder's graph on 8-bit images, behind the user's cache."""

    def encode(images: list[np.ndarray]) -> list[Arrays]:
        return [graph({INPUT: to_rgb(image) if colour else image[..., None]}) for image in images]

    return with_cache(encode, graph.identity(), colour)


def with_cache(encode: Encode, identity: str, colour: bool) -> Encode:
    """Return `encode` behind the user's cache. `identity` hashes all that it depends on but the image."""
    store = Cache()

    def cached(images: list[np.ndarray]) -> list[Arrays]:
        images = images if colour else list(map(to_grey, images))
        keys = [digest(identity, image) for image in images]
        found = {key: outputs for key in keys if (outputs := store.get(key))}
        if missing := {key: image for key, image in zip(keys, images, strict=True) if key not in found}:
            for key, outputs in zip(missing, encode([*missing.values()]), strict=True):
                store.put(key, outputs)
                found[key] = outputs
        return [found[key] for key in keys]

    return cached


def calibration_input(spec: ModelSpec) -> np.ndarray:
    """Return the calibration as the head's graph takes it: in the order of its sorted names."""
    return np.array([value for _, value in sorted(spec.calibration.items())], np.float32)


def seal(folder: Path, weights: bytes, graphs: Arrays) -> np.ndarray:
    """Return the hash that ties the graphs to the model that they were traced from."""
    parts = [graphs[name] for name in ("encoder", "encoder weights", "head", "head weights")]
    return as_array(digest((folder / "model.json").read_bytes(), weights, *parts).encode())


def load_graphs(folder: Path, spec: ModelSpec) -> Model | None:
    """Return the folder's model on ONNX Runtime, or None if it has no graphs that fit its other files."""
    try:
        graphs, weights = load((folder / GRAPHS).read_bytes()), (folder / "model.safetensors").read_bytes()
        if not np.array_equal(graphs["seal"], seal(folder, weights, graphs)):
            return None
    except OSError, SafetensorError, KeyError:
        return None
    arrays = load(weights)
    encode = cached_encoder(Graph(graphs, "encoder", arrays), spec.preprocessing.colour)
    head, calibration = Graph(graphs, "head", arrays), calibration_input(spec)

    def run(images: list[np.ndarray]) -> list[Arrays]:
        return [head(encoded | {"calibration": calibration}) for encoded in encode(images)]

    return Model(spec, run, RUNTIME, spread=thread_map)
